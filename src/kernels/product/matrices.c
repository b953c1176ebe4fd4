#include "kernels/product/matrices.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "kernels/product/plan.h"

enum {
  // An operand that spans no more than this stays cached whatever its strides.
  COMPACT_BYTES = 32 << 10,
  // So few rows would not repay the packing of b. They read a few of its rows at a time, in place.
  STREAMING_ROWS = 2 * SP_TILE_ROWS,
  STREAMING_DEPTH = 16,
  MOST_PACKED_ROWS = 8 * SP_BLOCK_ROWS,
};

typedef struct {
  const sp_block_kernels *kernels;
  sp_matmul product;           // Its c holds one result for each slice, and has strides.
  bool is_transposed;          // So that its columns are not the result's.
  const sp_epilogue *epilogue; // If the microkernel applies it.
  int64_t slices;
  sp_division division;
  bool uses_dots, packs_a, packs_b;
  int64_t block_rows, block_columns, block_depth;
  int64_t a_panel_stride, b_panel_stride; // When packed.
  int64_t packed_b_size;                  // In elements. The packed a follows.
} plan;

// Part of one matrix product. It starts at the first four fields.
typedef struct {
  const void *a, *b;
  int64_t offset, column; // In c.
  int64_t rows, columns, depth;
} portion;

static int64_t offset_in_b(const plan *plan, int64_t k, int64_t column) {
  int64_t panel = plan->kernels->panel;
  if (plan->product.options.prepared) return column / panel * plan->b_panel_stride + k * panel;
  return k * plan->product.b.row_stride + column * plan->product.b.column_stride;
}

static portion part_of(const plan *plan, const portion *whole, sp_range rows, sp_range columns,
                       sp_range depth) {
  const sp_matrices *a = &plan->product.a;
  int64_t a_offset = rows.first * a->row_stride + depth.first * a->column_stride;
  int64_t b_offset = offset_in_b(plan, depth.first, columns.first);
  return (portion){sp_source_at(plan->kernels, whole->a, a_offset),
                   sp_source_at(plan->kernels, whole->b, b_offset),
                   whole->offset + rows.first * plan->product.c_row_stride + columns.first,
                   whole->column + columns.first,
                   rows.count,
                   columns.count,
                   depth.count};
}

static sp_range block_at(int64_t first, int64_t size, int64_t total) {
  return (sp_range){first, sp_min_i64(size, total - first)};
}

// Where row i of a lies, in place or packed.
static int64_t row_offset(const plan *plan, int64_t i) {
  if (!plan->packs_a) return i * plan->product.a.row_stride;
  return i / SP_TILE_ROWS * plan->a_panel_stride + i % SP_TILE_ROWS;
}

// Runs and uses up `block`, which lacks what concerns its rows and its results.
static void run_rows(const plan *plan, sp_block_kernel *kernel, sp_block *block, portion p,
                     const sp_epilogue *epilogue) {
  int64_t stride = plan->product.c_row_stride;
  sp_offsets rows[SP_BLOCK_ROWS];
  for (int64_t i = 0; i < sp_min_i64(p.rows, SP_BLOCK_ROWS); i++)
    rows[i] = (sp_offsets){row_offset(plan, i), i * stride};
  sp_epilogue shifted;
  block->rows = rows;
  for (; p.rows > 0; p.rows -= SP_BLOCK_ROWS, p.offset += SP_BLOCK_ROWS * stride) {
    block->row_count = sp_min_i64(p.rows, SP_BLOCK_ROWS);
    block->c = sp_target_at(plan->kernels, plan->product.c, p.offset);
    block->epilogue = sp_epilogue_at(epilogue, p.offset, p.column, &shifted);
    kernel(block);
    if (p.rows > SP_BLOCK_ROWS)
      block->a = sp_source_at(plan->kernels, block->a, row_offset(plan, SP_BLOCK_ROWS));
  }
  block->rows = NULL;
  block->epilogue = NULL;
}

// For a portion of at most one block of rows and of depth.
static void multiply_slab(const plan *plan, const portion *slab, const sp_offsets *steps,
                          bool is_first, bool is_last, void *scratch) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matrices *a = &plan->product.a, *b = &plan->product.b;
  void *packed_a = sp_target_at(kernels, scratch, plan->packed_b_size);
  if (plan->packs_a)
    kernels->pack(&(sp_packing){slab->a, slab->depth, slab->rows, a->column_stride, a->row_stride,
                                packed_a, SP_TILE_ROWS, plan->a_panel_stride});
  for (int64_t j = 0; j < slab->columns; j += plan->block_columns) {
    portion p =
        part_of(plan, slab, (sp_range){0, slab->rows},
                block_at(j, plan->block_columns, slab->columns), (sp_range){0, slab->depth});
    if (plan->packs_b)
      kernels->pack(&(sp_packing){p.b, p.depth, p.columns, b->row_stride, b->column_stride, scratch,
                                  kernels->panel, plan->b_panel_stride});
    sp_block block = {.a = plan->packs_a ? packed_a : p.a,
                      .b = plan->packs_b ? scratch : p.b,
                      .steps = steps,
                      .step_count = p.depth,
                      .columns = p.columns,
                      .panel_stride = plan->b_panel_stride,
                      .accumulate = !is_first};
    run_rows(plan, kernels->multiply, &block, p, is_last ? plan->epilogue : NULL);
  }
}

static void multiply_portion(const plan *plan, const portion *whole, void *scratch) {
  sp_offsets steps[SP_BLOCK_DEPTH];
  int64_t a_step = plan->packs_a ? SP_TILE_ROWS : plan->product.a.column_stride;
  int64_t b_step = plan->packs_b ? plan->kernels->panel : offset_in_b(plan, 1, 0);
  for (int64_t k = 0; k < plan->block_depth; k++) steps[k] = (sp_offsets){k * a_step, k * b_step};
  for (int64_t i = 0; i < whole->rows; i += plan->block_rows) {
    for (int64_t k = 0; k < whole->depth; k += plan->block_depth) {
      portion slab =
          part_of(plan, whole, block_at(i, plan->block_rows, whole->rows),
                  (sp_range){0, whole->columns}, block_at(k, plan->block_depth, whole->depth));
      multiply_slab(plan, &slab, steps, k == 0, k + slab.depth == whole->depth, scratch);
    }
  }
}

static void dot_portion(const plan *plan, const portion *p) {
  sp_block block = {.a = p->a,
                    .b = p->b,
                    .steps = &(sp_offsets){0, 0},
                    .step_count = 1,
                    .columns = p->columns,
                    .panel_stride = plan->product.b.column_stride,
                    .run = p->depth};
  run_rows(plan, plan->kernels->dot, &block, *p, NULL);
}

static void multiply_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  const sp_matmul *product = &plan->product;
  int64_t across = plan->division.column_parts, down = plan->division.row_parts;
  sp_range columns =
      sp_share(product->n, plan->kernels->panel, across, sp_take_digit(&index, across));
  sp_range rows = sp_share(product->m, SP_TILE_ROWS, down, sp_take_digit(&index, down));
  portion whole = {.offset = index * product->c_batch_stride};
  int64_t matrix = sp_take_digit(&index, product->batch), slice = index;
  whole.a = sp_source_at(plan->kernels, product->a.data, matrix * product->a.batch_stride);
  whole.b = sp_source_at(plan->kernels, product->b.data, matrix * product->b.batch_stride);
  portion p = part_of(plan, &whole, rows, columns, sp_share(product->k, 1, plan->slices, slice));
  if (plan->uses_dots) dot_portion(plan, &p);
  else multiply_portion(plan, &p, scratch);
}

static bool has_dense_c(const sp_matmul *p) {
  return p->c_row_stride == p->n && p->c_batch_stride == p->m * p->n;
}

// Chooses the depth of a block and what to pack, from the shapes alone.
static void choose_method(plan *plan) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matmul *p = &plan->product;
  plan->uses_dots = p->a.column_stride == 1 && p->b.row_stride == 1 && has_dense_c(p) &&
                    sp_prefers_dots(kernels, sp_min_i64(p->m, p->n), p->k);
  if (plan->uses_dots) return;

  int64_t depth = sp_ceil_div(p->k, plan->slices);
  depth = sp_ceil_div(depth, sp_ceil_div(depth, SP_BLOCK_DEPTH));
  bool b_has_rows = p->b.column_stride == 1 || p->n == 1;
  bool b_is_compact = depth * llabs(p->b.row_stride) * kernels->element_size <= COMPACT_BYTES;
  bool streams = b_has_rows && !b_is_compact && p->m <= STREAMING_ROWS && p->n > kernels->panel;
  plan->block_depth = streams ? STREAMING_DEPTH : depth;
  plan->packs_b = (!b_has_rows || !(b_is_compact || streams)) && !p->options.prepared;
  plan->packs_a = p->a.row_stride == 1 && p->a.column_stride > SP_TILE_ROWS &&
                  plan->block_depth * p->a.column_stride * kernels->element_size > COMPACT_BYTES;
}

// Returns the bytes of scratch that a piece needs.
static int64_t choose_blocks(plan *plan) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matmul *p = &plan->product;
  if (plan->uses_dots) return 0;
  plan->b_panel_stride =
      p->options.prepared ? sp_panel_stride(kernels, kernels->panel, p->k) : kernels->panel;
  int64_t columns = sp_share(p->n, kernels->panel, plan->division.column_parts, 0).count;
  plan->block_columns = sp_packed_columns(kernels, columns, plan->block_depth);
  if (plan->packs_b) {
    plan->b_panel_stride = sp_panel_stride(kernels, kernels->panel, plan->block_depth);
    plan->packed_b_size = plan->block_columns / kernels->panel * plan->b_panel_stride;
  }
  plan->block_rows = sp_share(p->m, SP_TILE_ROWS, plan->division.row_parts, 0).count;
  if (plan->packs_a) {
    // With little of b to pack again for each block of rows, the packed a may as well stay cached.
    int64_t most = columns <= kernels->panel ? 2 * SP_BLOCK_ROWS : MOST_PACKED_ROWS;
    int64_t blocks = sp_ceil_div(plan->block_rows, most);
    plan->block_rows = sp_share(plan->block_rows, SP_TILE_ROWS, blocks, 0).count;
    plan->a_panel_stride = sp_panel_stride(kernels, SP_TILE_ROWS, plan->block_depth);
  }
  int64_t packed_a_size = sp_ceil_div(plan->block_rows, SP_TILE_ROWS) * plan->a_panel_stride;
  return (plan->packed_b_size + packed_a_size) * kernels->element_size;
}

static sp_matrices transposed(sp_matrices x) {
  return (sp_matrices){x.data, x.batch_stride, x.column_stride, x.row_stride};
}

// Starts from an equal product that suits the microkernel better.
static void start_plan(const sp_block_kernels *kernels, const sp_matmul *given, plan *out) {
  *out = (plan){.kernels = kernels, .product = *given, .slices = 1};
  sp_matmul *p = &out->product;
  if (!p->c_row_stride) p->c_row_stride = p->n;
  if (!p->c_batch_stride) p->c_batch_stride = p->m * p->n;
  if (has_dense_c(p)) {
    if (p->m == 1) p->a.row_stride = p->a.batch_stride;
    if (p->b.batch_stride == 0 && p->a.batch_stride == p->m * p->a.row_stride) {
      p->m *= p->batch;
      p->batch = 1;
    }
    out->is_transposed = p->n == 1 && p->a.row_stride == 1;
    if (out->is_transposed)
      *p = (sp_matmul){p->dtype, p->batch, 1, p->m, p->k, transposed(p->b), transposed(p->a), p->c};
    p->c_row_stride = p->n;
    p->c_batch_stride = p->m * p->n;
    out->slices = sp_slice_count((sp_extents){p->batch, p->m, p->n, p->k});
  }
  if (p->options.prepared)
    p->b = (sp_matrices){p->options.prepared, 0, p->b.row_stride, p->b.column_stride};
  choose_method(out);
}

bool sp_packs_matrix(const sp_block_kernels *kernels, const sp_matmul *product) {
  plan plan;
  start_plan(kernels, product, &plan);
  return (plan.packs_b || product->options.prepared) && !plan.is_transposed;
}

sp_status *sp_multiply_matrices(const sp_block_kernels *kernels, const sp_matmul *product,
                                sp_pool *pool) {
  plan plan;
  start_plan(kernels, product, &plan);
  sp_matmul *p = &plan.product;
  const sp_epilogue *epilogue = product->options.epilogue;
  if (plan.slices == 1 && !plan.uses_dots && !plan.is_transposed) plan.epilogue = epilogue;
  int64_t copies = p->batch * plan.slices, rows = product->batch * product->m;
  plan.division = sp_divide(pool, kernels, (sp_extents){copies, p->m, p->n, p->k / plan.slices});
  int64_t scratch_size = choose_blocks(&plan);
  if (plan.slices > 1) {
    p->c = sp_buffer_alloc((size_t)(plan.slices * rows * product->n * kernels->element_size));
    if (!p->c) return sp_out_of_memory();
  }
  int64_t pieces = copies * plan.division.row_parts * plan.division.column_parts;
  sp_status *status =
      sp_run_pieces(pool, plan.division.tasks, pieces, scratch_size, multiply_piece, &plan);
  if (plan.slices > 1) {
    if (!status)
      sp_sum_slices(kernels, p->c, plan.slices, rows, product->n, epilogue, product->c, pool);
    sp_buffer_free(p->c);
  } else if (!status && !plan.epilogue) {
    sp_finish_in_place(epilogue, rows, product->n, product->c, pool);
  }
  return status;
}
