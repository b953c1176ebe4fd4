// Dot products, for results too narrow to fill the microkernel's vectors.
#include "kernels/product/f32.h"

enum { MOST_ROWS = 4, MOST_COLUMNS = 3 };

typedef struct {
  const float *a[MOST_ROWS], *b[MOST_COLUMNS];
  vector sums[MOST_ROWS][MOST_COLUMNS];
} tile;

// Constants where a function is inlined.
typedef struct {
  int rows, columns;
} tile_shape;

SPECIALIZED float sum_of_lanes(vector v) {
  quad parts[LANES / 4];
  memcpy(parts, &v, sizeof v);
  UNROLLED for (int i = 1; i < LANES / 4; i++) parts[0] += parts[i];
  return (parts[0][0] + parts[0][2]) + (parts[0][1] + parts[0][3]);
}

SPECIALIZED void add_vectors(tile *t, tile_shape shape, sp_offsets at, bool partial, prefix lanes) {
  vector right[MOST_COLUMNS];
  UNROLLED for (int j = 0; j < shape.columns; j++) {
    right[j] = load_some(t->b[j] + at.other, partial, lanes);
  }
  UNROLLED for (int r = 0; r < shape.rows; r++) {
    vector left = load_some(t->a[r] + at.a, partial, lanes);
    UNROLLED for (int j = 0; j < shape.columns; j++) {
      t->sums[r][j] = multiply_add(left, right[j], t->sums[r][j]);
    }
  }
}

SPECIALIZED void dot_tile(const sp_block *block, tile_shape shape, const sp_offsets *rows,
                          int64_t column) {
  tile t;
  UNROLLED for (int j = 0; j < shape.columns; j++) {
    t.b[j] = opaque((const float *)block->b + (column + j) * block->panel_stride);
  }
  UNROLLED for (int r = 0; r < shape.rows; r++) {
    t.a[r] = opaque((const float *)block->a + rows[r].a);
    UNROLLED for (int j = 0; j < shape.columns; j++) t.sums[r][j] = splat(0);
  }
  int64_t rest = block->run % LANES, whole = block->run - rest;
  const sp_offsets *end = block->steps + block->step_count;
  for (const sp_offsets *step = block->steps; step != end; step++) {
    sp_offsets at = *step;
    for (int64_t stop = at.a + whole; at.a < stop; at.a += LANES, at.other += LANES)
      add_vectors(&t, shape, at, false, prefix_of(LANES));
    if (rest) add_vectors(&t, shape, at, true, prefix_of(rest));
  }
  UNROLLED for (int r = 0; r < shape.rows; r++) {
    float *c = (float *)block->c + rows[r].other + column;
    UNROLLED for (int j = 0; j < shape.columns; j++) {
      float sum = sum_of_lanes(t.sums[r][j]);
      c[j] = block->accumulate ? c[j] + sum : sum;
    }
  }
}

SPECIALIZED void dot_strip(const sp_block *block, const sp_offsets *rows, int row_count) {
  int64_t j = 0;
  for (; j + MOST_COLUMNS <= block->columns; j += MOST_COLUMNS)
    dot_tile(block, (tile_shape){row_count, MOST_COLUMNS}, rows, j);
  if (block->columns - j == 2) dot_tile(block, (tile_shape){row_count, 2}, rows, j);
  if (block->columns - j == 1) dot_tile(block, (tile_shape){row_count, 1}, rows, j);
}

void SP_SIMD(sp_f32_dot)(const sp_block *block) {
  const sp_offsets *rows = block->rows;
  int64_t left = block->row_count;
  for (; left >= MOST_ROWS; left -= MOST_ROWS, rows += MOST_ROWS) dot_strip(block, rows, MOST_ROWS);
  if (left == 3) dot_strip(block, rows, 3);
  if (left == 2) dot_strip(block, rows, 2);
  if (left == 1) dot_strip(block, rows, 1);
}
