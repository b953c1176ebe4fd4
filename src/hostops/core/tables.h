// The ops that every graph is built from, and those that run the TPU system.
#pragma once

#include "graph/op.h"

extern const sp_op sp_value_ops[], sp_control_ops[], sp_variable_ops[], sp_system_ops[],
    sp_feed_ops[], sp_batching_ops[];
extern const sp_op *const sp_core_tables[];
