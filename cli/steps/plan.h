// What a command will run: its options as steps of a session, all checked before any of them runs.
#pragma once

#include "cli/arrays/npz.h"
#include "cli/steps/run_options.h"

typedef struct {
  // The step's results, then the finals: what each is called in the output, and in the graph.
  name_list result_keys, result_tensors;
  size_t fetch_count;
  name_list feed_tensors;

  // Every step takes all the feeds. `step` and `final` are NULL if they would do nothing.
  sp_step **inits; // One for each --init; those of one node are the same step.
  sp_step *step, *final;

  const run_options *options;
  const sp_signature *signature; // NULL if names are the graph's own.
  bool model_has_signatures;
  size_t *first_inits; // For each --init, the first one that names the same node.
} plan;

// Gives the feeds and results their names in the graph. Returns an exit status.
// Free `out` whether or not this succeeds; the other arguments must outlive it.
int plan_resolve_names(const run_options *options, const sp_model *model, const npz_arrays *feeds,
                       plan *out);
// One message lists the unsupported ops of all the steps.
bool plan_create_steps(plan *p, sp_session *session);
void plan_free(plan *p);
