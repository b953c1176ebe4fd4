// Follows the batch through a graph as a factor of one axis of each tensor, never by its size.
#pragma once

#include "cut/survey.h"

typedef enum { SP_UNBATCHED, SP_BATCHED, SP_LOST } sp_batching;

// Along `axis`, a batched tensor is [outer, batch, inner], flattened.
typedef struct sp_batch_layout {
  sp_batching kind;
  int axis;
  int64_t outer, inner;
} sp_batch_layout;

typedef struct sp_layouts {
  const sp_cutter *cutter;
  sp_survey *survey;
  int64_t batch;
  sp_batch_layout *by_id; // All of a node's outputs have the same, but for statistics.
  // The first node of each kind, or NULL.
  const sp_vertex *mixer;    // It combines examples, and only this many.
  const sp_vertex *pooler;   // It combines any number of examples.
  const sp_vertex *obstacle; // Nothing shows that it would work at another size.
} sp_layouts;

// Needs the first three members, and sets the rest. With `rewrites`, which is only for a graph that
// has no mixer or obstacle, it also frees each node from the batch size.
void sp_follow_batch(sp_layouts *layouts, bool rewrites);
sp_batch_layout sp_layout_of(const sp_layouts *layouts, sp_outlet outlet);

// Makes the outputs come from a loop that runs the graph on one batch of that size at a time.
void sp_run_in_chunks(const sp_layouts *layouts);
