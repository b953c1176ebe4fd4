// The lowerings of the ops that only TPU programs use.
#pragma once

#include "graph/op.h"

extern const sp_op sp_collective_ops[], sp_partition_ops[], sp_dynamic_shape_ops[];
extern const sp_op *const sp_tpu_tables[];
