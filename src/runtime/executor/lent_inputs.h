// Keeps lent feeds (tensor/lent.h) out of the resources that outlast a step.
#pragma once

#include "runtime/host.h"

// Whether the node has a lent input, and could store it.
bool sp_may_keep_lent_input(const sp_host_call *call);

SP_MUST_USE sp_status *sp_run_on_copies_of_lent_inputs(sp_host_call *call,
                                                       sp_status *(*run)(sp_host_call *call));
