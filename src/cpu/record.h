// Timing the engine's steps for a profile.
#pragma once

#include "cpu/gang.h"

typedef sp_status *sp_step_runner(sp_gang *gang, const sp_cpu_step *step);

// For a gang whose replicas have a `recording`.
SP_MUST_USE sp_status *sp_run_recorded_step(sp_gang *gang, const sp_cpu_step *step,
                                            sp_step_runner *run);
