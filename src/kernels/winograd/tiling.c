#include "kernels/winograd/tiling.h"

#include <assert.h>

#include "kernels/isa.h"

SP_SIMD_DECLARE(const sp_transforms, sp_transforms_for_2);
SP_SIMD_DECLARE(const sp_transforms, sp_transforms_for_4);

enum { OVERLAP = SP_FILTER_SIDE - 1 };

typedef struct sp_tiled_axis tiled_axis;

static const sp_transforms *transforms_for(int tile) {
  assert(tile == 2 || tile == 4);
  return tile == 2 ? SP_SIMD_PICK(sp_transforms_for_2) : SP_SIMD_PICK(sp_transforms_for_4);
}

static tiled_axis axis_of(sp_winograd conv, int i) {
  int64_t in = conv.shape->in[i], out = conv.shape->out[i], pad = conv.shape->window.pad[i];
  tiled_axis axis = conv.pass == SP_CONV_INPUT_GRAD ? (tiled_axis){out, in, OVERLAP - pad}
                                                    : (tiled_axis){in, out, pad};
  axis.tiles = sp_ceil_div(axis.target, conv.tile);
  return axis;
}

sp_tiling sp_tiling_of(sp_winograd conv) {
  const sp_sliding *shape = conv.shape;
  bool backward = conv.pass == SP_CONV_INPUT_GRAD;
  int64_t window = conv.tile + OVERLAP;
  sp_tiling tiling = {.kernels = sp_block_kernels_for(SP_F32),
                      .transforms = transforms_for(conv.tile),
                      .side = conv.tile,
                      .points = window * window,
                      .source_channels = backward ? shape->out_channels : shape->in_channels,
                      .target_channels = backward ? shape->in_channels : shape->out_channels,
                      .down = axis_of(conv, 1),
                      .across = axis_of(conv, 2)};
  tiling.tiles = shape->batch * shape->in[0] * tiling.down.tiles * tiling.across.tiles;
  return tiling;
}

int64_t sp_tiling_tasks(const sp_tiling *tiling, const sp_pool *pool) {
  int64_t channel_pairs = tiling->source_channels * tiling->target_channels;
  return sp_task_count(pool, sp_saturating_mul(tiling->tiles * tiling->points, channel_pairs));
}

sp_stack sp_stack_for(const sp_tiling *tiling, int64_t tiles, int64_t channels) {
  int64_t pitch = sp_round_up(channels, tiling->kernels->lanes);
  return (sp_stack){NULL, pitch, sp_panel_stride(tiling->kernels, pitch, tiles)};
}

typedef struct {
  int64_t image, row, column; // The last two count tiles.
} place;

static place place_of(const sp_tiling *tiling, int64_t tile) {
  int64_t column = sp_take_digit(&tile, tiling->across.tiles);
  int64_t row = sp_take_digit(&tile, tiling->down.tiles);
  return (place){tile, row, column};
}

static void advance(const sp_tiling *tiling, place *at) {
  if (++at->column < tiling->across.tiles) return;
  at->column = 0;
  if (++at->row < tiling->down.tiles) return;
  at->row = 0;
  at->image++;
}

static sp_range tile_span(const tiled_axis *axis, int64_t side, int64_t start) {
  return (sp_range){0, sp_min_i64(side, axis->target - start)};
}

// Leaves out the padding, and the pixels that only a tile's overhang would read.
static sp_range window_span(const tiled_axis *axis, int64_t side, int64_t start) {
  int64_t reach = tile_span(axis, side, start).count + OVERLAP;
  int64_t first = sp_clamp_i64(axis->pad - start, 0, reach);
  return (sp_range){first, sp_clamp_i64(axis->source + axis->pad - start, first, reach) - first};
}

static sp_square tile_at(const sp_tiling *t, place at) {
  int64_t row = at.row * t->side, column = at.column * t->side, pitch = t->target_channels;
  return (sp_square){((at.image * t->down.target + row) * t->across.target + column) * pitch,
                     t->across.target * pitch, pitch, tile_span(&t->down, t->side, row),
                     tile_span(&t->across, t->side, column)};
}

static sp_square window_at(const sp_tiling *t, place at) {
  int64_t row = at.row * t->side, column = at.column * t->side, pitch = t->source_channels;
  sp_square window = {0, t->across.source * pitch, pitch, window_span(&t->down, t->side, row),
                      window_span(&t->across, t->side, column)};
  if (window.rows.count && window.columns.count) // Otherwise the padding may be vast.
    window.origin = (at.image * t->down.source + row - t->down.pad) * window.row_pitch +
                    (column - t->across.pad) * pitch;
  return window;
}

// Each tile reaches `reach` rows down from `pad` rows above it, in images of that height.
static sp_range rows_touched(const sp_tiling *t, sp_range tiles, int64_t height, int64_t pad,
                             int64_t reach, int64_t row_size) {
  if (!tiles.count) return (sp_range){0};
  place first = place_of(t, tiles.first), last = place_of(t, tiles.first + tiles.count - 1);
  int64_t top = first.image * height + sp_clamp_i64(first.row * t->side - pad, 0, height);
  int64_t bottom = last.image * height + sp_clamp_i64(last.row * t->side - pad + reach, 0, height);
  return (sp_range){top * row_size, (bottom - top) * row_size};
}

sp_range sp_source_elements(const sp_tiling *t, sp_range tiles) {
  return rows_touched(t, tiles, t->down.source, t->down.pad, t->side + OVERLAP,
                      t->across.source * t->source_channels);
}

sp_range sp_target_elements(const sp_tiling *t, sp_range tiles) {
  return rows_touched(t, tiles, t->down.target, 0, t->side, t->across.target * t->target_channels);
}

static sp_points points_of(sp_stack stack, int64_t tile) {
  return (sp_points){stack.data + tile * stack.pitch, stack.stride};
}

void sp_stack_windows(const sp_tiling *tiling, const float *source, sp_range tiles,
                      sp_range channels, sp_stack stack) {
  place at = place_of(tiling, tiles.first);
  for (int64_t i = 0; i < tiles.count; i++, advance(tiling, &at)) {
    sp_square window = window_at(tiling, at);
    tiling->transforms->window_to_points(source, &window, channels, points_of(stack, i));
  }
}

void sp_stack_tiles(const sp_tiling *tiling, const float *target, sp_range tiles, sp_range channels,
                    sp_stack stack) {
  place at = place_of(tiling, tiles.first);
  for (int64_t i = 0; i < tiles.count; i++, advance(tiling, &at)) {
    sp_square tile = tile_at(tiling, at);
    tiling->transforms->tile_to_points(target, &tile, channels, points_of(stack, i));
  }
}

void sp_unstack_tiles(const sp_tiling *tiling, sp_stack stack, const sp_epilogue *epilogue,
                      float *target, sp_range tiles, sp_range channels) {
  place at = place_of(tiling, tiles.first);
  for (int64_t i = 0; i < tiles.count; i++, advance(tiling, &at)) {
    sp_square tile = tile_at(tiling, at);
    tiling->transforms->points_to_tile(points_of(stack, i), epilogue, target, &tile, channels);
  }
}
