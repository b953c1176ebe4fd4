// One candidate for a `softpod run`, completed with all that it needs.
#pragma once

#include "inspect/roles.h"

typedef struct sp_outing {
  // The caller's choice.
  const sp_signature *signature; // Or NULL.
  sp_words fetches, targets;
  bool is_estimator; // The targets are those that `softpod run` finds by itself.

  sp_words inits;
  int inits_before_data; // The others start iterators.
  sp_value_list feeds;
  bool restores;
  bool needs_real_feeds; // Made-up ones would not do.
  bool may_wait_long;
  const char *lack; // Why it has no weights, or NULL.
  const char *url;  // The scheme and bucket of a path that has to be mapped, or NULL.
  int64_t batch;    // For a feed's unknown sizes.
  int open_rank;    // For a feed of unknown rank, whose sizes are then 1.
} sp_outing;

// Adds the feeds, initialisers and infeed, and has a session check it all. Gives what stands in the
// way, or NULL. It costs as much as the graph is large.
const char *sp_complete_outing(sp_describer *describer, const sp_roles *roles, sp_outing *outing);
// Sets `batch` and `open_rank`. False if the program would refuse every guess.
bool sp_guess_shapes(sp_describer *describer, sp_outing *outing);
