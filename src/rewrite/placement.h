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

// The attribute device_assignment: coordinates in the mesh, by replica and then by logical core.
typedef struct sp_assignment {
  int replicas, cores, number_count;
  const int64_t *numbers;
} sp_assignment;

// In the same order, the devices of a serialised TopologyProto, which are counted task by task.
SP_MUST_USE sp_status *sp_find_assigned_devices(sp_bytes serialized,
                                                const sp_assignment *assignment, sp_arena *arena,
                                                int **devices, int *devices_per_task);

// Adds the entries of padding_map to a cluster that has all its arguments.
SP_MUST_USE sp_status *sp_read_padding_map(const sp_node *metadata, sp_arena *arena,
                                           sp_cluster *cluster);
