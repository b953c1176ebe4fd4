// Finding, before anything runs, every op that a step can reach and softpod cannot run there.
#pragma once

#include "graph/graph.h"

// `step` has a host plan. NOT_FOUND lists each such op once, with a node that uses it.
SP_MUST_USE sp_status *sp_check_support(const sp_graph *step);
