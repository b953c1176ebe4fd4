// Arithmetic: elementwise ops, reductions, products and optimisers.
#pragma once

#include "graph/op.h"

extern const sp_op sp_unary_ops[], sp_binary_ops[], sp_selection_ops[], sp_cast_ops[],
    sp_reduction_ops[], sp_product_ops[], sp_einsum_ops[], sp_optimizer_ops[], sp_quantize_ops[],
    sp_special_ops[], sp_incomplete_ops[];

// All of the above, then NULL.
extern const sp_op *const sp_math_tables[];

// AddN also takes lists, so its row is in hostops/lists.
void sp_lower_add_tensors(struct sp_builder *b, struct sp_call *call);
