#include "kernels/product/matrices.h"

#include "base/buffer.h"
#include "kernels/product/matrix_plan.h"
#include "kernels/sparse/sparse.h"

typedef struct {
  sp_matrix_plan plan;
  const void *a, *b; // As the microkernel or the packing reads them.
  void *c;
  const sp_epilogue *epilogue; // If the microkernel applies it.
} product_run;

// Part of one matrix product.
typedef struct {
  int64_t matrix, copy; // In the operands, and in c.
  sp_range rows, columns, depth;
} portion;

// ---- Addresses ----

static int64_t packed_row(const sp_matrix_plan *plan, int64_t i) {
  return i / SP_TILE_ROWS * plan->a_panel_stride + i % SP_TILE_ROWS;
}

static const void *first_of_a(const product_run *run, const portion *p) {
  const sp_matrices *a = &run->plan.product.a;
  int64_t offset = run->plan.a_form == SP_PACKED_WHOLE
                       ? packed_row(&run->plan, p->rows.first) + p->depth.first * SP_TILE_ROWS
                       : p->matrix * a->batch_stride + p->rows.first * a->row_stride +
                             p->depth.first * a->column_stride;
  return sp_source_at(run->plan.kernels, run->a, offset);
}

static const void *first_of_b(const product_run *run, const portion *p) {
  const sp_matrices *b = &run->plan.product.b;
  int64_t panel = run->plan.kernels->panel;
  int64_t offset =
      run->plan.b_form == SP_PACKED_WHOLE
          ? p->columns.first / panel * run->plan.b_panel_stride + p->depth.first * panel
          : p->matrix * b->batch_stride + p->depth.first * b->row_stride +
                p->columns.first * b->column_stride;
  return sp_source_at(run->plan.kernels, run->b, offset);
}

// Where the microkernel finds a block's row i.
static int64_t row_offset(const sp_matrix_plan *plan, int64_t i) {
  return plan->a_form == SP_IN_PLACE ? i * plan->product.a.row_stride : packed_row(plan, i);
}

static sp_offsets step_stride(const sp_matrix_plan *plan) {
  return (sp_offsets){plan->a_form == SP_IN_PLACE ? plan->product.a.column_stride : SP_TILE_ROWS,
                      plan->b_form == SP_IN_PLACE ? plan->product.b.row_stride
                                                  : plan->kernels->panel};
}

// ---- Blocks ----

// Has the microkernel fetch the share of the next block's b that goes with `rows` of `total`.
static void fetch_next_b(const product_run *run, const portion *next, sp_range rows, int64_t total,
                         sp_block *block) {
  const sp_block_kernels *kernels = run->plan.kernels;
  int64_t first = next->depth.count * rows.first / total;
  int64_t count = next->depth.count * (rows.first + rows.count) / total - first;
  block->ahead = sp_source_at(kernels, first_of_b(run, next), first * kernels->panel);
  block->ahead_bytes = count * kernels->panel * kernels->element_size;
  block->more_ahead = sp_ceil_div(next->columns.count, kernels->panel) - 1;
}

// Has it fetch the block's own rows of a, a little before it comes to them.
static void fetch_coming_rows(const sp_matrix_plan *plan, sp_block *block) {
  if (block->row_count <= SP_TILE_ROWS) return;
  block->ahead = sp_source_at(plan->kernels, block->a, row_offset(plan, SP_TILE_ROWS));
  block->ahead_bytes = row_offset(plan, block->row_count) * plan->kernels->element_size;
}

static sp_range block_at(int64_t done, int64_t size, sp_range whole) {
  return (sp_range){whole.first + done, sp_min_i64(size, whole.count - done)};
}

// `block` lacks what concerns its rows and its results. `next` may be NULL.
static void run_rows(const product_run *run, sp_block block, const portion *p,
                     const sp_epilogue *epilogue, const portion *next) {
  const sp_matrix_plan *plan = &run->plan;
  const sp_block_kernels *kernels = plan->kernels;
  int64_t stride = plan->product.c_row_stride, count = p->rows.count;
  sp_offsets table[SP_BLOCK_ROWS];
  for (int64_t i = 0; i < sp_min_i64(count, SP_BLOCK_ROWS); i++)
    table[i] = (sp_offsets){row_offset(plan, i), i * stride};
  sp_epilogue shifted;
  const void *a = block.a;
  block.rows = table;
  block.columns = p->columns.count;
  for (int64_t i = 0; i < count; i += SP_BLOCK_ROWS) {
    int64_t offset =
        p->copy * plan->product.c_batch_stride + (p->rows.first + i) * stride + p->columns.first;
    block.a = sp_source_at(kernels, a, row_offset(plan, i));
    block.ahead_bytes = 0;
    block.row_count = sp_min_i64(SP_BLOCK_ROWS, count - i);
    block.c = sp_target_at(kernels, run->c, offset);
    block.epilogue = sp_epilogue_at(epilogue, offset, p->columns.first, &shifted);
    if (plan->fetches_a) fetch_coming_rows(plan, &block);
    else if (next) fetch_next_b(run, next, (sp_range){i, block.row_count}, count, &block);
    (plan->uses_dots ? kernels->dot : kernels->multiply)(&block);
  }
}

// A piece's blocks go by rows, then by depth, then by columns. The counts are of what is done.
typedef struct {
  portion piece;
  int64_t rows, depth, columns;
} cursor;

static portion block_under(const sp_matrix_plan *plan, const cursor *at) {
  return (portion){at->piece.matrix, at->piece.copy,
                   block_at(at->rows, plan->block_rows, at->piece.rows),
                   block_at(at->columns, plan->block_columns, at->piece.columns),
                   block_at(at->depth, plan->block_depth, at->piece.depth)};
}

// False after the last block.
static bool advance(const sp_matrix_plan *plan, cursor *at) {
  at->columns += plan->block_columns;
  if (at->columns < at->piece.columns.count) return true;
  at->columns = 0;
  at->depth += plan->block_depth;
  if (at->depth < at->piece.depth.count) return true;
  at->depth = 0;
  at->rows += plan->block_rows;
  return at->rows < at->piece.rows.count;
}

static void multiply_block(const product_run *run, const cursor *at, const sp_offsets *steps,
                           const portion *next, void *scratch) {
  const sp_matrix_plan *plan = &run->plan;
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matrices *a = &plan->product.a, *b = &plan->product.b;
  portion p = block_under(plan, at);
  sp_block block = {.a = first_of_a(run, &p),
                    .b = first_of_b(run, &p),
                    .steps = steps,
                    .step_count = p.depth.count,
                    .panel_stride = plan->b_panel_stride,
                    .accumulate = at->depth > 0,
                    .stride_in_fours = step_stride(plan)};
  if (plan->a_form == SP_PACKED_BY_PIECE) {
    void *packed = sp_target_at(kernels, scratch, plan->packed_b_size);
    if (!at->columns)
      kernels->pack(&(sp_packing){block.a, p.depth.count, p.rows.count, a->column_stride,
                                  a->row_stride, packed, SP_TILE_ROWS, plan->a_panel_stride});
    block.a = packed;
  }
  if (plan->b_form == SP_PACKED_BY_PIECE) {
    kernels->pack(&(sp_packing){block.b, p.depth.count, p.columns.count, b->row_stride,
                                b->column_stride, scratch, kernels->panel, plan->b_panel_stride});
    block.b = scratch;
  }
  bool is_last = at->depth + p.depth.count == at->piece.depth.count;
  run_rows(run, block, &p, is_last ? run->epilogue : NULL, next);
}

// ---- Pieces ----

static portion piece_at(const sp_matrix_plan *plan, int64_t index) {
  sp_matrix_piece piece = sp_matrix_piece_at(plan, index);
  int64_t slice = piece.copy, matrix = sp_take_digit(&slice, plan->product.batch);
  return (portion){matrix, piece.copy, piece.rows, piece.columns,
                   sp_share(plan->product.k, 1, plan->slices, slice)};
}

static bool is_empty(const portion *p) { return !p->rows.count || !p->columns.count; }

// A thread is likely to go on to the next piece, so its first block is fetched during the last.
static void multiply_piece(const void *context, int64_t index, void *scratch) {
  const product_run *run = context;
  const sp_matrix_plan *plan = &run->plan;
  sp_offsets steps[SP_MOST_MATRIX_DEPTH], stride = step_stride(plan);
  for (int64_t k = 0; k < plan->block_depth; k++)
    steps[k] = (sp_offsets){k * stride.a, k * stride.other};
  cursor at = {piece_at(plan, index)};
  for (bool more = !is_empty(&at.piece); more;) {
    cursor next = at;
    more = advance(plan, &next);
    portion later = {0};
    if (plan->b_form == SP_PACKED_WHOLE && (more || index + 1 < plan->pieces))
      later = block_under(plan, more ? &next : &(cursor){piece_at(plan, index + 1)});
    multiply_block(run, &at, steps, is_empty(&later) ? NULL : &later, scratch);
    at = next;
    if (more && sp_work_is_abandoned()) return;
  }
}

static void dot_piece(const void *context, int64_t index, void *scratch) {
  (void)scratch;
  const product_run *run = context;
  portion p = piece_at(&run->plan, index);
  if (is_empty(&p)) return;
  sp_block block = {.a = first_of_a(run, &p),
                    .b = first_of_b(run, &p),
                    .steps = &(sp_offsets){0, 0},
                    .step_count = 1,
                    .panel_stride = run->plan.product.b.column_stride,
                    .run = p.depth.count};
  run_rows(run, block, &p, NULL, NULL);
}

// ---- The product ----

// Packs the operand, if any, that the threads share and that is not prepared. The caller frees it.
static sp_status *pack_shared_operand(product_run *run, sp_pool *pool, void **out) {
  const sp_matrix_plan *plan = &run->plan;
  const sp_matmul *p = &plan->product;
  bool is_a = plan->a_form == SP_PACKED_WHOLE;
  if (!is_a && (plan->b_form != SP_PACKED_WHOLE || p->options.prepared)) return NULL;
  sp_packing packing = is_a
                           ? (sp_packing){run->a,          p->k, p->m,         p->a.column_stride,
                                          p->a.row_stride, NULL, SP_TILE_ROWS, plan->a_panel_stride}
                           : (sp_packing){run->b,
                                          p->k,
                                          p->n,
                                          p->b.row_stride,
                                          p->b.column_stride,
                                          NULL,
                                          plan->kernels->panel,
                                          plan->b_panel_stride};
  int64_t size = sp_ceil_div(packing.columns, packing.width) * packing.panel_stride;
  packing.to = *out = sp_buffer_alloc((size_t)(size * plan->kernels->element_size));
  if (!packing.to) return sp_out_of_memory();
  sp_pack_whole(plan->kernels, packing, pool);
  *(is_a ? &run->a : &run->b) = packing.to;
  return NULL;
}

static sp_status *run_pieces(product_run *run, sp_pool *pool) {
  sp_matrix_plan *plan = &run->plan;
  sp_sparse_product sparse;
  if (sp_choose_sparse_product(plan, &sparse)) {
    bool done;
    SP_TRY(sp_multiply_sparse(plan, &sparse, run->epilogue, run->c, pool, &done));
    if (done) return NULL;
  }
  sp_divide_matrix_plan(plan, pool);
  void *shared = NULL;
  SP_TRY(pack_shared_operand(run, pool, &shared));
  sp_status *status = sp_run_pieces(pool, plan->division.tasks, plan->pieces, plan->scratch_bytes,
                                    plan->uses_dots ? dot_piece : multiply_piece, run);
  sp_buffer_free(shared);
  return status;
}

sp_status *sp_multiply_matrices(const sp_block_kernels *kernels, const sp_matmul *product,
                                sp_pool *pool) {
  product_run run;
  sp_matrix_plan *plan = &run.plan;
  sp_start_matrix_plan(kernels, product, plan);
  const sp_epilogue *epilogue = product->options.epilogue;
  int64_t rows = product->batch * product->m, slices = plan->slices;
  run.a = plan->product.a.data;
  run.b = product->options.prepared ? product->options.prepared : plan->product.b.data;
  run.c = product->c;
  run.epilogue = slices == 1 && !plan->uses_dots && !plan->is_transposed ? epilogue : NULL;
  if (slices == 1) {
    SP_TRY(run_pieces(&run, pool));
    if (!run.epilogue) sp_finish_in_place(epilogue, rows, product->n, product->c, pool);
    return NULL;
  }
  run.c = sp_buffer_alloc((size_t)(slices * rows * product->n * kernels->element_size));
  if (!run.c) return sp_out_of_memory();
  sp_status *status = run_pieces(&run, pool);
  if (!status) sp_sum_slices(kernels, run.c, slices, rows, product->n, epilogue, product->c, pool);
  sp_buffer_free(run.c);
  return status;
}

bool sp_packs_matrix(const sp_block_kernels *kernels, const sp_matmul *product) {
  sp_matrix_plan plan;
  sp_start_matrix_plan(kernels, product, &plan);
  return plan.b_form != SP_IN_PLACE && !plan.is_transposed;
}
