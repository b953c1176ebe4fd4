// Timing host nodes and launches for a profile. Call these only while the recorder is on.
#pragma once

#include "engine/accelerator.h"
#include "runtime/runtime.h"

typedef sp_status *sp_node_runner(sp_host_call *call);

SP_MUST_USE sp_status *sp_run_recorded_node(sp_host_call *call, sp_node_runner *run);
// Takes the place of the engine's `run`, for the cluster that `call` launches. Given `devices`, it
// takes that of the accelerator's `launch`.
SP_MUST_USE sp_status *sp_run_recorded_replicas(const sp_host_call *call, sp_core_set cores,
                                                sp_replica_run *runs, int count,
                                                const sp_device_launch *devices);
