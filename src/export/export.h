// Collecting, as StableHLO, the programs that a session launches.
#pragma once

#include "runtime/runtime.h"
#include "softpod/tools.h"

// Becomes the runtime's monitor.
SP_MUST_USE sp_status *sp_start_export(sp_runtime *runtime);
// A copy of what it has so far, in `arena`. FAILED_PRECONDITION if it was not started.
SP_MUST_USE sp_status *sp_copy_export(sp_runtime *runtime, sp_arena *arena, sp_export *out);
