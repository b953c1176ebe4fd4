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
  int64_t pieces;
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

// Has the microkernel fetch the share of prepared weights that goes with `rows` of `total`.
static void look_ahead(const plan *plan, const portion *next, sp_range rows, int64_t total,
                       sp_block *block) {
  const sp_block_kernels *kernels = plan->kernels;
  int64_t first = next->depth * rows.first / total;
  int64_t count = next->depth * (rows.first + rows.count) / total - first;
  block->ahead = sp_source_at(kernels, next->b, first * kernels->panel);
  block->ahead_bytes = count * kernels->panel * kernels->element_size;
  block->more_ahead = sp_ceil_div(next->columns, kernels->panel) - 1;
}

// Runs and uses up `block`, which lacks what concerns its rows and its results.
static void run_rows(const plan *plan, sp_block_kernel *kernel, sp_block *block, const portion *p,
                     const sp_epilogue *epilogue, const portion *next) {
  int64_t stride = plan->product.c_row_stride;
  sp_offsets table[SP_BLOCK_ROWS];
  for (int64_t i = 0; i < sp_min_i64(p->rows, SP_BLOCK_ROWS); i++)
    table[i] = (sp_offsets){row_offset(plan, i), i * stride};
  sp_epilogue shifted;
  const void *a = block->a;
  block->rows = table;
  for (int64_t i = 0; i < p->rows; i += SP_BLOCK_ROWS) {
    sp_range rows = block_at(i, SP_BLOCK_ROWS, p->rows);
    block->a = sp_source_at(plan->kernels, a, row_offset(plan, i));
    block->row_count = rows.count;
    block->c = sp_target_at(plan->kernels, plan->product.c, p->offset + i * stride);
    block->epilogue = sp_epilogue_at(epilogue, p->offset + i * stride, p->column, &shifted);
    if (next && next->columns) look_ahead(plan, next, rows, p->rows, block);
    kernel(block);
  }
  block->rows = NULL;
  block->epilogue = NULL;
}

// A piece's blocks go by rows, then by depth, then by columns.
typedef struct {
  portion piece;
  int64_t row, k, column;
} cursor;

static portion block_under(const plan *plan, const cursor *at) {
  const portion *piece = &at->piece;
  return part_of(plan, piece, block_at(at->row, plan->block_rows, piece->rows),
                 block_at(at->column, plan->block_columns, piece->columns),
                 block_at(at->k, plan->block_depth, piece->depth));
}

// False after the last block.
static bool advance(const plan *plan, cursor *at) {
  if ((at->column += plan->block_columns) < at->piece.columns) return true;
  at->column = 0;
  if ((at->k += plan->block_depth) < at->piece.depth) return true;
  at->k = 0;
  return (at->row += plan->block_rows) < at->piece.rows;
}

static sp_offsets step_stride(const plan *plan) {
  return (sp_offsets){plan->packs_a ? SP_TILE_ROWS : plan->product.a.column_stride,
                      plan->packs_b ? plan->kernels->panel : offset_in_b(plan, 1, 0)};
}

static void multiply_block(const plan *plan, const cursor *at, const sp_offsets *steps,
                           const portion *next, void *scratch) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matrices *a = &plan->product.a, *b = &plan->product.b;
  portion p = block_under(plan, at);
  void *packed_a = sp_target_at(kernels, scratch, plan->packed_b_size);
  if (plan->packs_a && !at->column)
    kernels->pack(&(sp_packing){p.a, p.depth, p.rows, a->column_stride, a->row_stride, packed_a,
                                SP_TILE_ROWS, plan->a_panel_stride});
  if (plan->packs_b)
    kernels->pack(&(sp_packing){p.b, p.depth, p.columns, b->row_stride, b->column_stride, scratch,
                                kernels->panel, plan->b_panel_stride});
  sp_block block = {.a = plan->packs_a ? packed_a : p.a,
                    .b = plan->packs_b ? scratch : p.b,
                    .steps = steps,
                    .step_count = p.depth,
                    .columns = p.columns,
                    .panel_stride = plan->b_panel_stride,
                    .accumulate = at->k > 0,
                    .stride_in_fours = step_stride(plan)};
  bool is_last = at->k + p.depth == at->piece.depth;
  run_rows(plan, kernels->multiply, &block, &p, is_last ? plan->epilogue : NULL, next);
}

static portion piece_at(const plan *plan, int64_t index) {
  const sp_matmul *product = &plan->product;
  int64_t across = plan->division.column_parts, down = plan->division.row_parts;
  sp_range columns =
      sp_share(product->n, plan->kernels->panel, across, sp_take_digit(&index, across));
  sp_range rows = sp_share(product->m, SP_TILE_ROWS, down, sp_take_digit(&index, down));
  portion whole = {.offset = index * product->c_batch_stride};
  int64_t matrix = sp_take_digit(&index, product->batch), slice = index;
  whole.a = sp_source_at(plan->kernels, product->a.data, matrix * product->a.batch_stride);
  whole.b = sp_source_at(plan->kernels, product->b.data, matrix * product->b.batch_stride);
  return part_of(plan, &whole, rows, columns, sp_share(product->k, 1, plan->slices, slice));
}

// A thread is likely to go on to the next piece, so its first block is fetched during the last.
static void multiply_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  cursor at = {piece_at(plan, index)};
  sp_offsets steps[SP_BLOCK_DEPTH];
  sp_offsets stride = step_stride(plan);
  for (int64_t k = 0; k < plan->block_depth; k++)
    steps[k] = (sp_offsets){k * stride.a, k * stride.other};
  for (bool more = at.piece.rows && at.piece.columns; more;) {
    cursor next = at;
    more = advance(plan, &next);
    portion later = {0};
    if (plan->product.options.prepared && (more || index + 1 < plan->pieces))
      later = block_under(plan, more ? &next : &(cursor){piece_at(plan, index + 1)});
    multiply_block(plan, &at, steps, &later, scratch);
    at = next;
  }
}

static void dot_piece(const void *context, int64_t index, void *scratch) {
  (void)scratch;
  const plan *plan = context;
  portion p = piece_at(plan, index);
  sp_block block = {.a = p.a,
                    .b = p.b,
                    .steps = &(sp_offsets){0, 0},
                    .step_count = 1,
                    .columns = p.columns,
                    .panel_stride = plan->product.b.column_stride,
                    .run = p.depth};
  run_rows(plan, plan->kernels->dot, &block, &p, NULL, NULL);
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
  depth = sp_min_i64(depth, sp_round_up(sp_ceil_div(depth, sp_ceil_div(depth, SP_BLOCK_DEPTH)), 4));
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
  // Prepared weights share the cache with the next block's.
  plan->block_columns =
      sp_packed_columns(kernels, columns, plan->block_depth * (p->options.prepared ? 2 : 1));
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
  plan.pieces = copies * plan.division.row_parts * plan.division.column_parts;
  sp_status *status = sp_run_pieces(pool, plan.division.tasks, plan.pieces, scratch_size,
                                    plan.uses_dots ? dot_piece : multiply_piece, &plan);
  if (plan.slices > 1) {
    if (!status)
      sp_sum_slices(kernels, p->c, plan.slices, rows, product->n, epilogue, product->c, pool);
    sp_buffer_free(p->c);
  } else if (!status && !plan.epilogue) {
    sp_finish_in_place(epilogue, rows, product->n, product->c, pool);
  }
  return status;
}
