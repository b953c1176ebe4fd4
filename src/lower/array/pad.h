// The amounts by which an op pads or crops.
#pragma once

#include "lower/call.h"

typedef struct sp_margins {
  int64_t low[SP_MAX_RANK], high[SP_MAX_RANK];
} sp_margins;

// Reads a constant [count, 2] input, for the axes from `first` on. Each amount is from 0 to
// SP_MAX_ELEMENTS, so sums of a few cannot overflow.
sp_margins sp_margins_input(const sp_call *call, int index, int first, int count, const char *what);
