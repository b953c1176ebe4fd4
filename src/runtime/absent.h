// Bringing tensors from other hosts or from devices, for the code that reads them. Handles stay
// where they are.
//
// A node's inputs are fetched unless its op is SP_OP_FORWARDS, and sp_run_node and sp_run_graph
// fetch their results. sp_variable_read gives the value as it is, so its caller may have to fetch.
#pragma once

#include "runtime/record.h"

static inline bool sp_has_absent_tensors(const sp_runtime *runtime) {
  return runtime->pod || runtime->accelerator;
}

// Calls `run` with the node's inputs fetched, unless its op only forwards them.
SP_MUST_USE sp_status *sp_run_on_present_inputs(sp_host_call *call, sp_node_runner *run);

// Replaces each absent tensor, to which the caller has a reference, by a present one.
SP_MUST_USE sp_status *sp_fetch_all(const sp_context *context, sp_tensor **tensors, int count);

// For a variable's value, or NULL, that has just been read. A session with devices may have written
// it, so one that expects no absent tensor fetches it.
SP_MUST_USE static inline sp_status *sp_admit_value(const sp_context *context, sp_tensor **value) {
  if (!*value || !sp_tensor_is_absent(*value) || sp_has_absent_tensors(context->runtime))
    return NULL;
  return sp_fetch_all(context, value, 1);
}

// Leaves present values in the variables among the node's inputs.
SP_MUST_USE sp_status *sp_fetch_variables(const sp_host_call *call);

// Waits for the work that launches have left on devices, and gives any failure not yet reported.
SP_MUST_USE sp_status *sp_finish_launches(const sp_context *context);
