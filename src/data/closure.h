// A function that a dataset calls, with the tensors that it captured.
#pragma once

#include "data/dataset.h"

typedef struct sp_closure {
  const sp_graph *graph;
  sp_tensor **captured;
  int captured_count;
  bool is_pure; // It is order-free, reads no variable or table, and takes no handle or dataset.
} sp_closure;

// Pairs the node's attribute `function` with its inputs `captured`, which the dataset then holds.
SP_MUST_USE sp_status *sp_closure_bind(sp_dataset *dataset, const sp_host_call *call,
                                       const char *function, const char *captured, sp_closure *out);

// INVALID_ARGUMENT unless the function's results have these dtypes.
SP_MUST_USE sp_status *sp_check_results(const sp_graph *function, const sp_dtype *types, int count);

// As sp_run_graph; the captured tensors follow the arguments.
SP_MUST_USE sp_status *sp_closure_run(const sp_closure *closure, const sp_context *context,
                                      sp_tensor *const *arguments, int count, sp_tensor **results);

// Whether calls may run in any order with the same results: nothing that the function can reach has
// state, apart from the datasets that it makes.
bool sp_is_order_free(const sp_graph *function);
// Whether the function itself makes a dataset of files.
bool sp_opens_files(const sp_graph *function);
