// The threads first compress the sparse operand into cells. Then each piece takes some rows and one
// panel's columns through a slice of the sum.
#include <stdatomic.h>

#include "base/buffer.h"
#include "kernels/sparse/sparse.h"

enum {
  MOST_PIECE_CELLS = 16, // So that the partial sums stay in the second cache.
  LEAST_PIECE_CELLS = 4, // That repay the filling of a panel.
  PIECES_PER_THREAD = 6,
  COMPRESS_COST = 16, // Of an element, in multiply-adds.
  FETCHING_SEGMENTS = 4,
  TURNED_ROWS = 16, // Of c, that are transposed at a time.
};

typedef struct {
  const sp_matrix_plan *plan;
  sp_sparse_product product;
  const sp_epilogue *epilogue;
  float *c;
  // Each of the plan's blocks of depth is cut into segments, of which some may be empty.
  int64_t blocks, segments; // In a slice, and in a block.
  int64_t row_groups;
  sp_cell *cells; // By segment, then by group of rows.
  int64_t compress_parts, panels, row_parts, pieces;
  int64_t most_rows, most_width; // Of a piece.
  atomic_bool spoilt;
} sparse_run;

typedef struct {
  int64_t slice;
  sp_range groups, rows, columns;
  int64_t vectors;
} piece;

static int64_t segments_in_slice(const sparse_run *run) { return run->blocks * run->segments; }

// `index` counts through all slices.
static sp_range segment_at(const sparse_run *run, int64_t index) {
  const sp_matrix_plan *plan = run->plan;
  int64_t segment = sp_take_digit(&index, run->segments);
  int64_t done = sp_take_digit(&index, run->blocks) * plan->block_depth;
  sp_range slice = sp_share(plan->product.k, 1, plan->slices, index);
  int64_t depth = sp_clamp_i64(slice.count - done, 0, plan->block_depth);
  sp_range part = sp_share(depth, 8, run->segments, segment);
  return (sp_range){part.count ? slice.first + done + part.first : 0, part.count};
}

// ---- Compressing ----

static void compress_part(void *context, int64_t part) {
  const sparse_run *run = context;
  const sp_sparse_product *p = &run->product;
  int64_t segments = run->plan->slices * segments_in_slice(run);
  sp_range share = sp_share(segments * run->row_groups, 1, run->compress_parts, part);
  bool by_row = p->sparse.column_stride == 1;
  for (int64_t i = share.first; i < share.first + share.count; i++) {
    int64_t segment = by_row ? i % segments : i / run->row_groups;
    int64_t group = by_row ? i / segments : i % run->row_groups, row = group * SP_CELL_ROWS;
    sp_range depth = segment_at(run, segment);
    sp_strided cell = p->sparse;
    cell.data += row * cell.row_stride + depth.first * cell.column_stride;
    p->kernels->compress(&cell, sp_min_i64(SP_CELL_ROWS, p->rows - row), depth.count,
                         &run->cells[segment * run->row_groups + group]);
  }
}

// ---- Pieces ----

static piece piece_at(const sparse_run *run, int64_t index) {
  const sp_sparse_product *p = &run->product;
  piece at;
  at.columns =
      sp_share(p->columns, p->kernels->lanes, run->panels, sp_take_digit(&index, run->panels));
  at.rows = sp_share(p->rows, SP_CELL_ROWS, run->row_parts, sp_take_digit(&index, run->row_parts));
  at.groups = (sp_range){at.rows.first / SP_CELL_ROWS, sp_ceil_div(at.rows.count, SP_CELL_ROWS)};
  at.vectors = sp_max_i64(sp_ceil_div(at.columns.count, p->kernels->lanes), SP_LEAST_PANEL_VECTORS);
  at.slice = index;
  return at;
}

static sp_fetcher fetcher_of(const sp_strided *x, sp_range depth, sp_range columns) {
  int64_t offset = depth.first * x->row_stride + columns.first * x->column_stride;
  int64_t run = columns.count, runs = depth.count, stride = x->row_stride;
  if (x->group) {
    offset = depth.first * x->row_stride + columns.first / x->group * x->group_stride;
    run = depth.count * x->group;
    runs = sp_ceil_div(columns.first % x->group + columns.count, x->group);
    stride = x->group_stride;
  } else if (x->column_stride != 1) {
    run = depth.count;
    runs = columns.count;
    stride = x->column_stride;
  }
  uintptr_t first = (uintptr_t)(x->data + offset), skew = first % SP_CACHE_LINE;
  int64_t bytes = run * (int64_t)sizeof(float) + (int64_t)skew;
  return (sp_fetcher){.run = first - skew,
                      .run_bytes = bytes,
                      .stride = stride * (int64_t)sizeof(float),
                      .runs = runs};
}

// Joins the fetchers that have work, and spreads it over the time that `rows` take.
static sp_fetcher chain(sp_fetcher *parts, int count, int64_t rows) {
  int64_t lines = 0;
  for (int i = 0; i < count; i++)
    lines += parts[i].runs * sp_ceil_div(parts[i].run_bytes, SP_CACHE_LINE);
  const sp_fetcher *first = NULL;
  for (int i = count - 1; i >= 0; i--) {
    parts[i].lines_per_row = sp_ceil_div(lines, sp_max_i64(rows, 1));
    parts[i].then = first;
    if (parts[i].runs) first = &parts[i];
  }
  return first ? *first : (sp_fetcher){0};
}

// What the thread will read after that segment, if it goes on to the next piece.
static sp_fetcher fetcher_after(const sparse_run *run, int64_t index, const piece *at,
                                int64_t segment) {
  piece next = *at;
  if (++segment == segments_in_slice(run)) {
    if (index + 1 == run->pieces) return (sp_fetcher){0};
    next = piece_at(run, index + 1);
    segment = 0;
  }
  return fetcher_of(&run->product.dense,
                    segment_at(run, next.slice * segments_in_slice(run) + segment), next.columns);
}

static int64_t offset_in_c(const sparse_run *run, int64_t slice, int64_t row, int64_t column) {
  const sp_matmul *p = &run->plan->product;
  return slice * p->c_batch_stride + row * p->c_row_stride + column;
}

// A swapped piece meets c, and the addend that is laid out like it, all at once as it ends. Each of
// its last segments fetches a share of one such `array`, which may be NULL.
static sp_fetcher fetcher_for_delivery(const sparse_run *run, const piece *at, int64_t segment,
                                       const float *array) {
  int64_t shares = sp_min_i64(segments_in_slice(run), FETCHING_SEGMENTS);
  int64_t share = segment - (segments_in_slice(run) - shares);
  if (!run->product.swapped || !array || share < 0) return (sp_fetcher){0};
  sp_strided c = {array + offset_in_c(run, at->slice, at->columns.first, 0),
                  run->plan->product.c_row_stride, 1};
  return fetcher_of(&c, sp_share(at->columns.count, 1, shares, share), at->rows);
}

// Moves finished sums to a part of c, through the epilogue.
static void deliver(const sparse_run *run, int64_t slice, sp_range rows, sp_range columns,
                    const float *sums, int64_t stride) {
  sp_offsets table[SP_CELL_ROWS];
  for (int64_t i = 0; i < rows.count; i++)
    table[i] = (sp_offsets){i * stride, i * run->plan->product.c_row_stride};
  int64_t offset = offset_in_c(run, slice, rows.first, columns.first);
  sp_epilogue shifted;
  run->plan->kernels->sum(
      &(sp_block){.a = sums,
                  .c = run->c + offset,
                  .rows = table,
                  .steps = &(sp_offsets){0, 0},
                  .row_count = rows.count,
                  .step_count = 1,
                  .columns = columns.count,
                  .epilogue = sp_epilogue_at(run->epilogue, offset, columns.first, &shifted)});
}

// `spare` has room for all of `totals`.
static void deliver_piece(const sparse_run *run, const piece *at, const float *totals,
                          float *spare) {
  int64_t width = at->vectors * run->product.kernels->lanes;
  if (!run->product.swapped) {
    for (int64_t i = 0; i < at->rows.count; i += SP_CELL_ROWS)
      deliver(run, at->slice,
              (sp_range){at->rows.first + i, sp_min_i64(SP_CELL_ROWS, at->rows.count - i)},
              at->columns, totals + i * width, width);
    return;
  }
  int64_t stride = at->rows.count + SP_CACHE_LINE / (int64_t)sizeof(float);
  for (int64_t j = 0; j < at->columns.count; j += TURNED_ROWS) {
    sp_range rows = {at->columns.first + j, sp_min_i64(TURNED_ROWS, at->columns.count - j)};
    run->product.kernels->transpose(totals + j, width, at->rows.count, rows.count, spare, stride);
    deliver(run, at->slice, rows, at->rows, spare, stride);
  }
}

static void multiply_piece(const void *context, int64_t index, void *scratch) {
  sparse_run *run = (sparse_run *)context;
  const sp_sparse_product *p = &run->product;
  piece at = piece_at(run, index);
  int64_t width = at.vectors * p->kernels->lanes, last = segments_in_slice(run) - 1;
  float *panel = scratch, *partial = panel + SP_MOST_CELL_DEPTH * run->most_width;
  float *totals = partial + run->most_rows * run->most_width;
  const float *addend = run->epilogue ? run->epilogue->addend : NULL;
  bool is_direct = !p->swapped && at.columns.count == width;
  for (int64_t segment = 0; segment <= last; segment++) {
    int64_t which = at.slice * segments_in_slice(run) + segment;
    sp_range depth = segment_at(run, which);
    sp_strided dense = p->dense;
    dense.data += depth.first * dense.row_stride;
    if (!p->kernels->fill_panel(&dense, depth.count, at.columns.first, at.columns.count, width,
                                panel))
      run->spoilt = true;
    if (atomic_load_explicit(&run->spoilt, memory_order_relaxed)) return;

    sp_fetcher wanted[] = {fetcher_after(run, index, &at, segment),
                           fetcher_for_delivery(run, &at, segment, addend),
                           fetcher_for_delivery(run, &at, segment, run->c)};
    sp_fetcher ahead = chain(wanted, sizeof wanted / sizeof *wanted, at.rows.count);
    sp_cell_product cell = {.panel = panel,
                            .vectors = at.vectors,
                            .starts = segment % run->segments == 0,
                            .c_stride = is_direct ? run->plan->product.c_row_stride : width,
                            .accumulate = segment >= run->segments,
                            .ahead = &ahead};
    bool ends_block = (segment + 1) % run->segments == 0;
    sp_epilogue shifted;
    for (int64_t i = 0; i < at.groups.count; i++) {
      int64_t row = i * SP_CELL_ROWS;
      int64_t offset = offset_in_c(run, at.slice, at.rows.first + row, at.columns.first);
      cell.cell = &run->cells[which * run->row_groups + at.groups.first + i];
      cell.rows = sp_min_i64(SP_CELL_ROWS, at.rows.count - row);
      cell.partial = partial + row * width;
      if (ends_block) cell.c = is_direct ? run->c + offset : totals + row * width;
      if (is_direct && segment == last)
        cell.epilogue = sp_epilogue_at(run->epilogue, offset, at.columns.first, &shifted);
      p->kernels->multiply(&cell);
    }
  }
  if (!is_direct) deliver_piece(run, &at, totals, partial);
}

// ---- The product ----

static void divide(sparse_run *run, const sp_pool *pool) {
  const sp_matrix_plan *plan = run->plan;
  const sp_sparse_product *p = &run->product;
  run->blocks = sp_ceil_div(sp_ceil_div(plan->product.k, plan->slices), plan->block_depth);
  run->segments = sp_ceil_div(plan->block_depth, p->cell_depth);
  run->row_groups = sp_ceil_div(p->rows, SP_CELL_ROWS);
  run->compress_parts = sp_task_count(pool, p->rows * plan->product.k * COMPRESS_COST);
  run->panels = sp_panel_count(sp_ceil_div(p->columns, p->kernels->lanes));

  int64_t threads = sp_pool_threads(pool), across = run->panels * plan->slices;
  int64_t wanted = sp_min_i64(sp_ceil_div(threads > 1 ? PIECES_PER_THREAD * threads : 1, across),
                              run->row_groups / LEAST_PIECE_CELLS);
  wanted = sp_max_i64(wanted, sp_min_i64(sp_ceil_div(threads, across), run->row_groups));
  run->row_parts = sp_max_i64(wanted, sp_ceil_div(run->row_groups, MOST_PIECE_CELLS));
  run->pieces = across * run->row_parts;
  piece first = piece_at(run, 0);
  run->most_rows = first.groups.count * SP_CELL_ROWS;
  run->most_width = first.vectors * p->kernels->lanes;
}

sp_status *sp_multiply_sparse(const sp_matrix_plan *plan, const sp_sparse_product *product,
                              const sp_epilogue *epilogue, float *c, sp_pool *pool, bool *done) {
  sparse_run run = {plan, *product, epilogue, c};
  divide(&run, pool);
  int64_t cells = plan->slices * segments_in_slice(&run) * run.row_groups;
  run.cells = sp_buffer_alloc((size_t)cells * sizeof(sp_cell));
  if (!run.cells) return sp_out_of_memory();
  sp_parallel_for(pool, run.compress_parts, compress_part, &run);
  int64_t scratch = (SP_MOST_CELL_DEPTH + 2 * run.most_rows) * run.most_width;
  int64_t tasks = sp_task_count(pool, product->rows * product->columns * plan->product.k);
  sp_status *status = sp_run_pieces(pool, tasks, run.pieces, scratch * (int64_t)sizeof(float),
                                    multiply_piece, &run);
  sp_buffer_free(run.cells);
  *done = !run.spoilt;
  return status;
}
