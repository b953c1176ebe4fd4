// Block kernels that keep channels apart: depthwise convolution and pooling.
#include <math.h>

#include "base/numbers.h"
#include "kernels/product/f32.h"

enum { MOST_ROWS = 3, MOST_VECTORS = 2 };

typedef enum { MULTIPLY, SUM, MAX } fold;

// All constants where a function is inlined. A partial tile is one vector wide.
typedef struct {
  fold fold;
  int rows, vectors;
  bool partial;
} tile_shape;

SPECIALIZED vector_bits is_nan(vector x) { return x != x; } // NOLINT(misc-redundant-expression)

SPECIALIZED vector larger(vector best, vector x) {
  vector_bits wins = (x > best) | is_nan(x);
  return (vector)((wins & (vector_bits)x) | (~wins & (vector_bits)best));
}

SPECIALIZED void fold_tile(const sp_block *block, tile_shape shape, const sp_offsets *rows,
                           int64_t column, prefix lanes) {
  const float *a[MOST_ROWS];
  vector values[MOST_ROWS][MOST_VECTORS];
  UNROLLED for (int r = 0; r < shape.rows; r++) {
    a[r] = (const float *)block->a + rows[r].a + column;
    UNROLLED for (int v = 0; v < shape.vectors; v++) {
      values[r][v] = splat(shape.fold == MAX ? -INFINITY : 0);
    }
  }
  const sp_offsets *end = block->steps + block->step_count;
  for (const sp_offsets *step = block->steps; step != end; step++) {
    UNROLLED for (int64_t v = 0; v < shape.vectors; v++) {
      vector weight = splat(1);
      if (shape.fold == MULTIPLY) {
        const float *b = (const float *)block->b + step->other + column;
        weight = load_some(b + v * LANES, shape.partial, lanes);
      }
      UNROLLED for (int r = 0; r < shape.rows; r++) {
        vector x = load_some(a[r] + step->a + v * LANES, shape.partial, lanes);
        values[r][v] = shape.fold == MAX ? larger(values[r][v], x) : values[r][v] + x * weight;
      }
    }
  }
  UNROLLED for (int r = 0; r < shape.rows; r++) {
    float *c = (float *)block->c + rows[r].other + column;
    UNROLLED for (int64_t v = 0; v < shape.vectors; v++) {
      if (block->accumulate) values[r][v] += load_some(c + v * LANES, shape.partial, lanes);
      store_some(c + v * LANES, values[r][v], shape.partial, lanes);
    }
  }
}

SPECIALIZED void fold_strip(const sp_block *block, fold fold, const sp_offsets *rows, int count) {
  const int64_t width = (int64_t)MOST_VECTORS * LANES;
  int64_t j = 0;
  for (; j + width <= block->columns; j += width)
    fold_tile(block, (tile_shape){fold, count, MOST_VECTORS, false}, rows, j, prefix_of(LANES));
  for (; j + LANES <= block->columns; j += LANES)
    fold_tile(block, (tile_shape){fold, count, 1, false}, rows, j, prefix_of(LANES));
  if (j < block->columns)
    fold_tile(block, (tile_shape){fold, count, 1, true}, rows, j, prefix_of(block->columns - j));
}

// The block is a copy, which stores to c cannot alias.
SPECIALIZED void fold_block(sp_block block, fold fold) {
  int64_t r = 0;
  for (; r + MOST_ROWS <= block.row_count; r += MOST_ROWS)
    fold_strip(&block, fold, block.rows + r, MOST_ROWS);
  for (; r < block.row_count; r++) fold_strip(&block, fold, block.rows + r, 1);
}

void SP_SIMD(sp_f32_multiply_channels)(const sp_block *block) { fold_block(*block, MULTIPLY); }
void SP_SIMD(sp_f32_sum)(const sp_block *block) { fold_block(*block, SUM); }
void SP_SIMD(sp_f32_max)(const sp_block *block) { fold_block(*block, MAX); }

// Finds the largest, then hands the gradient to the first that equals it.
SPECIALIZED void route_tile(const sp_block *block, tile_shape shape, sp_offsets row, int64_t column,
                            prefix lanes) {
  const float *x = (const float *)block->a + row.a + column;
  const float *dy = (const float *)block->b + row.other + column;
  float *dx = (float *)block->c + row.a + column;
  vector best[MOST_VECTORS];
  vector_bits unclaimed[MOST_VECTORS];
  UNROLLED for (int64_t v = 0; v < shape.vectors; v++) {
    best[v] = splat(-INFINITY);
    unclaimed[v] = (vector_bits)load_some(dy + v * LANES, shape.partial, lanes);
  }
  const sp_offsets *end = block->steps + block->step_count;
  for (const sp_offsets *step = block->steps; step != end; step++) {
    UNROLLED for (int64_t v = 0; v < shape.vectors; v++) {
      best[v] = larger(best[v], load_some(x + step->a + v * LANES, shape.partial, lanes));
    }
  }
  for (const sp_offsets *step = block->steps; step != end; step++) {
    int64_t offset = step->a;
    UNROLLED for (int64_t v = 0; v < shape.vectors; v++, offset += LANES) {
      vector value = load_some(x + offset, shape.partial, lanes);
      vector_bits claimed = ((value == best[v]) | is_nan(value)) & unclaimed[v];
      unclaimed[v] ^= claimed;
      vector sum = load_some(dx + offset, shape.partial, lanes) + (vector)claimed;
      store_some(dx + offset, sum, shape.partial, lanes);
    }
  }
}

void SP_SIMD(sp_f32_route_to_max)(const sp_block *shared) {
  const sp_block block = *shared;
  const int64_t width = (int64_t)MOST_VECTORS * LANES;
  for (const sp_offsets *row = block.rows; row < block.rows + block.row_count; row++) {
    int64_t j = 0;
    for (; j + width <= block.columns; j += width)
      route_tile(&block, (tile_shape){MAX, 1, MOST_VECTORS, false}, *row, j, prefix_of(LANES));
    for (; j + LANES <= block.columns; j += LANES)
      route_tile(&block, (tile_shape){MAX, 1, 1, false}, *row, j, prefix_of(LANES));
    if (j < block.columns)
      route_tile(&block, (tile_shape){MAX, 1, 1, true}, *row, j, prefix_of(block.columns - j));
  }
}
