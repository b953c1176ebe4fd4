// The ops that make, move and index tensors.
#pragma once

#include "graph/op.h"

extern const sp_op sp_block_ops[];
extern const sp_op sp_diagonal_ops[];
extern const sp_op sp_fill_ops[];
extern const sp_op sp_filter_ops[];
extern const sp_op sp_gather_ops[];
extern const sp_op sp_join_ops[];
extern const sp_op sp_pad_ops[];
extern const sp_op sp_reorder_ops[];
extern const sp_op sp_resize_ops[];
extern const sp_op sp_scatter_ops[];
extern const sp_op sp_segment_ops[];
extern const sp_op sp_shape_ops[];
extern const sp_op sp_slice_ops[];
extern const sp_op sp_sort_ops[];

// All of them, then NULL.
extern const sp_op *const sp_array_tables[];
