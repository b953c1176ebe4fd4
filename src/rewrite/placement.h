// Reading TPUReplicateMetadata: how many replicas there are, and on which cores.
#pragma once

#include "graph/cluster.h"

SP_MUST_USE sp_status *sp_read_placement(const sp_node *metadata, sp_arena *arena,
                                         sp_placement *out);

typedef struct sp_task_cores {
  int count, cores_each;
  const int64_t *ids; // [task][ordinal]
} sp_task_cores;

// Which cores each task of a serialised TopologyProto has.
SP_MUST_USE sp_status *sp_read_task_cores(sp_bytes serialized, sp_arena *arena, sp_task_cores *out);

// Adds the entries of padding_map to a cluster that has all its arguments.
SP_MUST_USE sp_status *sp_read_padding_map(const sp_node *metadata, sp_arena *arena,
                                           sp_cluster *cluster);
