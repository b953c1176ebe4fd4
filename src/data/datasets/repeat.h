// Repeating a dataset.
#pragma once

#include "data/dataset.h"

// Makes `count` passes over `input` the call's output 0. A negative count is without end.
SP_MUST_USE sp_status *sp_output_repeat(sp_host_call *call, sp_dataset *input, int64_t count);
