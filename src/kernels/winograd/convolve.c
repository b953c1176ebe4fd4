// The forward pass and the input gradient.
//
// A piece transforms the windows of a block of tiles. Then, a group of columns at a time, it
// multiplies them by each point's filter and transforms the products back, while they are cached.
// The transformed filter streams past once for each block.
#include "base/buffer.h"
#include "kernels/winograd/agenda.h"
#include "kernels/winograd/tiling.h"

enum {
  // A block has more tiles when its filter is too large to wait in the last cache.
  SHORT_BLOCK = 5 * SP_TILE_ROWS,
  LONG_BLOCK = 8 * SP_TILE_ROWS,
  LARGE_FILTER = 1 << 20,
  FETCH_COST = 4,   // Of an element of the filter, in multiply-adds.
  MOST_DEPTH = 256, // Of one run of the microkernel.
};

typedef struct {
  sp_tiling tiling;
  sp_filter_layout layout;
  const float *source, *prepared;
  const sp_epilogue *epilogue;
  float *result;
  int64_t blocks, column_parts;
  sp_stack windows, products;
  sp_offsets rows[SP_BLOCK_ROWS], steps[MOST_DEPTH];
} plan;

typedef struct {
  int64_t block;
  sp_range tiles, columns;
  sp_stack windows, products;
} piece;

static bool is_last(const piece *p, sp_range group) {
  return group.first + group.count == p->columns.first + p->columns.count;
}

// The first group fetches what the block will write, and the last what the next block will read.
static sp_agenda agenda_of(const plan *plan, const piece *p, sp_range group) {
  const sp_tiling *t = &plan->tiling;
  sp_agenda agenda = {.products = t->points * sp_ceil_div(t->source_channels, MOST_DEPTH)};
  if (group.first == 0 && plan->column_parts == 1) {
    sp_range written = sp_target_elements(t, p->tiles);
    sp_add_to_agenda(&agenda, plan->result, written);
    if (plan->epilogue) sp_add_to_agenda(&agenda, plan->epilogue->addend, written);
    if (plan->epilogue) sp_add_to_agenda(&agenda, plan->epilogue->gate, written);
  }
  if (is_last(p, group) && p->block + 1 < plan->blocks) {
    sp_range next = sp_share(t->tiles, 1, plan->blocks, p->block + 1);
    sp_add_to_agenda(&agenda, plan->source, sp_source_elements(t, next));
  }
  return agenda;
}

// Each point's product fetches the filter of the one that follows it.
static void multiply_points(const plan *plan, const piece *p, sp_range group) {
  const sp_block_kernels *kernels = plan->tiling.kernels;
  int64_t depth = plan->tiling.source_channels, width = sp_round_up(group.count, kernels->panel);
  int64_t next_group = is_last(p, group) ? p->columns.first : group.first + group.count;
  sp_agenda agenda = agenda_of(plan, p, group);
  sp_block block = {.rows = plan->rows,
                    .steps = plan->steps,
                    .row_count = p->tiles.count,
                    .columns = sp_round_up(group.count, kernels->lanes),
                    .panel_stride = plan->layout.panel_stride,
                    .stride_in_fours = {1, kernels->panel}};
  for (int64_t point = 0; point < plan->tiling.points; point++) {
    const float *filter = plan->prepared + point * plan->layout.point_stride + group.first * depth;
    const float *next = point + 1 < plan->tiling.points ? filter + plan->layout.point_stride
                                                        : plan->prepared + next_group * depth;
    block.c = p->products.data + point * p->products.stride;
    for (int64_t k = 0; k < depth; k += MOST_DEPTH) {
      block.a = p->windows.data + point * p->windows.stride + k;
      block.b = filter + k * kernels->panel;
      block.step_count = sp_min_i64(MOST_DEPTH, depth - k);
      block.accumulate = k > 0;
      block.ahead = next + k * width;
      block.ahead_bytes = block.step_count * width * kernels->element_size;
      sp_multiply_with_agenda(kernels, block, &agenda);
    }
  }
}

static void convolve_piece(const void *context, int64_t index, void *scratch) {
  const plan *plan = context;
  const sp_tiling *t = &plan->tiling;
  piece p = {sp_take_digit(&index, plan->blocks), .windows = plan->windows,
             .products = plan->products};
  p.tiles = sp_share(t->tiles, 1, plan->blocks, p.block);
  p.columns = sp_share(t->target_channels, t->kernels->panel, plan->column_parts, index);
  p.windows.data = scratch;
  p.products.data = p.windows.data + t->points * p.windows.stride;
  sp_stack_windows(t, plan->source, p.tiles, (sp_range){0, t->source_channels}, p.windows);
  for (int64_t j = 0; j < p.columns.count; j += SP_COLUMN_GROUP) {
    sp_range group = {p.columns.first + j, sp_min_i64(SP_COLUMN_GROUP, p.columns.count - j)};
    multiply_points(plan, &p, group);
    sp_unstack_tiles(t, p.products, plan->epilogue, plan->result, p.tiles, group);
  }
}

// More blocks read the filter more often, and more parts transform the windows more often.
static void divide(plan *plan, int64_t threads) {
  const sp_tiling *t = &plan->tiling;
  bool is_large = t->points * plan->layout.point_stride > LARGE_FILTER;
  int64_t fewest = sp_ceil_div(t->tiles, is_large ? LONG_BLOCK : SHORT_BLOCK);
  int64_t least_time = INT64_MAX;
  plan->blocks = fewest;
  plan->column_parts = 1;
  for (int64_t parts = 1; parts <= sp_min_i64(threads, plan->layout.panels); parts++) {
    int64_t rounds = sp_ceil_div(fewest * parts, threads);
    int64_t blocks = sp_min_i64(rounds * threads / parts, t->tiles);
    int64_t rows = sp_ceil_div(t->tiles, blocks);
    int64_t columns = sp_ceil_div(plan->layout.panels, parts) * t->kernels->panel;
    int64_t time = rounds * (rows * (columns + SP_TRANSFORM_COST) + FETCH_COST * columns);
    if (time >= least_time) continue;
    least_time = time;
    plan->blocks = blocks;
    plan->column_parts = parts;
  }
}

static sp_status *convolve(plan *plan, sp_pool *pool) {
  const sp_tiling *t = &plan->tiling;
  int64_t tasks = sp_tiling_tasks(t, pool);
  divide(plan, sp_min_i64(tasks, sp_pool_threads(pool)));
  int64_t rows = sp_ceil_div(t->tiles, plan->blocks);
  plan->windows = sp_stack_for(t, rows, t->source_channels);
  plan->products = sp_stack_for(t, rows, sp_min_i64(SP_COLUMN_GROUP, t->target_channels));
  sp_list_multiples(plan->rows, rows, (sp_offsets){plan->windows.pitch, plan->products.pitch});
  sp_list_multiples(plan->steps, sp_min_i64(MOST_DEPTH, t->source_channels),
                    (sp_offsets){1, t->kernels->panel});
  int64_t scratch = t->points * (plan->windows.stride + plan->products.stride);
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
  plan plan = {tiling, sp_filter_layout_of(&tiling), source, prepared, epilogue, result};
  sp_status *status = convolve(&plan, pool);
  sp_buffer_free(own);
  return status;
}
