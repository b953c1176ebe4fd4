// The filter gradient, whose sums run over tiles.
//
// A piece takes one slice of the tiles and a run of x's channels. For each block of tiles it
// transforms x and dy, multiplies them point by point, and transforms the products straight back
// into taps. That costs little beside the products, and keeps a slice's sums as small as a filter.
#include "base/buffer.h"
#include "kernels/winograd/tiling.h"

enum { MOST_TILES = 64, MOST_CHANNELS = 64, GROUP = 64, ENOUGH_PIECES = 64 };

typedef struct {
  sp_tiling tiling;
  const float *x, *dy;
  float *partial; // A filter for each slice.
  int64_t filter_size, blocks, slices, channel_parts, column_parts, group, run;
  sp_stack windows, tiles, products;
  sp_offsets rows[MOST_CHANNELS], steps[MOST_TILES];
} plan;

typedef struct {
  sp_stack windows, tiles, products;
  sp_range channels;
  float *filter;
  bool accumulates;
} piece;

static void add_products(const plan *plan, const piece *p, int64_t tiles, sp_range rows,
                         sp_range columns) {
  const sp_tiling *tiling = &plan->tiling;
  sp_block block = {.rows = plan->rows,
                    .steps = plan->steps,
                    .row_count = rows.count,
                    .step_count = tiles,
                    .columns = sp_round_up(columns.count, tiling->kernels->lanes),
                    .panel_stride = tiling->kernels->panel};
  for (int64_t point = 0; point < tiling->points; point++) {
    block.a = p->windows.data + point * p->windows.stride + rows.first;
    block.b = p->tiles.data + point * p->tiles.stride;
    block.c = p->products.data + point * p->products.stride;
    tiling->kernels->multiply(&block);
  }
  int64_t tap_size = plan->filter_size / SP_TAPS;
  sp_square taps = {
      0, SP_FILTER_SIDE * tap_size, tap_size, {0, SP_FILTER_SIDE}, {0, SP_FILTER_SIDE}};
  const sp_epilogue add = {.addend = p->filter};
  for (int64_t i = 0; i < rows.count; i++) {
    sp_points points = {p->products.data + i * p->products.pitch, p->products.stride};
    taps.origin = (p->channels.first + rows.first + i) * tiling->target_channels;
    tiling->transforms->points_to_filter(points, p->accumulates ? &add : NULL, p->filter, &taps,
                                         columns);
  }
}

static void find_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  const sp_tiling *tiling = &plan->tiling;
  piece p = {plan->windows, plan->tiles, plan->products};
  p.windows.data = scratch;
  p.tiles.data = p.windows.data + tiling->points * p.windows.stride;
  p.products.data = p.tiles.data + tiling->points * p.tiles.stride;
  sp_range part = sp_share(tiling->target_channels, tiling->kernels->panel, plan->column_parts,
                           sp_take_digit(&index, plan->column_parts));
  p.channels = sp_share(tiling->source_channels, tiling->kernels->lanes, plan->channel_parts,
                        sp_take_digit(&index, plan->channel_parts));
  p.filter = plan->partial + index * plan->filter_size;
  sp_range blocks = sp_share(plan->blocks, 1, plan->slices, index);
  for (int64_t block = 0; block < blocks.count; block++) {
    sp_range tiles = sp_share(tiling->tiles, 1, plan->blocks, blocks.first + block);
    p.accumulates = block > 0;
    sp_stack_windows(tiling, plan->x, tiles, p.channels, p.windows);
    for (int64_t j = 0; j < part.count; j += plan->group) {
      sp_range columns = {part.first + j, sp_min_i64(plan->group, part.count - j)};
      sp_stack_tiles(tiling, plan->dy, tiles, columns, p.tiles);
      for (int64_t i = 0; i < p.channels.count; i += plan->run)
        add_products(plan, &p, tiles.count,
                     (sp_range){i, sp_min_i64(plan->run, p.channels.count - i)}, columns);
    }
  }
}

// Returns the number of tasks. Only the blocks and the slices affect the rounding.
static int64_t divide(plan *plan, const sp_pool *pool) {
  const sp_tiling *t = &plan->tiling;
  int64_t panels = sp_ceil_div(t->target_channels, t->kernels->panel);
  plan->blocks = sp_ceil_div(t->tiles, MOST_TILES);
  plan->channel_parts = sp_ceil_div(t->source_channels, MOST_CHANNELS);
  int64_t squares = plan->channel_parts * sp_ceil_div(t->target_channels, GROUP);
  plan->slices = sp_min_i64(plan->blocks, sp_ceil_div(ENOUGH_PIECES, squares));
  int64_t work = sp_saturating_mul(t->tiles * t->points, t->source_channels * t->target_channels);
  int64_t tasks = sp_task_count(pool, work), threads = sp_min_i64(tasks, sp_pool_threads(pool));
  int64_t least_time = INT64_MAX;
  for (int64_t parts = 1; parts <= sp_min_i64(threads, panels); parts++) {
    int64_t rounds = sp_ceil_div(plan->slices * plan->channel_parts * parts, threads);
    int64_t time = rounds * (sp_ceil_div(panels, parts) * t->kernels->panel + SP_TRANSFORM_COST);
    if (time >= least_time) continue;
    least_time = time;
    plan->column_parts = parts;
  }
  return tasks;
}

// Returns the bytes of scratch that a piece needs.
static int64_t lay_out(plan *plan) {
  const sp_tiling *t = &plan->tiling;
  int64_t tiles = sp_ceil_div(t->tiles, plan->blocks);
  int64_t channels = sp_share(t->source_channels, t->kernels->lanes, plan->channel_parts, 0).count;
  plan->group = sp_min_i64(GROUP, t->target_channels);
  plan->run = sp_min_i64(MOST_CHANNELS, channels);
  plan->windows = sp_stack_for(t, tiles, channels);
  plan->tiles = sp_stack_for(t, tiles, plan->group);
  plan->products = sp_stack_for(t, plan->run, plan->group);
  sp_list_multiples(plan->rows, channels, (sp_offsets){1, plan->products.pitch});
  sp_list_multiples(plan->steps, tiles, (sp_offsets){plan->windows.pitch, plan->tiles.pitch});
  int64_t strides = plan->windows.stride + plan->tiles.stride + plan->products.stride;
  return t->points * strides * (int64_t)sizeof(float);
}

sp_status *sp_run_winograd_filter_grad(sp_winograd conv, const float *x, const float *dy,
                                       float *dfilter, sp_pool *pool) {
  plan plan = {sp_tiling_of(conv), x, dy, dfilter,
               SP_TAPS * conv.shape->in_channels * conv.shape->out_channels};
  int64_t tasks = divide(&plan, pool), scratch_size = lay_out(&plan);
  if (plan.slices > 1) {
    plan.partial = sp_buffer_alloc((size_t)(plan.slices * plan.filter_size) * sizeof(float));
    if (!plan.partial) return sp_out_of_memory();
  }
  int64_t pieces = plan.slices * plan.channel_parts * plan.column_parts;
  sp_status *status = sp_run_pieces(pool, tasks, pieces, scratch_size, find_piece, &plan);
  if (plan.slices > 1) {
    if (!status)
      sp_sum_slices(plan.tiling.kernels, plan.partial, plan.slices, 1, plan.filter_size, NULL,
                    dfilter, pool);
    sp_buffer_free(plan.partial);
  }
  return status;
}
