// Cutting images into tiles, and a pass into pieces of work.
#pragma once

#include "kernels/winograd.h"
#include "kernels/winograd/transforms.h"

// The input gradient is itself a convolution, from dy to dx. So every pass reads windows of a
// source, and has tiles of a target: its result, or the dy of a filter gradient.
typedef struct sp_tiling {
  const sp_block_kernels *kernels;
  const sp_transforms *transforms;
  int64_t side, points, tiles; // A tile's side, its interpolation points, and all images' tiles.
  int64_t source_channels, target_channels;
  struct sp_tiled_axis {
    int64_t source, target, pad, tiles;
  } down, across;
} sp_tiling;

sp_tiling sp_tiling_of(sp_winograd conv);

// A transformed filter is [point][panel][source channel][column of the panel].
typedef struct sp_filter_layout {
  int64_t panels, panel_stride, point_stride;
} sp_filter_layout;

sp_filter_layout sp_filter_layout_of(const sp_tiling *tiling);

// Transformed tiles, as a matrix for each point: [point][tile][channel].
typedef struct sp_stack {
  float *data;
  int64_t pitch, stride; // Between tiles, and between points.
} sp_stack;

// The layout, without data, for so many tiles and channels. It takes points * stride elements.
sp_stack sp_stack_for(const sp_tiling *tiling, int64_t tiles, int64_t channels);

// In these, the first of the tiles and of the channels is the stack's first.
void sp_stack_windows(const sp_tiling *tiling, const float *source, sp_range tiles,
                      sp_range channels, sp_stack stack);
void sp_stack_tiles(const sp_tiling *tiling, const float *target, sp_range tiles, sp_range channels,
                    sp_stack stack);
void sp_unstack_tiles(const sp_tiling *tiling, sp_stack stack, const sp_epilogue *epilogue,
                      float *target, sp_range tiles, sp_range channels);

// The rows of pixels that some tiles touch, as elements of the source or of the target.
sp_range sp_source_elements(const sp_tiling *tiling, sp_range tiles);
sp_range sp_target_elements(const sp_tiling *tiling, sp_range tiles);

// What transforming one channel costs for each point, in the microkernel's multiply-adds.
enum { SP_TRANSFORM_COST = 7 };

// How many tasks the pass is worth.
int64_t sp_tiling_tasks(const sp_tiling *tiling, const sp_pool *pool);

// Fills a table with 0, step, 2 * step and so on.
static inline void sp_list_multiples(sp_offsets *table, int64_t count, sp_offsets step) {
  for (int64_t i = 0; i < count; i++) table[i] = (sp_offsets){i * step.a, i * step.other};
}
