// Bringing tensors to the driver for the code that reads them. Handles stay where they are.
#pragma once

#include "runtime/record.h"

// Calls `run` with the node's inputs fetched, unless its op only forwards them.
SP_MUST_USE sp_status *sp_run_on_present_inputs(sp_host_call *call, sp_node_runner *run);

// Replaces each absent tensor, to which the caller has a reference, by a present one.
SP_MUST_USE sp_status *sp_fetch_all(sp_tensor **tensors, int count);
