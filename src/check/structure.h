// The rules about how TPU clusters are put together: their marks, metadata, boundaries, shardings
// and collectives. They need no types or shapes, so they also hold for graphs with unknown ops.
#pragma once

#include "check/findings.h"
#include "proto/graph.pb-c.h"

// Adds every fault in the graph and in all its functions. It fails only for lack of memory.
SP_MUST_USE sp_status *sp_check_structure(const Sp__GraphDef *graph, sp_findings *findings);
