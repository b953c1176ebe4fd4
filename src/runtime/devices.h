// What a model's device names mean. A graph's tasks need not match the hosts that run it.
#pragma once

#include "graph/graph.h"
#include "proto/graph.pb-c.h"

// In place of a host, a task or a core: nothing says which.
enum { SP_UNPLACED = -1 };

typedef struct sp_devices {
  int core_count;
  int task_count;          // 1 unless a device names another. Then a topology may show more.
  int cores_per_task;      // Of that topology, or 0.
  const int64_t *core_ids; // [task][ordinal], from that topology.
} sp_devices;

SP_MUST_USE sp_status *sp_read_devices(const Sp__GraphDef *model, int core_count, sp_arena *arena,
                                       sp_devices *out);

// The numbers in a name such as "/job:worker/task:1/device:TPU:3".
int sp_task_of_device(sp_bytes device);
int sp_ordinal_of_device(sp_bytes device);

// The global id of a task's core, or SP_UNPLACED if there is no such core. In a model of one task,
// or without a task, the ordinal is the id.
int sp_core_of_ordinal(const sp_devices *devices, int task, int64_t ordinal);
int sp_cores_of_task(const sp_devices *devices, int task);
