// Replacing each TPU cluster, and the boundary ops around it, by one launch node.
#pragma once

#include "base/map.h"
#include "base/settings.h"
#include "graph/cluster.h"

// *out is the graph for the host, in `arena`; it is `graph` itself if that has no cluster. `ops`
// maps names to rows.
SP_MUST_USE sp_status *sp_form_clusters(const sp_graph *graph, const sp_map *ops,
                                        sp_settings settings, sp_arena *arena, const sp_graph **out,
                                        int *cluster_count);
