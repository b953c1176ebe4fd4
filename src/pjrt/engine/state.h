// What the parts of the PJRT engine share.
#pragma once

#include "base/map.h"
#include "fold/fold.h"
#include "pjrt/engine.h"
#include "pjrt/engine/flights.h"
#include "split/split.h"

typedef struct sp_pjrt_engine {
  sp_engine interface;
  sp_pjrt_client *client;
  sp_pool *pool;
  sp_settings settings;
  int device_count;
  sp_flights flights[]; // By the first device of their launch.
} sp_pjrt_engine;

// What a parameter of the folded program stands for.
typedef struct sp_lane_parameter {
  int parameter, lane; // The lane is SP_EVERY_REPLICA if they share it.
} sp_lane_parameter;

// The engine's sp_executable.
typedef struct sp_device_program {
  sp_arena arena;
  const sp_program *program;
  sp_updates updates; // Its successors may be NULL.
  int64_t serial;     // For profiles.

  sp_folded folded;                 // Its program is NULL if the replicas run apart.
  const sp_lane_parameter *sources; // These two go by parameter of the folded program.
  bool *may_spend;

  sp_split *split;
  sp_pjrt_executable **segments;
  atomic_bool has_run;
} sp_device_program;

// The greatest number of devices among which that many replicas can be shared equally.
int sp_devices_for_replicas(const sp_pjrt_engine *engine, int replica_count);

SP_MUST_USE sp_status *sp_compile_for_devices(sp_engine *engine, const sp_program *program,
                                              const bool *shared_parameters, sp_updates updates,
                                              sp_executable **out);
void sp_free_device_program(sp_executable *executable);
size_t sp_device_working_bytes(const sp_executable *executable);

SP_MUST_USE sp_status *sp_launch_on_devices(sp_engine *engine, const sp_device_launch *launch);
// For the outcome of work whose launch has returned. Accepts NULL.
SP_MUST_USE sp_status *sp_blame_earlier_launch(sp_status *status);

// One launch under way.
typedef struct sp_pjrt_launch {
  sp_pjrt_engine *engine;
  const sp_device_launch *given;
  const sp_device_program *first; // Replica 0's. All have it, unless they run apart.
  sp_flights flights;
  bool is_untried; // Its program has yet to run to the end.
  bool has_taken;  // The only copy of a variable's value, so it can no longer be undone.
  sp_map lent;     // From the address of a lent tensor to its residence, for this launch alone.
  sp_arena arena;
} sp_pjrt_launch;

// Of one of the stepper's replicas.
int sp_device_of(const sp_pjrt_launch *launch, int stepped);
// Waits until few enough executions are in flight, and gives the failure of any that has ended.
SP_MUST_USE sp_status *sp_make_room_for_segment(sp_pjrt_launch *launch, const sp_segment_run *run);
// The `run_segment` of an sp_stepping, whose context is the launch.
SP_MUST_USE sp_status *sp_run_segment_on_devices(void *context, const sp_segment_run *run);
