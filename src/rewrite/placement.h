// Reading TPUReplicateMetadata: how many replicas there are, and on which cores.
#pragma once

#include "graph/cluster.h"

SP_MUST_USE sp_status *sp_read_placement(const sp_node *metadata, sp_arena *arena,
                                         sp_placement *out);

// Adds the entries of padding_map to a cluster that has all its arguments.
SP_MUST_USE sp_status *sp_read_padding_map(const sp_node *metadata, sp_arena *arena,
                                           sp_cluster *cluster);
