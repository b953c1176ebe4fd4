// What a graph's ops say about its runs, for whoever schedules them.
#pragma once

#include "runtime/host.h"

typedef struct sp_pace {
  bool may_linger;        // It loops or waits, so the sizes of its tensors do not bound its time.
  bool has_effects;       // Other than drawing random numbers.
  int64_t batch_capacity; // The largest of its BatchFunctions', or 0.
} sp_pace;

// Covers all that `graph` can reach, on the host and in clusters. It has a host plan.
SP_MUST_USE sp_status *sp_find_pace(sp_runtime *runtime, const sp_graph *graph, sp_pace *out);

// The rows that fill a batch of a BatchFunction node.
int64_t sp_batch_capacity(const sp_node *node);
