// sp_session_options.check_numerics: failing where a NaN is made.
#pragma once

#include "runtime/host.h"

// Gives the runtime its monitor.
SP_MUST_USE sp_status *sp_check_numerics_of(sp_runtime *runtime);
