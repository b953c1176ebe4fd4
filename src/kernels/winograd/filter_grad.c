// The filter gradient, whose sums run over tiles.
//
// A piece takes one slice of the tiles and a run of x's channels. For each block of tiles it
// transforms x and dy, multiplies them point by point, and transforms the products straight back
// into taps. That costs little beside the products, and keeps a slice's sums as small as a filter.
#include "base/buffer.h"
#include "kernels/winograd/agenda.h"
#include "kernels/winograd/tiling.h"

enum {
  MOST_TILES = 64,    // In a block.
  MOST_CHANNELS = 64, // Of x, in a piece.
  // Slices are cut until there are this many pieces of full size. More threads get smaller ones.
  ENOUGH_PIECES = 16,
};

typedef struct {
  sp_tiling tiling;
  const float *x, *dy;
  float *partial; // A filter for each slice.
  int64_t filter_size, blocks, slices, channel_parts, column_parts;
  sp_stack windows, tiles, products;
  sp_offsets rows[MOST_CHANNELS], steps[MOST_TILES];
} plan;

typedef struct {
  sp_range channels, columns;
  float *filter;
  sp_stack windows, tiles, products;
} piece;

// A piece that has all the channels of x, or of dy, fetches those of the next block.
static sp_agenda agenda_of(const plan *plan, const piece *p, int64_t block) {
  const sp_tiling *t = &plan->tiling;
  sp_agenda agenda = {.products = t->points * sp_ceil_div(p->columns.count, SP_COLUMN_GROUP)};
  if (block + 1 == plan->blocks) return agenda;
  sp_range next = sp_share(t->tiles, 1, plan->blocks, block + 1);
  if (plan->column_parts == 1) sp_add_to_agenda(&agenda, plan->dy, sp_target_elements(t, next));
  if (plan->channel_parts == 1) sp_add_to_agenda(&agenda, plan->x, sp_source_elements(t, next));
  return agenda;
}

static void multiply_points(const plan *plan, const piece *p, int64_t tiles, int64_t columns,
                            sp_agenda *agenda) {
  const sp_block_kernels *kernels = plan->tiling.kernels;
  sp_block block = {.rows = plan->rows,
                    .steps = plan->steps,
                    .row_count = p->channels.count,
                    .step_count = tiles,
                    .columns = sp_round_up(columns, kernels->lanes),
                    .panel_stride = kernels->panel};
  for (int64_t point = 0; point < plan->tiling.points; point++) {
    block.a = p->windows.data + point * p->windows.stride;
    block.b = p->tiles.data + point * p->tiles.stride;
    block.c = p->products.data + point * p->products.stride;
    sp_multiply_with_agenda(kernels, block, agenda);
  }
}

static void store_taps(const plan *plan, const piece *p, sp_range group, bool accumulates) {
  const sp_range side = {0, SP_FILTER_SIDE};
  int64_t tap_size = plan->filter_size / SP_TAPS;
  sp_square taps = {0, SP_FILTER_SIDE * tap_size, tap_size, side, side};
  const sp_epilogue add = {.addend = p->filter};
  for (int64_t i = 0; i < p->channels.count; i++) {
    sp_points points = {p->products.data + i * p->products.pitch, p->products.stride};
    taps.origin = (p->channels.first + i) * plan->tiling.target_channels;
    plan->tiling.transforms->points_to_filter(points, accumulates ? &add : NULL, p->filter, &taps,
                                              group);
  }
}

static void add_block(const plan *plan, const piece *p, int64_t block, bool accumulates) {
  const sp_tiling *t = &plan->tiling;
  sp_range tiles = sp_share(t->tiles, 1, plan->blocks, block);
  sp_agenda agenda = agenda_of(plan, p, block);
  sp_stack_windows(t, plan->x, tiles, p->channels, p->windows);
  for (int64_t j = 0; j < p->columns.count; j += SP_COLUMN_GROUP) {
    sp_range group = {p->columns.first + j, sp_min_i64(SP_COLUMN_GROUP, p->columns.count - j)};
    sp_stack_tiles(t, plan->dy, tiles, group, p->tiles);
    multiply_points(plan, p, tiles.count, group.count, &agenda);
    store_taps(plan, p, group, accumulates);
  }
}

static void find_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  const sp_tiling *t = &plan->tiling;
  piece p = {.windows = plan->windows, .tiles = plan->tiles, .products = plan->products};
  p.windows.data = scratch;
  p.tiles.data = p.windows.data + t->points * p.windows.stride;
  p.products.data = p.tiles.data + t->points * p.tiles.stride;
  p.columns = sp_share(t->target_channels, t->kernels->panel, plan->column_parts,
                       sp_take_digit(&index, plan->column_parts));
  p.channels = sp_share(t->source_channels, t->kernels->lanes, plan->channel_parts,
                        sp_take_digit(&index, plan->channel_parts));
  p.filter = plan->partial + index * plan->filter_size;
  sp_range blocks = sp_share(plan->blocks, 1, plan->slices, index);
  for (int64_t i = 0; i < blocks.count; i++) add_block(plan, &p, blocks.first + i, i > 0);
}

// This decides the rounding, and so depends on the shape alone. The slices are equal.
static void cut_sums(plan *plan) {
  const sp_tiling *t = &plan->tiling;
  int64_t squares = sp_ceil_div(t->source_channels, MOST_CHANNELS) *
                    sp_ceil_div(t->target_channels, SP_COLUMN_GROUP);
  int64_t blocks = sp_ceil_div(t->tiles, MOST_TILES);
  plan->slices = 1;
  while (2 * plan->slices <= blocks && 2 * plan->slices * squares <= ENOUGH_PIECES)
    plan->slices *= 2;
  plan->blocks = sp_round_up(blocks, plan->slices);
}

// More parts of one tensor's channels transform the other tensor more often.
static void divide(plan *plan, int64_t threads) {
  const sp_tiling *t = &plan->tiling;
  int64_t lanes = t->kernels->lanes, vectors = sp_ceil_div(t->source_channels, lanes);
  int64_t panel = t->kernels->panel, panels = sp_ceil_div(t->target_channels, panel);
  int64_t fewest = sp_ceil_div(t->source_channels, MOST_CHANNELS), least_time = INT64_MAX;
  for (int64_t down = fewest; down <= sp_min_i64(fewest + threads - 1, vectors); down++) {
    for (int64_t across = 1; across <= sp_min_i64(threads, panels); across++) {
      int64_t rows = sp_ceil_div(vectors, down) * lanes,
              columns = sp_ceil_div(panels, across) * panel;
      int64_t rounds = sp_ceil_div(plan->slices * down * across, threads);
      int64_t time = rounds * (rows * columns + SP_TRANSFORM_COST * (rows + columns));
      if (time >= least_time) continue;
      least_time = time;
      plan->channel_parts = down;
      plan->column_parts = across;
    }
  }
}

// Returns the bytes of scratch that a piece needs.
static int64_t lay_out(plan *plan) {
  const sp_tiling *t = &plan->tiling;
  int64_t tiles = sp_ceil_div(t->tiles, plan->blocks);
  int64_t channels = sp_share(t->source_channels, t->kernels->lanes, plan->channel_parts, 0).count;
  int64_t group = sp_min_i64(SP_COLUMN_GROUP, t->target_channels);
  plan->windows = sp_stack_for(t, tiles, channels);
  plan->tiles = sp_stack_for(t, tiles, group);
  plan->products = sp_stack_for(t, channels, group);
  sp_list_multiples(plan->rows, channels, (sp_offsets){1, plan->products.pitch});
  sp_list_multiples(plan->steps, tiles, (sp_offsets){plan->windows.pitch, plan->tiles.pitch});
  int64_t strides = plan->windows.stride + plan->tiles.stride + plan->products.stride;
  return t->points * strides * (int64_t)sizeof(float);
}

sp_status *sp_run_winograd_filter_grad(sp_winograd conv, const float *x, const float *dy,
                                       float *dfilter, sp_pool *pool) {
  plan plan = {sp_tiling_of(conv), x, dy, dfilter,
               SP_TAPS * conv.shape->in_channels * conv.shape->out_channels};
  int64_t tasks = sp_tiling_tasks(&plan.tiling, pool);
  cut_sums(&plan);
  divide(&plan, sp_min_i64(tasks, sp_pool_threads(pool)));
  int64_t scratch_size = lay_out(&plan);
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
