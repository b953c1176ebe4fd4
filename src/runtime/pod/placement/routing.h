// Choosing the host that runs a node. docs/internals/pods.md gives the rules.
#pragma once

#include "runtime/host.h"

// sp_run_node in a pod.
SP_MUST_USE sp_status *sp_route_node(sp_host_call *call);

// Runs it on this host, fetching what it must read.
SP_MUST_USE sp_status *sp_run_node_here(sp_host_call *call);

// The task that a node's device names, else that of the call that it is part of, or SP_UNPLACED.
int sp_task_of_call(const sp_host_call *call);
