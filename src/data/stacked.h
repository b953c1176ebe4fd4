// Running one node on many elements at once. A stacked tensor holds a value of each element, along
// a new first axis.
#pragma once

#include "runtime/host.h"

// The bytes of one element's value, beyond which stacking saves nothing.
enum { SP_STACKED_ROW_LIMIT = 32 << 10 };

typedef struct sp_stacked_call {
  sp_host_call *call;
  int64_t rows;
  // For each input, and for each output: it is stacked, rather than the same for all elements.
  const bool *input_stacked;
  bool *output_stacked;
} sp_stacked_call;

// Whether sp_run_stacked is worth trying, with these inputs stacked.
bool sp_may_run_stacked(const sp_node *node, const bool *input_stacked);

// Sets the outputs to the very bits that a run for each element would give. False if it cannot, or
// if any of those runs would fail; the caller then releases the outputs that were set.
bool sp_run_stacked(const sp_stacked_call *stacked);
