// Block kernels that keep channels apart: depthwise convolution and pooling.
#include <math.h>

#include "kernels/product/f32.h"
#include "kernels/product/finish.h"

enum { MOST_ROWS = 3, MOST_VECTORS = 4 };
// Windows move forward through memory, but in more streams than the hardware follows well.
enum { FLOATS_AHEAD = 2048 };

typedef enum { MULTIPLY, SUM, MAX, ROUTE, ROUTE_AND_ADD } operation;

// All constants where a function is inlined. A partial tile is one vector wide.
typedef struct {
  operation operation;
  int rows, vectors;
  bool partial;
} tile_shape;

SPECIALIZED vector_bits is_nan(vector x) { return x != x; } // NOLINT(misc-redundant-expression)

SPECIALIZED vector larger(vector best, vector x) {
  vector_bits wins = (x > best) | is_nan(x);
  return (vector)((wins & (vector_bits)x) | (~wins & (vector_bits)best));
}

SPECIALIZED void prefetch_ahead(const float *tile, int64_t v) {
  if (v * LANES % LINE == 0) prefetch(tile + v * LANES + FLOATS_AHEAD);
}

SPECIALIZED void fold_tile(const sp_block *block, tile_shape shape, const sp_offsets *rows,
                           int64_t column, prefix lanes) {
  const float *a[MOST_ROWS];
  vector values[MOST_ROWS][MOST_VECTORS];
  UNROLLED for (int r = 0; r < shape.rows; r++) {
    a[r] = (const float *)block->a + rows[r].a + column;
    UNROLLED for (int v = 0; v < shape.vectors; v++) {
      values[r][v] = splat(shape.operation == MAX ? -INFINITY : 0);
    }
  }
  const sp_offsets *end = block->steps + block->step_count;
  for (const sp_offsets *step = block->steps; step != end; step++) {
    UNROLLED for (int64_t v = 0; v < shape.vectors; v++) {
      vector weight = splat(1);
      if (shape.operation == MULTIPLY) {
        const float *b = (const float *)block->b + step->other + column;
        weight = load_some(b + v * LANES, shape.partial, lanes);
      }
      UNROLLED for (int r = 0; r < shape.rows; r++) {
        if (shape.operation != MULTIPLY) prefetch_ahead(a[r] + step->a, v);
        vector x = load_some(a[r] + step->a + v * LANES, shape.partial, lanes);
        if (shape.operation == MULTIPLY) values[r][v] = multiply_add(x, weight, values[r][v]);
        else values[r][v] = shape.operation == MAX ? larger(values[r][v], x) : values[r][v] + x;
      }
    }
  }
  UNROLLED for (int r = 0; r < shape.rows; r++) {
    int64_t offset = rows[r].other + column;
    float *c = (float *)block->c + offset;
    patch row = {1, shape.vectors, shape.partial, lanes, &offset, column};
    if (block->accumulate) add_beside(block->c, row, values[r]);
    if (shape.operation != MAX && block->epilogue) finish_sums(block->epilogue, row, values[r]);
    UNROLLED for (int64_t v = 0; v < shape.vectors; v++) {
      prefetch_ahead(c, v);
      store_some(c + v * LANES, values[r][v], shape.partial, lanes);
    }
  }
}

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
    prefetch_ahead(dy, v);
    unclaimed[v] = (vector_bits)load_some(dy + v * LANES, shape.partial, lanes);
  }
  const sp_offsets *end = block->steps + block->step_count;
  for (const sp_offsets *step = block->steps; step != end; step++) {
    UNROLLED for (int64_t v = 0; v < shape.vectors; v++) {
      prefetch_ahead(x + step->a, v);
      if (shape.operation == ROUTE) prefetch_ahead(dx + step->a, v);
      best[v] = larger(best[v], load_some(x + step->a + v * LANES, shape.partial, lanes));
    }
  }
  for (const sp_offsets *step = block->steps; step != end; step++) {
    int64_t offset = step->a;
    UNROLLED for (int64_t v = 0; v < shape.vectors; v++, offset += LANES) {
      vector value = load_some(x + offset, shape.partial, lanes);
      vector_bits claimed = ((value == best[v]) | is_nan(value)) & unclaimed[v];
      unclaimed[v] ^= claimed;
      vector sum = (vector)claimed;
      if (shape.operation == ROUTE_AND_ADD) sum += load_some(dx + offset, shape.partial, lanes);
      store_some(dx + offset, sum, shape.partial, lanes);
    }
  }
}

SPECIALIZED void run_tile(const sp_block *block, tile_shape shape, const sp_offsets *rows,
                          int64_t column) {
  prefix lanes = prefix_of(shape.partial ? block->columns - column : LANES);
  if (shape.operation >= ROUTE) route_tile(block, shape, *rows, column, lanes);
  else fold_tile(block, shape, rows, column, lanes);
}

SPECIALIZED void run_strip(const sp_block *block, operation operation, const sp_offsets *rows,
                           int count) {
  const int64_t lanes = LANES;
  int64_t j = 0;
  for (; j + MOST_VECTORS * lanes <= block->columns; j += MOST_VECTORS * lanes)
    run_tile(block, (tile_shape){operation, count, MOST_VECTORS, false}, rows, j);
  if (j + 2 * lanes <= block->columns) {
    run_tile(block, (tile_shape){operation, count, 2, false}, rows, j);
    j += 2 * lanes;
  }
  if (j + lanes <= block->columns) {
    run_tile(block, (tile_shape){operation, count, 1, false}, rows, j);
    j += lanes;
  }
  if (j < block->columns) run_tile(block, (tile_shape){operation, count, 1, true}, rows, j);
}

// The block is a copy, which stores to c cannot alias. Routed rows may overlap, so they go singly.
SPECIALIZED void run_block(sp_block block, operation operation) {
  int64_t r = 0;
  for (; operation < ROUTE && r + MOST_ROWS <= block.row_count; r += MOST_ROWS)
    run_strip(&block, operation, block.rows + r, MOST_ROWS);
  for (; r < block.row_count; r++) run_strip(&block, operation, block.rows + r, 1);
}

void SP_SIMD(sp_f32_multiply_channels)(const sp_block *block) { run_block(*block, MULTIPLY); }
void SP_SIMD(sp_f32_sum)(const sp_block *block) { run_block(*block, SUM); }
void SP_SIMD(sp_f32_max)(const sp_block *block) { run_block(*block, MAX); }

void SP_SIMD(sp_f32_route_to_max)(const sp_block *block) {
  if (block->accumulate) run_block(*block, ROUTE_AND_ADD);
  else run_block(*block, ROUTE);
}
