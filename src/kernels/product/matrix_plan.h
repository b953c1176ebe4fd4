// How a matrix product is cut into pieces for threads, and pieces into blocks for the cache.
#pragma once

#include "kernels/matmul.h"
#include "kernels/product/plan.h"

typedef enum sp_operand_form {
  SP_IN_PLACE,
  SP_PACKED_BY_PIECE, // Each piece packs its blocks as it comes to them.
  SP_PACKED_WHOLE,    // Beforehand, in panels of the whole depth.
} sp_operand_form;

typedef struct sp_matrix_plan {
  const sp_block_kernels *kernels;
  // An equal product that suits the microkernel. Its c has strides, and a result for each slice.
  sp_matmul product;
  bool is_transposed; // So that its columns are not the result's.

  // These three decide the rounding, so they follow from the shapes alone.
  bool uses_dots;
  int64_t slices, block_depth;

  sp_operand_form a_form, b_form;
  int64_t a_panel_stride, b_panel_stride;
  // Each cell of the division is cut again into ever smaller pieces, by rows or else by columns. A
  // thread that ends its own cell early then takes the last crumbs of another's.
  sp_division division;
  int64_t cuts, pieces;
  bool cuts_rows;
  bool fetches_a; // Ahead of the microkernel, which otherwise fetches the next block of a whole b.
  int64_t block_rows, block_columns;
  int64_t packed_b_size, scratch_bytes; // A piece's packed a follows that many elements of b.
} sp_matrix_plan;

// Sets the fields up to the forms, which become SP_PACKED_WHOLE only for a prepared b.
void sp_start_matrix_plan(const sp_block_kernels *kernels, const sp_matmul *product,
                          sp_matrix_plan *out);
// Sets the rest. It may decide that the threads should first pack one operand together.
void sp_divide_matrix_plan(sp_matrix_plan *plan, const sp_pool *pool);

typedef struct sp_matrix_piece {
  int64_t copy; // Counts matrices, and then slices.
  sp_range rows, columns;
} sp_matrix_piece;

sp_matrix_piece sp_matrix_piece_at(const sp_matrix_plan *plan, int64_t index);
