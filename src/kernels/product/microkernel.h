// The register-blocked microkernel. The *.simd.c file that includes this first defines
// spread(element) and add_products(left, right, sums), for its kind of 4-byte element.
#pragma once

#include "base/numbers.h"
#include "kernels/product/f32.h"
#include "kernels/product/finish.h"

// A good half of the second cache, which is larger on CPUs with AVX-512.
enum { PACKED_BYTES = (LANES == 16 ? 512 : 320) << 10 };

// The sums of up to SP_TILE_ROWS rows and one panel, which live in registers.
typedef struct {
  vector sums[SP_TILE_ROWS * TILE_VECTORS]; // Row after row, with no gaps.
} tile;

// All constants where a function is inlined. In a ragged tile the last vector may be partial.
typedef struct {
  int rows, vectors;
  bool ragged;
} tile_shape;

// An address to prefetch at the next step, and how far it then moves. Each run takes some tiles.
typedef struct {
  uintptr_t at, stride;
  uintptr_t run, run_stride;
  int64_t tiles_left, tiles_per_run;
} lookahead;

SPECIALIZED void end_tile(lookahead *ahead) {
  if (--ahead->tiles_left) return;
  ahead->at = ahead->run += ahead->run_stride;
  ahead->tiles_left = ahead->tiles_per_run;
}

SPECIALIZED void add_step(tile *t, tile_shape shape, const float *const *a, int64_t a_offset,
                          const float *b, prefix last) {
  vector right[TILE_VECTORS];
  UNROLLED for (int64_t v = 0; v < shape.vectors; v++) {
    right[v] = load_some(b + v * LANES, shape.ragged && v == shape.vectors - 1, last);
  }
  UNROLLED for (int r = 0; r < shape.rows; r++) {
#ifdef __aarch64__
    __asm__ volatile(""); // GCC would load every row's element first, and run out of registers.
#endif
    vector left = spread(a[r] + a_offset);
    UNROLLED for (int v = 0; v < shape.vectors; v++) {
      vector *sums = &t->sums[r * shape.vectors + v];
      *sums = add_products(left, right[v], *sums);
    }
  }
}

// Every result leaves the registers here.
SPECIALIZED void store_tile(const sp_block *block, tile *t, patch p) {
  float *c = block->c;
  if (block->accumulate) add_beside(c, p, t->sums);
  if (block->epilogue) finish_sums(block->epilogue, p, t->sums);
  UNROLLED for (int64_t r = 0; r < p.rows; r++) {
    UNROLLED for (int64_t v = 0; v < p.vectors; v++) {
      store_some(c + p.offsets[r] + v * LANES, t->sums[r * p.vectors + v],
                 p.ragged && v == p.vectors - 1, p.last);
    }
  }
}

// Returns the first step that it has left undone.
SPECIALIZED const sp_offsets *start_in_fours(const sp_block *block, tile *t, tile_shape shape,
                                             const float *const *a, const float *b,
                                             lookahead *ahead) {
#ifdef HAS_FOURS
  const sp_offsets *end = block->steps + block->step_count / 4 * 4;
  if (shape.rows < 4 || shape.ragged || block->stride_in_fours.other != PANEL ||
      end == block->steps)
    return block->steps;
  uintptr_t advance = (uintptr_t)sp_min_i64(4 * (int64_t)ahead->stride, SP_CACHE_LINE);
  if (block->stride_in_fours.a == 1) {
    sum_fours(t->sums, shape.rows, 1, a, b, block->steps, end, &ahead->at, advance);
    return end;
  }
  if (block->stride_in_fours.a == SP_TILE_ROWS) {
    sum_fours(t->sums, shape.rows, SP_TILE_ROWS, a, b, block->steps, end, &ahead->at, advance);
    return end;
  }
#else
  (void)t, (void)shape, (void)a, (void)b, (void)ahead;
#endif
  return block->steps;
}

SPECIALIZED void multiply_tile(const sp_block *block, tile_shape shape, const sp_offsets *rows,
                               const float *b, int64_t column, int64_t last_lanes,
                               lookahead *ahead) {
  const float *c = (const float *)block->c + column;
  const sp_epilogue *epilogue = block->epilogue;
  const float *beside = !epilogue ? NULL : epilogue->addend ? epilogue->addend : epilogue->gate;
  const float *a[SP_TILE_ROWS];
  tile t;
  UNROLLED for (int r = 0; r < shape.rows; r++) {
    a[r] = opaque((const float *)block->a + rows[r].a);
    UNROLLED for (int v = 0; v < shape.vectors; v++) t.sums[r * shape.vectors + v] = splat(0);
    UNROLLED for (int64_t j = 0; j < shape.vectors * (int64_t)LANES; j += LINE) {
      __builtin_prefetch(c + rows[r].other + j, 1);
      if (beside) __builtin_prefetch(beside + column + rows[r].other + j);
    }
  }
  b = opaque(b);
  prefix last = prefix_of(last_lanes);
  const sp_offsets *end = block->steps + block->step_count;
  const sp_offsets *step = start_in_fours(block, &t, shape, a, b, ahead);
  if (ahead->stride) {
    uintptr_t next = ahead->at, stride = ahead->stride;
    for (; step != end; step++, next += stride) {
      __builtin_prefetch((const void *)next, 0, 2); // NOLINT(performance-no-int-to-ptr)
      add_step(&t, shape, a, step->a, b + step->other, last);
    }
    ahead->at = next;
    end_tile(ahead);
  } else {
    for (; step != end; step++) add_step(&t, shape, a, step->a, b + step->other, last);
  }

  int64_t offsets[SP_TILE_ROWS];
  UNROLLED for (int r = 0; r < shape.rows; r++) offsets[r] = rows[r].other + column;
  // Masked stores are slow on some CPUs.
  bool ragged = shape.ragged && last_lanes < LANES;
  store_tile(block, &t, (patch){shape.rows, shape.vectors, ragged, last, offsets, column});
}

// The last tile of a strip, with fewer columns than a panel.
SPECIALIZED void multiply_rest(const sp_block *block, const sp_offsets *rows, int row_count,
                               int64_t column, lookahead *ahead) {
  const float *b = (const float *)block->b + column / PANEL * block->panel_stride;
  int64_t left = block->columns - column, whole = (left - 1) / LANES, last = left - whole * LANES;
  if (whole == 0)
    multiply_tile(block, (tile_shape){row_count, 1, true}, rows, b, column, last, ahead);
  else if (whole == 1)
    multiply_tile(block, (tile_shape){row_count, 2, true}, rows, b, column, last, ahead);
  else if (TILE_VECTORS > 2 && whole == 2)
    multiply_tile(block, (tile_shape){row_count, 3, true}, rows, b, column, last, ahead);
  else if (TILE_VECTORS > 3)
    multiply_tile(block, (tile_shape){row_count, 4, true}, rows, b, column, last, ahead);
}

// A strip is a row of tiles. Its part of a stays in the first cache while b streams past. Returns
// the columns that it has done: those of whole panels.
SPECIALIZED int64_t multiply_panels(const sp_block *block, const sp_offsets *rows, int row_count,
                                    lookahead *ahead) {
  const float *b = block->b;
  int64_t column = 0;
  for (int64_t panel = 0; column + PANEL <= block->columns;
       column += PANEL, panel += block->panel_stride)
    multiply_tile(block, (tile_shape){row_count, TILE_VECTORS, false}, rows, b + panel, column,
                  LANES, ahead);
  return column;
}

// The rest is out of line, because GCC would take it for rare and keep its pointers on the stack.
#define DEFINE_STRIPS(height)                                                                      \
  __attribute__((noinline)) static void rest_of_##height(                                          \
      const sp_block *block, const sp_offsets *rows, int64_t column, lookahead *ahead) {           \
    multiply_rest(block, rows, height, column, ahead);                                             \
  }                                                                                                \
  static void strips_of_##height(const sp_block *block, const sp_offsets *rows, int64_t count,     \
                                 lookahead *ahead) {                                               \
    for (int64_t i = 0; i < count; i++, rows += (height)) {                                        \
      int64_t column = multiply_panels(block, rows, height, ahead);                                \
      if (column < block->columns) rest_of_##height(block, rows, column, ahead);                   \
    }                                                                                              \
  }
DEFINE_STRIPS(1)
DEFINE_STRIPS(2)
DEFINE_STRIPS(3)
DEFINE_STRIPS(4)
DEFINE_STRIPS(5)
DEFINE_STRIPS(6)

static void (*const strips_of[SP_TILE_ROWS + 1])(const sp_block *, const sp_offsets *, int64_t,
                                                 lookahead *) = {
    NULL, strips_of_1, strips_of_2, strips_of_3, strips_of_4, strips_of_5, strips_of_6};

// Spreads the fetches over all steps, so that memory is busy while every strip runs.
static lookahead plan_lookahead(const sp_block *block, int64_t strips) {
  int64_t tiles = strips * sp_ceil_div(block->columns, PANEL) / (1 + block->more_ahead);
  int64_t steps = tiles * block->step_count;
  if (!block->ahead_bytes || !steps) return (lookahead){(uintptr_t)block};
  int64_t stride = sp_min_i64(sp_ceil_div(block->ahead_bytes, steps), SP_CACHE_LINE);
  return (lookahead){(uintptr_t)block->ahead,
                     (uintptr_t)stride,
                     (uintptr_t)block->ahead,
                     (uintptr_t)block->panel_stride * sizeof(float),
                     tiles,
                     tiles};
}

// Rows are shared evenly, because a strip of one or two has too few sums to hide their latency.
static void multiply(const sp_block *block) {
  if (!block->row_count) return;
  int64_t count = sp_ceil_div(block->row_count, SP_TILE_ROWS), height = SP_TILE_ROWS;
  while (height > 1 && height * count > block->row_count) height--;
  int64_t taller = block->row_count - height * count;
  lookahead ahead = plan_lookahead(block, count);
  if (height < SP_TILE_ROWS) strips_of[height + 1](block, block->rows, taller, &ahead);
  strips_of[height](block, block->rows + taller * (height + 1), count - taller, &ahead);
}
