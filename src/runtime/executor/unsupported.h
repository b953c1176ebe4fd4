// Finding, before anything runs, every op that a step can reach and softpod cannot run there.
#pragma once

#include "runtime/host.h"

// `step` has a host plan. NOT_FOUND lists each such op once, with a node that uses it. The
// functions of nodes that a cluster leaves to the host get their host plans on the way.
SP_MUST_USE sp_status *sp_check_support(sp_runtime *runtime, const sp_graph *step);
