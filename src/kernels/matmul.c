#include "kernels/matmul.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "kernels/product/plan.h"
#include "kernels/product/widen.h"

enum {
  // An operand that spans no more than this stays cached whatever its strides.
  COMPACT_BYTES = 32 << 10,
  // So few rows would not repay the packing of b. They read a few of its rows at a time, in place.
  STREAMING_ROWS = 2 * SP_TILE_ROWS,
  STREAMING_DEPTH = 16,
};

typedef struct {
  const sp_block_kernels *kernels;
  sp_matmul product; // Its c holds one result for each slice.
  int64_t slices;
  sp_division division;
  bool packs_a, packs_b;
  int64_t block_depth, block_columns;
  int64_t a_panel_stride, b_panel_stride; // When packed.
  int64_t packed_b_size;                  // In elements. The packed a follows.
} plan;

// The part of one matrix product that a piece, or a block of it, covers.
typedef struct {
  const void *a, *b;
  void *c;
  sp_range rows, columns, depth;
} portion;

static void pack_b(const plan *plan, const portion *p, const void *b, void *packed) {
  const sp_matrices *layout = &plan->product.b;
  plan->kernels->pack(&(sp_packing){b, p->depth.count, p->columns.count, layout->row_stride,
                                    layout->column_stride, packed, plan->kernels->panel,
                                    plan->b_panel_stride});
}

// Runs `block`, whose b and steps are set, on each group of rows.
static void multiply_rows(const plan *plan, const portion *p, sp_block block, void *packed_a) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matrices *a = &plan->product.a;
  int64_t n = plan->product.n, end = p->rows.first + p->rows.count;
  sp_offsets rows[SP_BLOCK_ROWS];
  for (int64_t i = 0; i < sp_min_i64(p->rows.count, SP_BLOCK_ROWS); i++) {
    int64_t packed = i / SP_TILE_ROWS * plan->a_panel_stride + i % SP_TILE_ROWS;
    rows[i] = (sp_offsets){plan->packs_a ? packed : i * a->row_stride, i * n};
  }
  block.rows = rows;
  for (int64_t i = p->rows.first; i < end; i += SP_BLOCK_ROWS) {
    block.row_count = sp_min_i64(SP_BLOCK_ROWS, end - i);
    block.a = sp_source_at(kernels, p->a, i * a->row_stride + p->depth.first * a->column_stride);
    block.c = sp_target_at(kernels, p->c, i * n + p->columns.first);
    if (plan->packs_a) {
      kernels->pack(&(sp_packing){block.a, p->depth.count, block.row_count, a->column_stride,
                                  a->row_stride, packed_a, SP_TILE_ROWS, plan->a_panel_stride});
      block.a = packed_a;
    }
    kernels->multiply(&block);
  }
}

static void multiply_portion(const plan *plan, const portion *whole, void *scratch) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matrices *b = &plan->product.b;
  sp_offsets steps[SP_BLOCK_DEPTH];
  int64_t a_step = plan->packs_a ? SP_TILE_ROWS : plan->product.a.column_stride;
  int64_t b_step = plan->packs_b ? kernels->panel : b->row_stride;
  for (int64_t k = 0; k < plan->block_depth; k++) steps[k] = (sp_offsets){k * a_step, k * b_step};

  portion p = *whole;
  for (int64_t j = 0; j < whole->columns.count; j += plan->block_columns) {
    p.columns.first = whole->columns.first + j;
    p.columns.count = sp_min_i64(plan->block_columns, whole->columns.count - j);
    for (int64_t k = 0; k < whole->depth.count; k += plan->block_depth) {
      p.depth.first = whole->depth.first + k;
      p.depth.count = sp_min_i64(plan->block_depth, whole->depth.count - k);
      int64_t b_offset = p.depth.first * b->row_stride + p.columns.first * b->column_stride;
      sp_block block = {.b = sp_source_at(kernels, p.b, b_offset),
                        .steps = steps,
                        .step_count = p.depth.count,
                        .columns = p.columns.count,
                        .panel_stride = plan->packs_b ? plan->b_panel_stride : kernels->panel,
                        .accumulate = k > 0};
      if (plan->packs_b) {
        pack_b(plan, &p, block.b, scratch);
        block.b = scratch;
      }
      multiply_rows(plan, &p, block, sp_target_at(kernels, scratch, plan->packed_b_size));
    }
  }
}

static void multiply_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  const sp_matmul *product = &plan->product;
  int64_t across = plan->division.column_parts, down = plan->division.row_parts;
  portion p;
  p.columns = sp_share(product->n, plan->kernels->panel, across, sp_take_digit(&index, across));
  p.rows = sp_share(product->m, SP_TILE_ROWS, down, sp_take_digit(&index, down));
  p.c = sp_target_at(plan->kernels, product->c, index * product->m * product->n);
  int64_t matrix = sp_take_digit(&index, product->batch);
  p.depth = sp_share(product->k, 1, plan->slices, index);
  p.a = sp_source_at(plan->kernels, product->a.data, matrix * product->a.batch_stride);
  p.b = sp_source_at(plan->kernels, product->b.data, matrix * product->b.batch_stride);
  multiply_portion(plan, &p, scratch);
}

// Chooses the blocks and what to pack. Returns the bytes of scratch that a piece needs.
static int64_t choose_blocks(plan *plan) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matmul *p = &plan->product;
  int64_t depth = sp_ceil_div(p->k, plan->slices);
  depth = sp_ceil_div(depth, sp_ceil_div(depth, SP_BLOCK_DEPTH));
  bool b_has_rows = p->b.column_stride == 1 || p->n == 1;
  bool b_is_compact = depth * llabs(p->b.row_stride) * kernels->element_size <= COMPACT_BYTES;
  bool streams = b_has_rows && !b_is_compact && p->m <= STREAMING_ROWS && p->n > kernels->panel;
  plan->block_depth = streams ? STREAMING_DEPTH : depth;
  plan->packs_b = !b_has_rows || !(b_is_compact || streams);
  plan->packs_a = p->a.row_stride == 1 && p->a.column_stride > SP_TILE_ROWS &&
                  plan->block_depth * p->a.column_stride * kernels->element_size > COMPACT_BYTES;

  int64_t columns = sp_share(p->n, kernels->panel, plan->division.column_parts, 0).count;
  plan->block_columns = sp_packed_columns(kernels, columns, plan->block_depth);
  if (plan->packs_b) {
    plan->b_panel_stride = sp_panel_stride(kernels, kernels->panel, plan->block_depth);
    plan->packed_b_size = plan->block_columns / kernels->panel * plan->b_panel_stride;
  }
  if (plan->packs_a)
    plan->a_panel_stride = sp_panel_stride(kernels, SP_TILE_ROWS, plan->block_depth);
  int64_t packed_a_size = SP_BLOCK_ROWS / SP_TILE_ROWS * plan->a_panel_stride;
  return (plan->packed_b_size + packed_a_size) * kernels->element_size;
}

static sp_matrices transposed(sp_matrices x) {
  return (sp_matrices){x.data, x.batch_stride, x.column_stride, x.row_stride};
}

// An equal product that suits the microkernel better.
static sp_matmul simplified(sp_matmul p) {
  if (p.m == 1) p.a.row_stride = p.a.batch_stride;
  if (p.b.batch_stride == 0 && p.a.batch_stride == p.m * p.a.row_stride) {
    p.m *= p.batch;
    p.batch = 1;
  }
  if (p.n == 1 && p.a.row_stride == 1)
    return (sp_matmul){p.dtype, p.batch, 1, p.m, p.k, transposed(p.b), transposed(p.a), p.c};
  return p;
}

static sp_status *multiply(const sp_matmul *product, sp_pool *pool) {
  plan plan = {.kernels = sp_block_kernels_for(product->dtype), .product = simplified(*product)};
  sp_matmul *p = &plan.product;
  plan.slices = sp_slice_count((sp_extents){p->batch, p->m, p->n, p->k});
  int64_t copies = p->batch * plan.slices, count = p->batch * p->m * p->n;
  plan.division =
      sp_divide(pool, plan.kernels, (sp_extents){copies, p->m, p->n, p->k / plan.slices});
  int64_t scratch_size = choose_blocks(&plan);
  if (plan.slices > 1) {
    p->c = sp_buffer_alloc((size_t)(plan.slices * count * plan.kernels->element_size));
    if (!p->c) return sp_out_of_memory();
  }
  int64_t pieces = copies * plan.division.row_parts * plan.division.column_parts;
  sp_status *status =
      sp_run_pieces(pool, plan.division.tasks, pieces, scratch_size, multiply_piece, &plan);
  if (plan.slices > 1) {
    if (!status) sp_sum_slices(plan.kernels, p->c, plan.slices, count, product->c, pool);
    sp_buffer_free(p->c);
  }
  return status;
}

// Describes the distinct elements of `x` in the order in which they lie, and rewrites its strides
// for a dense copy in that order.
static sp_half_operand densify(sp_matrices *x, int64_t batch, int64_t rows, int64_t columns) {
  bool by_column = llabs(x->row_stride) < llabs(x->column_stride);
  int64_t *strides[3] = {&x->batch_stride, by_column ? &x->column_stride : &x->row_stride,
                         by_column ? &x->row_stride : &x->column_stride};
  sp_half_operand halves = {x->data,
                            {batch, by_column ? columns : rows, by_column ? rows : columns}};
  int64_t dense = 1;
  for (int axis = 2; axis >= 0; axis--) {
    halves.strides[axis] = *strides[axis];
    if (*strides[axis] == 0) halves.dims[axis] = 1;
    else *strides[axis] = dense;
    dense *= halves.dims[axis];
  }
  return halves;
}

static sp_status *multiply_widened(const void *context, const void *a, const void *b, void *c,
                                   sp_pool *pool) {
  sp_matmul wide = *(const sp_matmul *)context;
  wide.dtype = SP_F32;
  wide.a.data = a;
  wide.b.data = b;
  wide.c = c;
  return multiply(&wide, pool);
}

sp_status *sp_run_matmul(const sp_matmul *product, sp_pool *pool) {
  if (!product->batch || !product->m || !product->n) return NULL;
  int64_t count = product->batch * product->m * product->n;
  if (!product->k) {
    memset(product->c, 0, (size_t)count * sp_dtype_size(product->dtype));
    return NULL;
  }
  if (!sp_is_half(product->dtype)) return multiply(product, pool);
  sp_matmul dense = *product;
  sp_half_operand a = densify(&dense.a, dense.batch, dense.m, dense.k);
  sp_half_operand b = densify(&dense.b, dense.batch, dense.k, dense.n);
  return sp_run_widened(dense.dtype, a, b, dense.c, count, multiply_widened, &dense, pool);
}
