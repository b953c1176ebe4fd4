// XLA's own operations as TensorFlow ops, which is what jax2tf writes.
#pragma once

#include "graph/op.h"

extern const sp_op sp_xla_element_ops[];
extern const sp_op sp_xla_indexing_ops[];
extern const sp_op sp_xla_product_ops[];
extern const sp_op sp_xla_reduction_ops[];
extern const sp_op sp_xla_sort_ops[];

// All of them, then NULL.
extern const sp_op *const sp_xla_tables[];
