#include "lower/array/tables.h"

const sp_op *const sp_array_tables[] = {
    sp_block_ops,   sp_diagonal_ops, sp_fill_ops,    sp_filter_ops, sp_gather_ops,
    sp_join_ops,    sp_pad_ops,      sp_reorder_ops, sp_resize_ops, sp_scatter_ops,
    sp_segment_ops, sp_shape_ops,    sp_slice_ops,   sp_sort_ops,   NULL,
};
