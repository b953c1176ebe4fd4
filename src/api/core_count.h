// How many cores a system has when the user does not say.
#pragma once

#include "base/status.h"
#include "proto/graph.pb-c.h"

// As many as the largest cluster or topology in the file needs. A program with no cluster says
// nothing, and one with a TPUPartitionedCall can use any number, so each of those gets at least 8.
SP_MUST_USE sp_status *sp_default_core_count(const Sp__GraphDef *graph, int *out);
