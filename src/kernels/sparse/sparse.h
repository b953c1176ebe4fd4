// Float32 products that skip the zeros of one operand.
//
// Half of what leaves a ReLU is zero, and so is half of the gradient that returns through it.
// Each sum keeps the order and the blocks of the dense product, and adding zero changes nothing.
// So the results are the same, and the choice may depend on the data.
#pragma once

#include "kernels/product/matrix_plan.h"
#include "kernels/sparse/kernels.h"

// The product as `sparse`[rows, depth] x `dense`[depth, columns].
typedef struct sp_sparse_product {
  const sp_sparse_kernels *kernels;
  sp_strided sparse, dense;
  int64_t rows, columns;
  int64_t cell_depth; // A multiple of 8.
  bool swapped;       // The sparse operand is b, so that the result is c's transpose.
} sp_sparse_product;

// Samples the operands. False unless skipping the zeros of one is expected to gain.
// The plan is started and not yet divided.
bool sp_choose_sparse_product(const sp_matrix_plan *plan, sp_sparse_product *out);

// Writes a result for each of the plan's slices to `c`. The epilogue may be NULL. Gives up, leaving
// *done false, if the dense operand is not finite, because 0 times that is NaN.
SP_MUST_USE sp_status *sp_multiply_sparse(const sp_matrix_plan *plan,
                                          const sp_sparse_product *product,
                                          const sp_epilogue *epilogue, float *c, sp_pool *pool,
                                          bool *done);

// The columns, in vectors, are shared evenly among this many panels.
static inline int64_t sp_panel_count(int64_t vectors) {
  return sp_max_i64(vectors / SP_LEAST_PANEL_VECTORS, sp_ceil_div(vectors, SP_MOST_PANEL_VECTORS));
}
