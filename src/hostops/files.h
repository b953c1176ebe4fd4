#pragma once

#include "runtime/host.h"

// Runs a kernel with an arena, for its paths, that is freed afterwards.
SP_MUST_USE sp_status *sp_with_scratch(sp_host_call *call,
                                       sp_status *(*kernel)(sp_host_call *call, sp_arena *scratch));
