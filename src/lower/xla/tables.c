#include "lower/xla/tables.h"

const sp_op *const sp_xla_tables[] = {
    sp_xla_element_ops,   sp_xla_indexing_ops, sp_xla_product_ops,
    sp_xla_reduction_ops, sp_xla_sort_ops,     NULL,
};
