// Reducing each row of a float32 tile. The order of a sum is the same for every vector width.
#include <math.h>

#include "kernels/elementwise/vector.h"
#include "kernels/loop/plan.h"

enum { WIDE = 32, WIDE_VECTORS = WIDE / SP_LANES };

typedef float quad __attribute__((vector_size(16)));
typedef int32_t quad_mask __attribute__((vector_size(16)));

SP_INLINE quad load_quad(const float *from) {
  quad x;
  memcpy(&x, from, sizeof x);
  return x;
}

SP_INLINE quad select_quad(quad_mask mask, quad yes, quad no) {
  return (quad)((mask & (quad_mask)yes) | (~mask & (quad_mask)no));
}

SP_INLINE sp_floats combine_vectors(sp_function function, sp_floats x, sp_floats y) {
  if (function == SP_FN_ADD) return x + y;
  return function == SP_FN_MAX ? sp_floats_max(x, y) : sp_floats_min(x, y);
}

SP_INLINE quad combine(sp_function function, quad x, quad y) {
  if (function == SP_FN_ADD) return x + y;
  quad_mask is_nan = x != x; // NOLINT(misc-redundant-expression)
  return select_quad((function == SP_FN_MAX ? x > y : x < y) | is_nan, x, y);
}

// Reduces a multiple of WIDE elements to four.
SP_INLINE quad fold_wide(sp_function function, int64_t count, const float *row) {
  sp_floats sums[WIDE_VECTORS];
  for (int64_t i = 0; i < WIDE_VECTORS; i++) sums[i] = sp_floats_load(row + i * SP_LANES);
  for (int64_t at = WIDE; at < count; at += WIDE)
    for (int64_t i = 0; i < WIDE_VECTORS; i++)
      sums[i] = combine_vectors(function, sp_floats_load(row + at + i * SP_LANES), sums[i]);
  for (int half = WIDE_VECTORS / 2; half; half /= 2)
    for (int i = 0; i < half; i++) sums[i] = combine_vectors(function, sums[i], sums[i + half]);
  quad quads[SP_LANES / 4];
  memcpy(quads, &sums[0], sizeof quads);
  for (int half = SP_LANES / 8; half; half /= 2)
    for (int i = 0; i < half; i++) quads[i] = combine(function, quads[i], quads[i + half]);
  return quads[0];
}

SP_INLINE void fold_short_rows(sp_function function, int64_t rows, int64_t columns, float *out,
                               const float *in) {
  for (int64_t row = 0; row < rows; row++, in += columns) {
    quad sum = {in[0]};
    for (int64_t i = 1; i < columns; i++) sum = combine(function, sum, (quad){in[i]});
    out[row] = sum[0];
  }
}

SP_INLINE void fold_rows(sp_function function, float identity, int64_t rows, int64_t columns,
                         float *out, const float *in) {
  if (columns < 4) {
    fold_short_rows(function, rows, columns, out, in);
    return;
  }
  // A row's last four elements are read together; these lanes have not been seen before.
  quad_mask fresh = (quad_mask){3, 2, 1, 0} < (int32_t)(columns % 4);
  quad neutral = {identity, identity, identity, identity};
  int64_t wide = columns - columns % WIDE;
  for (int64_t row = 0; row < rows; row++, in += columns) {
    quad sum = select_quad(fresh, load_quad(in + columns - 4), neutral);
    if (wide) sum = combine(function, sum, fold_wide(function, wide, in));
    for (int64_t at = wide; at + 4 <= columns; at += 4)
      sum = combine(function, sum, load_quad(in + at));
    sum = combine(function, sum, (quad){sum[2], sum[3], sum[0], sum[1]});
    out[row] = combine(function, sum, (quad){sum[1], sum[0], sum[3], sum[2]})[0];
  }
}

static void add_rows(int64_t rows, int64_t columns, float *out, const float *in) {
  fold_rows(SP_FN_ADD, 0, rows, columns, out, in);
}

static void max_rows(int64_t rows, int64_t columns, float *out, const float *in) {
  fold_rows(SP_FN_MAX, -INFINITY, rows, columns, out, in);
}

static void min_rows(int64_t rows, int64_t columns, float *out, const float *in) {
  fold_rows(SP_FN_MIN, INFINITY, rows, columns, out, in);
}

sp_row_folder *SP_SIMD(sp_find_row_folder)(sp_function function) {
  switch (function) {
  case SP_FN_ADD: return add_rows;
  case SP_FN_MAX: return max_rows;
  case SP_FN_MIN: return min_rows;
  default: return NULL;
  }
}
