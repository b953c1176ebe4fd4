#include "kernels/product/matrix_plan.h"

#include <stdlib.h>

enum {
  // An operand that spans no more than this stays cached whatever its strides.
  COMPACT_BYTES = 32 << 10,
  // So few rows would not repay the packing of b. They read a few of its rows at a time, in place.
  STREAMING_ROWS = 2 * SP_TILE_ROWS,
  STREAMING_DEPTH = 16,
  MOST_PACKED_ROWS = 8 * SP_BLOCK_ROWS,
  // Packing together costs a round trip to the pool, and memory.
  LEAST_SHARED_WORK = 1 << 24,
  MOST_SHARED_BYTES = 8 << 20,
  MOST_CUTS = 4,
  // The smallest piece still takes several microseconds, and reuses what it reads.
  LEAST_CUT_WORK = 1 << 19,
  LEAST_CUT_ROWS = 4 * SP_TILE_ROWS,
  LEAST_CUT_COLUMNS = 32,
};

// ---- What the shapes decide ----

static bool has_dense_c(const sp_matmul *p) {
  return p->c_row_stride == p->n && p->c_batch_stride == p->m * p->n;
}

static sp_matrices transposed(sp_matrices x) {
  return (sp_matrices){x.data, x.batch_stride, x.column_stride, x.row_stride};
}

static void simplify(sp_matrix_plan *plan) {
  sp_matmul *p = &plan->product;
  if (p->m == 1) p->a.row_stride = p->a.batch_stride;
  if (p->b.batch_stride == 0 && p->a.batch_stride == p->m * p->a.row_stride) {
    p->m *= p->batch;
    p->batch = 1;
  }
  plan->is_transposed = p->n == 1 && p->a.row_stride == 1;
  if (plan->is_transposed)
    *p = (sp_matmul){p->dtype, p->batch, 1, p->m, p->k, transposed(p->b), transposed(p->a), p->c};
  p->c_row_stride = p->n;
  p->c_batch_stride = p->m * p->n;
}

static void choose_forms(sp_matrix_plan *plan) {
  const sp_block_kernels *kernels = plan->kernels;
  const sp_matmul *p = &plan->product;
  int64_t whole = sp_ceil_div(p->k, plan->slices);
  int64_t depth = sp_ceil_div(whole, sp_ceil_div(whole, kernels->matrix_depth));
  depth = sp_min_i64(whole, sp_round_up(depth, 4));
  bool b_has_rows = p->b.column_stride == 1 || p->n == 1;
  bool b_is_compact = depth * llabs(p->b.row_stride) * kernels->element_size <= COMPACT_BYTES;
  bool streams = b_has_rows && !b_is_compact && p->m <= STREAMING_ROWS && p->n > kernels->panel;
  plan->block_depth = streams ? STREAMING_DEPTH : depth;
  if (!b_has_rows || !(b_is_compact || streams)) plan->b_form = SP_PACKED_BY_PIECE;
  if (p->options.prepared) plan->b_form = SP_PACKED_WHOLE;
  if (p->a.row_stride == 1 && p->a.column_stride > SP_TILE_ROWS &&
      plan->block_depth * p->a.column_stride * kernels->element_size > COMPACT_BYTES)
    plan->a_form = SP_PACKED_BY_PIECE;
}

void sp_start_matrix_plan(const sp_block_kernels *kernels, const sp_matmul *product,
                          sp_matrix_plan *out) {
  *out = (sp_matrix_plan){.kernels = kernels, .product = *product, .slices = 1};
  sp_matmul *p = &out->product;
  if (!p->c_row_stride) p->c_row_stride = p->n;
  if (!p->c_batch_stride) p->c_batch_stride = p->m * p->n;
  if (has_dense_c(p)) {
    simplify(out);
    out->slices = sp_slice_count((sp_extents){p->batch, p->m, p->n, p->k});
    out->uses_dots = p->a.column_stride == 1 && p->b.row_stride == 1 &&
                     sp_prefers_dots(kernels, sp_min_i64(p->m, p->n), p->k);
  }
  if (!out->uses_dots) choose_forms(out);
}

// ---- What the threads decide ----

// Pieces that share an operand would each pack it. The smaller one is packed once instead.
static void share_packing(sp_matrix_plan *plan) {
  const sp_matmul *p = &plan->product;
  if (plan->b_form != SP_PACKED_BY_PIECE || p->batch * plan->slices > 1 ||
      sp_saturating_mul(p->m * p->n, p->k) < LEAST_SHARED_WORK ||
      sp_min_i64(p->m, p->n) * p->k * plan->kernels->element_size > MOST_SHARED_BYTES)
    return;
  if (plan->a_form == SP_PACKED_BY_PIECE && p->m < p->n) plan->a_form = SP_PACKED_WHOLE;
  else if (plan->a_form == SP_PACKED_BY_PIECE || p->m >= 2 * p->n) plan->b_form = SP_PACKED_WHOLE;
}

static sp_range first_cell(const sp_matrix_plan *plan, bool rows) {
  const sp_matmul *p = &plan->product;
  return rows ? sp_share(p->m, SP_TILE_ROWS, plan->division.row_parts, 0)
              : sp_share(p->n, plan->kernels->panel, plan->division.column_parts, 0);
}

// Only along an axis whose pieces do not all pack the same operand.
static void choose_cuts(sp_matrix_plan *plan) {
  int64_t rows = first_cell(plan, true).count, columns = first_cell(plan, false).count;
  bool rows_are_free = plan->b_form != SP_PACKED_BY_PIECE;
  bool columns_are_free = plan->a_form != SP_PACKED_BY_PIECE;
  plan->cuts_rows = rows_are_free && (!columns_are_free || rows >= columns);
  if (!rows_are_free && !columns_are_free) return;
  int64_t work = sp_saturating_mul(rows * columns, plan->product.k / plan->slices);
  int64_t least = sp_max_i64(LEAST_CUT_COLUMNS, plan->kernels->panel);
  int64_t room =
      sp_min_i64(work / LEAST_CUT_WORK, plan->cuts_rows ? rows / LEAST_CUT_ROWS : columns / least);
  while (plan->cuts < MOST_CUTS && room >> plan->cuts) plan->cuts++;
}

static void choose_blocks(sp_matrix_plan *plan) {
  const sp_block_kernels *kernels = plan->kernels;
  int64_t columns = first_cell(plan, false).count, depth = plan->block_depth, k = plan->product.k;
  // A whole b shares the cache with the block that is being fetched.
  bool is_whole = plan->b_form == SP_PACKED_WHOLE;
  plan->block_columns = sp_packed_columns(kernels, columns, is_whole ? 2 * depth : depth);
  plan->b_panel_stride = plan->b_form == SP_IN_PLACE
                             ? kernels->panel
                             : sp_panel_stride(kernels, kernels->panel, is_whole ? k : depth);
  if (plan->b_form == SP_PACKED_BY_PIECE)
    plan->packed_b_size = plan->block_columns / kernels->panel * plan->b_panel_stride;

  int64_t packed_a_size = 0;
  plan->block_rows = first_cell(plan, true).count;
  plan->a_panel_stride =
      sp_panel_stride(kernels, SP_TILE_ROWS, plan->a_form == SP_PACKED_WHOLE ? k : depth);
  if (plan->a_form == SP_PACKED_BY_PIECE) {
    // With little of b to pack again for each block of rows, the packed a may as well stay cached.
    int64_t most = is_whole || columns <= kernels->panel ? 2 * SP_BLOCK_ROWS : MOST_PACKED_ROWS;
    int64_t blocks = sp_ceil_div(plan->block_rows, most);
    plan->block_rows = sp_share(plan->block_rows, SP_TILE_ROWS, blocks, 0).count;
    packed_a_size = sp_ceil_div(plan->block_rows, SP_TILE_ROWS) * plan->a_panel_stride;
  }
  plan->scratch_bytes = (plan->packed_b_size + packed_a_size) * kernels->element_size;
}

// Only a block that is one run of memory can be fetched. A prepared b comes from further away than
// a, which the last step made, so it has the first claim unless it is the smaller.
static bool should_fetch_a(const sp_matrix_plan *plan) {
  const sp_matmul *p = &plan->product;
  if (plan->uses_dots || plan->block_depth < p->k || (p->options.prepared && p->m < p->n))
    return false;
  return plan->a_form == SP_PACKED_WHOLE ||
         (plan->a_form == SP_IN_PLACE && p->a.column_stride == 1 && p->a.row_stride == p->k);
}

void sp_divide_matrix_plan(sp_matrix_plan *plan, const sp_pool *pool) {
  const sp_matmul *p = &plan->product;
  sp_extents extents = {p->batch * plan->slices, p->m, p->n, p->k / plan->slices};
  int64_t tasks = sp_task_count(pool, sp_product_cost(extents));
  int64_t threads = sp_min_i64(tasks, sp_pool_threads(pool));
  if (threads > 1) share_packing(plan);
  // Sharing an operand that is packed by piece costs more than sharing one that is only read.
  sp_sharing costs = {plan->a_form == SP_PACKED_BY_PIECE, plan->b_form == SP_PACKED_BY_PIECE};
  plan->division = sp_divide_among(threads, plan->kernels, extents, costs);
  plan->cuts = 1;
  if (threads > 1 && extents.copies < 2 * threads) choose_cuts(plan);
  plan->pieces =
      extents.copies * plan->division.row_parts * plan->division.column_parts * plan->cuts;
  if (!plan->uses_dots) choose_blocks(plan);
  plan->fetches_a = should_fetch_a(plan);
}

// Each cut takes half of what is left.
static sp_range cut(sp_range cell, int64_t unit, int64_t cuts, int64_t index) {
  int64_t units = sp_ceil_div(cell.count, unit);
  int64_t first = sp_min_i64((units - (units >> index)) * unit, cell.count);
  int64_t end = index + 1 == cuts ? cell.count : (units - (units >> (index + 1))) * unit;
  return (sp_range){cell.first + first, sp_min_i64(end, cell.count) - first};
}

sp_matrix_piece sp_matrix_piece_at(const sp_matrix_plan *plan, int64_t index) {
  int64_t across = plan->division.column_parts, down = plan->division.row_parts;
  int64_t which = sp_take_digit(&index, plan->cuts), panel = plan->kernels->panel;
  sp_matrix_piece piece;
  piece.columns = sp_share(plan->product.n, panel, across, sp_take_digit(&index, across));
  piece.rows = sp_share(plan->product.m, SP_TILE_ROWS, down, sp_take_digit(&index, down));
  piece.copy = index;
  if (plan->cuts == 1) return piece;
  if (plan->cuts_rows) piece.rows = cut(piece.rows, SP_TILE_ROWS, plan->cuts, which);
  else piece.columns = cut(piece.columns, panel, plan->cuts, which);
  return piece;
}
