// Calling a function on a group of elements, one node at a time. A node runs once if its inputs are
// the same for all of them, or once on their stacked values, or failing that once for each.
#pragma once

#include "data/closure.h"

typedef struct sp_group_call {
  const sp_closure *function;  // It must be order-free.
  sp_tensor *const *arguments; // [count][width], borrowed.
  int count, width;
  sp_tensor **results; // [count][the function's results], NULL on entry.
  size_t largest;      // Set to the bytes of the largest value that one element had.
} sp_group_call;

// Gives the results of sp_closure_run for each element; none shares memory with another's that it
// would not share then. False, with the results left NULL, if any call would fail.
bool sp_call_on_group(sp_group_call *group, const sp_context *context);
