// Turning a cluster of R replicas, each partitioned over C cores, into one of R x C participants.
//
// Participant r * C + c is logical core c of replica r. It has one piece of each argument and
// result, so to the runtime it is a replica like any other. Only `layout` remembers the tiles.
#pragma once

#include "graph/cluster.h"

// Flattens those of the host graph's clusters, listed by index, that ask for SPMD. It rewires the
// nodes that run them and those that take their results.
SP_MUST_USE sp_status *sp_flatten_clusters(sp_graph *host, sp_cluster *const *clusters, int count,
                                           sp_arena *arena);
