// Turning TensorFlow 1's loop frames, Switch and Merge into While and If nodes.
#pragma once

#include "base/map.h"
#include "graph/graph.h"

// Rewrites a sorted graph in place; after a failure it is unusable. The new bodies live in `arena`.
// `ops` maps names to rows.
SP_MUST_USE sp_status *sp_structure_control_flow(sp_graph *graph, const sp_map *ops,
                                                 sp_arena *arena);
