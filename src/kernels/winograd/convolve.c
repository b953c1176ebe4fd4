// The forward pass and the input gradient.
//
// A piece transforms the windows of a block of tiles. Then, a few columns at a time, it multiplies
// them by each point's filter and transforms the products back, all within the second cache. The
// transformed filter, [point][panel][source channel][column], streams past once for each block.
#include <stdalign.h>
#include <string.h>

#include "base/buffer.h"
#include "kernels/winograd/tiling.h"

enum {
  MOST_PANEL = 64,
  GROUP = MOST_PANEL, // Columns that are multiplied together.
  BLOCK_TILES = 4 * SP_TILE_ROWS,
  FETCH_COST = 4,     // Of an element of the filter, in multiply-adds.
  PREPARED_ROWS = 16, // Source channels whose filters are transformed together.
  MOST_DEPTH = 256,   // Of one run of the microkernel.
};

typedef struct {
  int64_t panels, panel_stride, point_stride;
} filter_layout;

static filter_layout filter_layout_of(const sp_tiling *tiling) {
  const sp_block_kernels *kernels = tiling->kernels;
  int64_t panels = sp_ceil_div(tiling->target_channels, kernels->panel);
  int64_t panel_stride = tiling->source_channels * kernels->panel;
  return (filter_layout){panels, panel_stride, sp_panel_stride(kernels, panels, panel_stride)};
}

int64_t sp_winograd_prepared_bytes(sp_winograd conv) {
  sp_tiling tiling = sp_tiling_of(conv);
  return tiling.points * filter_layout_of(&tiling).point_stride * (int64_t)sizeof(float);
}

typedef struct {
  sp_tiling tiling;
  filter_layout layout;
  bool backward; // Turns the window about, and swaps the channels' roles.
  const float *filter;
  float *prepared;
  int64_t tasks;
} preparation;

static void prepare_rows(const preparation *job, int64_t panel, sp_range rows) {
  const sp_tiling *tiling = &job->tiling;
  int64_t width = tiling->kernels->panel, size = rows.count * width;
  alignas(SP_CACHE_LINE) float taps[SP_TAPS * PREPARED_ROWS * MOST_PANEL];
  sp_packing packing = {.depth = rows.count,
                        .columns = sp_min_i64(width, tiling->target_channels - panel * width),
                        .depth_stride = job->backward ? 1 : tiling->target_channels,
                        .column_stride = job->backward ? tiling->source_channels : 1,
                        .width = width};
  if (packing.columns < width) memset(taps, 0, (size_t)(SP_TAPS * size) * sizeof(float));
  const float *first =
      job->filter + rows.first * packing.depth_stride + panel * width * packing.column_stride;
  for (int64_t tap = 0; tap < SP_TAPS; tap++) {
    packing.from = first + tap * tiling->source_channels * tiling->target_channels;
    packing.to = taps + (job->backward ? SP_TAPS - 1 - tap : tap) * size;
    tiling->kernels->pack(&packing);
  }
  sp_square square = {0, SP_FILTER_SIDE * size, size, {0, SP_FILTER_SIDE}, {0, SP_FILTER_SIDE}};
  sp_points points = {job->prepared + panel * job->layout.panel_stride + rows.first * width,
                      job->layout.point_stride};
  tiling->transforms->filter_to_points(taps, &square, (sp_range){0, size}, points);
}

static void prepare_share(void *context, int64_t task) {
  const preparation *job = context;
  int64_t depth = job->tiling.source_channels, runs = sp_ceil_div(depth, PREPARED_ROWS);
  sp_range share = sp_share(job->layout.panels * runs, 1, job->tasks, task);
  for (int64_t i = share.first; i < share.first + share.count; i++) {
    int64_t first = i % runs * PREPARED_ROWS;
    prepare_rows(job, i / runs, (sp_range){first, sp_min_i64(PREPARED_ROWS, depth - first)});
  }
}

void sp_prepare_winograd(sp_winograd conv, const float *filter, float *prepared, sp_pool *pool) {
  preparation job = {.tiling = sp_tiling_of(conv),
                     .backward = conv.pass == SP_WINOGRAD_INPUT_GRAD,
                     .filter = filter,
                     .prepared = prepared};
  job.layout = filter_layout_of(&job.tiling);
  job.tasks = sp_task_count(pool, sp_winograd_prepared_bytes(conv) * SP_TRANSFORM_COST);
  sp_parallel_for(pool, job.tasks, prepare_share, &job);
}

typedef struct {
  sp_tiling tiling;
  filter_layout layout;
  const float *source, *prepared;
  const sp_epilogue *epilogue;
  float *result;
  int64_t blocks, column_parts, group;
  sp_stack windows, products;
  sp_offsets rows[SP_BLOCK_ROWS], steps[MOST_DEPTH];
} plan;

static void multiply_points(const plan *plan, sp_stack windows, int64_t tiles, sp_range columns,
                            sp_stack products) {
  const sp_block_kernels *kernels = plan->tiling.kernels;
  int64_t depth = plan->tiling.source_channels;
  const float *filter = plan->prepared + columns.first * depth;
  sp_block block = {.rows = plan->rows,
                    .steps = plan->steps,
                    .row_count = tiles,
                    .columns = sp_round_up(columns.count, kernels->lanes),
                    .panel_stride = plan->layout.panel_stride};
  for (int64_t point = 0; point < plan->tiling.points; point++) {
    block.c = products.data + point * products.stride;
    for (int64_t k = 0; k < depth; k += MOST_DEPTH) {
      block.a = windows.data + point * windows.stride + k;
      block.b = filter + point * plan->layout.point_stride + k * kernels->panel;
      block.step_count = sp_min_i64(MOST_DEPTH, depth - k);
      block.accumulate = k > 0;
      kernels->multiply(&block);
    }
  }
}

static void convolve_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  const sp_tiling *tiling = &plan->tiling;
  int64_t block = sp_take_digit(&index, plan->blocks);
  sp_range tiles = sp_share(tiling->tiles, 1, plan->blocks, block);
  sp_range part =
      sp_share(tiling->target_channels, tiling->kernels->panel, plan->column_parts, index);
  sp_stack windows = plan->windows, products = plan->products;
  windows.data = scratch;
  products.data = windows.data + tiling->points * windows.stride;
  sp_stack_windows(tiling, plan->source, tiles, (sp_range){0, tiling->source_channels}, windows);
  for (int64_t j = 0; j < part.count; j += plan->group) {
    sp_range columns = {part.first + j, sp_min_i64(plan->group, part.count - j)};
    multiply_points(plan, windows, tiles.count, columns, products);
    sp_unstack_tiles(tiling, products, plan->epilogue, plan->result, tiles, columns);
  }
}

// Returns the number of tasks. More blocks read the filter more often, and more parts transform
// the windows more often.
static int64_t divide(plan *plan, const sp_pool *pool) {
  const sp_tiling *t = &plan->tiling;
  int64_t depth = t->source_channels, panel = t->kernels->panel;
  int64_t work = sp_saturating_mul(t->tiles * t->points, depth * t->target_channels);
  int64_t tasks = sp_task_count(pool, work), threads = sp_min_i64(tasks, sp_pool_threads(pool));
  int64_t fewest = sp_ceil_div(t->tiles, BLOCK_TILES), least_time = INT64_MAX;
  for (int64_t parts = 1; parts <= sp_min_i64(threads, plan->layout.panels); parts++) {
    int64_t rounds = sp_ceil_div(fewest * parts, threads);
    int64_t blocks = sp_min_i64(rounds * threads / parts, t->tiles);
    int64_t rows = sp_ceil_div(t->tiles, blocks);
    int64_t columns = sp_ceil_div(plan->layout.panels, parts) * panel;
    int64_t time = rounds * (rows * (columns + SP_TRANSFORM_COST) + FETCH_COST * columns);
    if (time >= least_time) continue;
    least_time = time;
    plan->blocks = blocks;
    plan->column_parts = parts;
  }
  return tasks;
}

static sp_status *convolve(plan *plan, sp_pool *pool) {
  const sp_tiling *tiling = &plan->tiling;
  int64_t tasks = divide(plan, pool), rows = sp_ceil_div(tiling->tiles, plan->blocks);
  plan->group = sp_min_i64(GROUP, tiling->target_channels);
  plan->windows = sp_stack_for(tiling, rows, tiling->source_channels);
  plan->products = sp_stack_for(tiling, rows, plan->group);
  sp_list_multiples(plan->rows, rows, (sp_offsets){plan->windows.pitch, plan->products.pitch});
  sp_list_multiples(plan->steps, sp_min_i64(MOST_DEPTH, tiling->source_channels),
                    (sp_offsets){1, tiling->kernels->panel});
  int64_t scratch = tiling->points * (plan->windows.stride + plan->products.stride);
  return sp_run_pieces(pool, tasks, plan->blocks * plan->column_parts,
                       scratch * (int64_t)sizeof(float), convolve_piece, plan);
}

sp_status *sp_run_winograd(sp_winograd conv, const float *source, const float *filter,
                           const float *prepared, const sp_epilogue *epilogue, float *result,
                           sp_pool *pool) {
  float *own = NULL;
  if (!prepared) {
    prepared = own = sp_buffer_alloc((size_t)sp_winograd_prepared_bytes(conv));
    if (!own) return sp_out_of_memory();
    sp_prepare_winograd(conv, filter, own, pool);
  }
  sp_tiling tiling = sp_tiling_of(conv);
  plan plan = {tiling, filter_layout_of(&tiling), source, prepared, epilogue, result};
  sp_status *status = convolve(&plan, pool);
  sp_buffer_free(own);
  return status;
}
