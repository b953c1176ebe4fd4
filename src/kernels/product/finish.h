// An epilogue on vectors that are still in registers. Only *.simd.c files include this.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/product/vector.h"

// Keeps the compiler from fusing a product with the sum that follows it.
SPECIALIZED vector rounded(vector x) {
#if defined(SP_EMULATES_AVX512)
  __asm__("" : "+m"(x));
#elif defined(__x86_64__)
  __asm__("" : "+v"(x));
#else
  __asm__("" : "+w"(x));
#endif
  return x;
}

SPECIALIZED vector choose(vector_bits mask, vector yes, vector no) {
  return (vector)((mask & (vector_bits)yes) | (~mask & (vector_bits)no));
}

// Vectors that are finished together, so that each stage is tested for only once. All but
// `offsets`, `column` and `last` are constants where the function is inlined.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it never reaches memory.
typedef struct {
  int rows, vectors; // Vector v of row r is sums[r * vectors + v].
  bool ragged;       // The last vector of each row has only the `last` lanes.
  prefix last;
  const int64_t *offsets; // Of each row's first element, in the result.
  int64_t column;         // Of that element.
} patch;

#define EACH_SUM(p, update)                                                                        \
  UNROLLED for (int64_t r = 0; r < (p).rows; r++) {                                                \
    UNROLLED for (int64_t v = 0; v < (p).vectors; v++) {                                           \
      vector x = sums[r * (p).vectors + v];                                                        \
      sums[r * (p).vectors + v] = (update);                                                        \
    }                                                                                              \
  }

SPECIALIZED vector load_beside(const float *row, patch p, int64_t v) {
  return load_some(row + v * LANES, p.ragged && v == p.vectors - 1, p.last);
}

// `array` is laid out like the result.
SPECIALIZED void add_beside(const float *array, patch p,
                            vector *sums){EACH_SUM(p, x + load_beside(array + p.offsets[r], p, v))}

SPECIALIZED void finish_sums(const sp_epilogue *e, patch p, vector *sums) {
  if (e->scale && e->one_scale) EACH_SUM(p, rounded(x * splat(*e->scale)))
  if (e->scale && !e->one_scale) EACH_SUM(p, rounded(x * load_beside(e->scale + p.column, p, v)))
  if (e->bias) EACH_SUM(p, x + load_beside(e->bias + p.column, p, v))
  if (e->addend) add_beside(e->addend, p, sums);
  if (e->has_floor) EACH_SUM(p, choose(x <= splat(e->floor), splat(e->floor), x))
  if (e->has_ceiling) EACH_SUM(p, choose(x >= splat(e->ceiling), splat(e->ceiling), x))
  if (e->gate) EACH_SUM(p, choose(load_beside(e->gate + p.offsets[r], p, v) > 0, x, splat(0)))
}
#undef EACH_SUM
