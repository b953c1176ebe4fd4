// Running an op on the host through its lowering: every input is a constant, so the builder
// evaluates each instruction as it is made.
#pragma once

#include "runtime/variable.h"

// The node's variables stay locked meanwhile, so an update is atomic, and on failure none changes.
SP_MUST_USE sp_status *sp_run_lowering_eagerly(sp_host_call *call);

// The variable that counts a random node's draws, borrowed from the session.
SP_MUST_USE sp_status *sp_random_state_of(const sp_host_call *call, sp_variable **out);
