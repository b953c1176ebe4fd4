// The kernels of the nodes that stand for a cluster.
#pragma once

#include "runtime/host.h"

// Takes the cores, reads the variables, runs every replica, and writes the variables back.
SP_MUST_USE sp_status *sp_launch_cluster(sp_host_call *call);

// Compiles without running. The output is a serialised CompilationResultProto, empty on success.
SP_MUST_USE sp_status *sp_compile_cluster(sp_host_call *call);
