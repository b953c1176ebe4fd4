// The values that signatures give to inputs which a request leaves out.
#pragma once

#include "scheduling/state.h"

// Reads them from the version's options into its plans.
SP_MUST_USE sp_status *sv_read_defaults(sv_version *version);
