// One candidate for a `softpod run`, completed with all that it needs.
#pragma once

#include "inspect/roles.h"

typedef struct sp_outing {
  // The caller's choice.
  const sp_signature *signature; // Or NULL.
  sp_words fetches, targets;
  bool is_estimator; // The targets are those that `softpod run` finds by itself.

  sp_words inits;
  sp_value_list feeds;
  bool restores;
  bool needs_real_feeds; // Made-up ones would not do.
  const char *lack;      // Why it has no weights, or NULL.
  const char *url;       // The scheme and bucket of a path that has to be mapped, or NULL.
} sp_outing;

// Adds the feeds, initialisers and infeed, and has a session check it all. Gives what stands in the
// way, or NULL. It costs as much as the graph is large.
const char *sp_complete_outing(sp_describer *describer, const sp_roles *roles, sp_outing *outing);
