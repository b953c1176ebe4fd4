// A guard for recursion whose depth is only known as it runs.
#pragma once

#include "base/status.h"

// RESOURCE_EXHAUSTED if this thread's stack is nearly used up.
SP_MUST_USE sp_status *sp_check_stack(void);
