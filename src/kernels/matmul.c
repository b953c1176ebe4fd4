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
  MOST_PACKED_ROWS = 8 * SP_BLOCK_ROWS,
};

typedef struct {
  const sp_block_kernels *kernels;
  sp_matmul product; // Its c holds one result for each slice.
  int64_t slices;
  sp_division division;
  bool uses_dots, packs_a, packs_b;
  int64_t block_rows, block_columns, block_depth;
  int64_t a_panel_stride, b_panel_stride; // When packed.
  int64_t packed_b_size;                  // In elements. The packed a follows.
} plan;

// Part of one matrix product. The pointers are to its first elements.
typedef struct {
  const void *a, *b;
  void *c;
  int64_t rows, columns, depth;
} portion;

static portion part_of(const plan *plan, const portion *whole, sp_range rows, sp_range columns,
                       sp_range depth) {
  const sp_matrices *a = &plan->product.a, *b = &plan->product.b;
  int64_t a_offset = rows.first * a->row_stride + depth.first * a->column_stride;
  int64_t b_offset = depth.first * b->row_stride + columns.first * b->column_stride;
  return (portion){
      sp_source_at(plan->kernels, whole->a, a_offset),
      sp_source_at(plan->kernels, whole->b, b_offset),
      sp_target_at(plan->kernels, whole->c, rows.first * plan->product.n + columns.first),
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

// Runs and uses up `block`, which lacks only its table of rows.
static void run_rows(const plan *plan, sp_block_kernel *kernel, sp_block *block) {
  int64_t n = plan->product.n, left = block->row_count;
  sp_offsets rows[SP_BLOCK_ROWS];
  for (int64_t i = 0; i < sp_min_i64(left, SP_BLOCK_ROWS); i++)
    rows[i] = (sp_offsets){row_offset(plan, i), i * n};
  block->rows = rows;
  for (; left > SP_BLOCK_ROWS; left -= SP_BLOCK_ROWS) {
    block->row_count = SP_BLOCK_ROWS;
    kernel(block);
    block->a = sp_source_at(plan->kernels, block->a, row_offset(plan, SP_BLOCK_ROWS));
    block->c = sp_target_at(plan->kernels, block->c, SP_BLOCK_ROWS * n);
  }
  block->row_count = left;
  kernel(block);
  block->rows = NULL;
}

// For a portion of at most one block of rows and of depth.
static void multiply_slab(const plan *plan, const portion *slab, const sp_offsets *steps,
                          bool accumulate, void *scratch) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matrices *a = &plan->product.a, *b = &plan->product.b;
  void *packed_a = sp_target_at(kernels, scratch, plan->packed_b_size);
  if (plan->packs_a)
    kernels->pack(&(sp_packing){slab->a, slab->depth, slab->rows, a->column_stride, a->row_stride,
                                packed_a, SP_TILE_ROWS, plan->a_panel_stride});
  for (int64_t j = 0; j < slab->columns; j += plan->block_columns) {
    const void *first = sp_source_at(kernels, slab->b, j * b->column_stride);
    int64_t columns = sp_min_i64(plan->block_columns, slab->columns - j);
    if (plan->packs_b)
      kernels->pack(&(sp_packing){first, slab->depth, columns, b->row_stride, b->column_stride,
                                  scratch, kernels->panel, plan->b_panel_stride});
    sp_block block = {.a = plan->packs_a ? packed_a : slab->a,
                      .b = plan->packs_b ? scratch : first,
                      .c = sp_target_at(kernels, slab->c, j),
                      .steps = steps,
                      .row_count = slab->rows,
                      .step_count = slab->depth,
                      .columns = columns,
                      .panel_stride = plan->packs_b ? plan->b_panel_stride : kernels->panel,
                      .accumulate = accumulate};
    run_rows(plan, kernels->multiply, &block);
  }
}

static void multiply_portion(const plan *plan, const portion *whole, void *scratch) {
  sp_offsets steps[SP_BLOCK_DEPTH];
  int64_t a_step = plan->packs_a ? SP_TILE_ROWS : plan->product.a.column_stride;
  int64_t b_step = plan->packs_b ? plan->kernels->panel : plan->product.b.row_stride;
  for (int64_t k = 0; k < plan->block_depth; k++) steps[k] = (sp_offsets){k * a_step, k * b_step};
  for (int64_t i = 0; i < whole->rows; i += plan->block_rows) {
    for (int64_t k = 0; k < whole->depth; k += plan->block_depth) {
      portion slab =
          part_of(plan, whole, block_at(i, plan->block_rows, whole->rows),
                  (sp_range){0, whole->columns}, block_at(k, plan->block_depth, whole->depth));
      multiply_slab(plan, &slab, steps, k > 0, scratch);
    }
  }
}

static void dot_portion(const plan *plan, const portion *p) {
  sp_block block = {.a = p->a,
                    .b = p->b,
                    .c = p->c,
                    .steps = &(sp_offsets){0, 0},
                    .row_count = p->rows,
                    .step_count = 1,
                    .columns = p->columns,
                    .panel_stride = plan->product.b.column_stride,
                    .run = p->depth};
  run_rows(plan, plan->kernels->dot, &block);
}

static void multiply_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  const sp_matmul *product = &plan->product;
  int64_t across = plan->division.column_parts, down = plan->division.row_parts;
  sp_range columns =
      sp_share(product->n, plan->kernels->panel, across, sp_take_digit(&index, across));
  sp_range rows = sp_share(product->m, SP_TILE_ROWS, down, sp_take_digit(&index, down));
  portion whole = {.c = sp_target_at(plan->kernels, product->c, index * product->m * product->n)};
  int64_t matrix = sp_take_digit(&index, product->batch), slice = index;
  whole.a = sp_source_at(plan->kernels, product->a.data, matrix * product->a.batch_stride);
  whole.b = sp_source_at(plan->kernels, product->b.data, matrix * product->b.batch_stride);
  portion p = part_of(plan, &whole, rows, columns, sp_share(product->k, 1, plan->slices, slice));
  if (plan->uses_dots) dot_portion(plan, &p);
  else multiply_portion(plan, &p, scratch);
}

// Chooses the blocks and what to pack. Returns the bytes of scratch that a piece needs.
static int64_t choose_blocks(plan *plan) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matmul *p = &plan->product;
  plan->uses_dots = p->a.column_stride == 1 && p->b.row_stride == 1 &&
                    sp_prefers_dots(kernels, sp_min_i64(p->m, p->n), p->k);
  if (plan->uses_dots) return 0;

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
