#pragma once

#include "runtime/host.h"

// Runs a function on some of the node's inputs, with its results as the node's outputs.
SP_MUST_USE sp_status *sp_call_for_outputs(const sp_context *context, sp_host_call *call,
                                           const sp_graph *function, sp_range arguments);
