#include "lower/math/tables.h"

const sp_op *const sp_math_tables[] = {
    sp_unary_ops,     sp_binary_ops,  sp_selection_ops,  sp_cast_ops,
    sp_reduction_ops, sp_product_ops, sp_einsum_ops,     sp_optimizer_ops,
    sp_quantize_ops,  sp_special_ops, sp_incomplete_ops, NULL,
};
