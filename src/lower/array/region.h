// The part of a tensor that a Python subscript, such as x[i, ..., None, ::-2], picks.
#pragma once

#include "lower/call.h"

typedef struct sp_region {
  sp_type shape; // What the subscript gives, with new axes and without indexed ones.
  // For each axis of the whole, from the lowest element up. Steps are positive.
  sp_type grid;
  int64_t start[SP_MAX_RANK], step[SP_MAX_RANK];
  sp_axes reversed;
  // NULL unless a start is only known at run time. Then it is a vector that replaces `start`, and
  // as in XLA a region that would stick out is moved back inside.
  sp_value origin;
} sp_region;

// Reads begin, end and strides from the inputs that start at `first`, and the node's five masks.
// False after an error.
bool sp_region_input(const sp_call *call, int first, const sp_type *whole, sp_region *region);
