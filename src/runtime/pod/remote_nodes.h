// Having another host run one node. The driver may ask any host, and the others ask the driver.
#pragma once

#include "runtime/pod/messages/requests.h"

// Sets the call's outputs as sp_run_node would; a failure names the host and the node. It waits, so
// call sp_before_blocking first if other nodes should run meanwhile.
//
// The variables of an op that has a lowering travel with it, as does its random state, so it
// updates them as one act, and draws the same numbers on any host.
SP_MUST_USE sp_status *sp_run_node_on(sp_host_call *call, int host);

// Replaces each output that `host` is to keep, if it is a view of more, by a copy.
SP_MUST_USE sp_status *sp_detach_outputs(sp_host_call *call, int host);

sp_handler sp_handle_node;
