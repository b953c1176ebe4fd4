#include "kernels/winograd/transforms.h"

#include "kernels/isa.h"
#include "kernels/product/finish.h"

enum { MOST_SIDE = 6, MOST_POINTS = MOST_SIDE * MOST_SIDE, ZEROS = 256 };
_Static_assert(SP_COLUMN_GROUP % PANEL == 0, "a group is whole panels");

// A matrix, applied to one row or column of a square.
typedef void line_transform(const vector *in, vector *out);

SPECIALIZED vector add_times(vector sum, double factor, vector x) {
  return multiply_add(splat((float)factor), x, sum);
}

SPECIALIZED vector subtract_times(vector sum, double factor, vector x) {
  return add_times(sum, -factor, x);
}

SPECIALIZED vector times(double factor, vector x) { return rounded(splat((float)factor) * x); }

// Tiles of 2 interpolate at 0, 1, -1 and infinity.

SPECIALIZED void window_to_4(const vector *d, vector *p) {
  p[0] = d[0] - d[2];
  p[1] = d[1] + d[2];
  p[2] = d[2] - d[1];
  p[3] = d[3] - d[1];
}

SPECIALIZED void filter_to_4(const vector *g, vector *p) {
  vector even = times(0.5, g[0] + g[2]);
  p[0] = g[0];
  p[1] = add_times(even, 0.5, g[1]);
  p[2] = subtract_times(even, 0.5, g[1]);
  p[3] = g[2];
}

SPECIALIZED void tile_to_4(const vector *y, vector *p) {
  p[0] = y[0];
  p[1] = y[0] + y[1];
  p[2] = y[0] - y[1];
  p[3] = y[1];
}

SPECIALIZED void tile_from_4(const vector *p, vector *y) {
  y[0] = p[0] + (p[1] + p[2]);
  y[1] = p[3] + (p[1] - p[2]);
}

SPECIALIZED void filter_from_4(const vector *p, vector *g) {
  g[0] = add_times(p[0], 0.5, p[1] + p[2]);
  g[1] = times(0.5, p[1] - p[2]);
  g[2] = add_times(p[3], 0.5, p[1] + p[2]);
}

// Tiles of 4 interpolate at 0, S, -S, T, -T and infinity. These points give less than half the
// error of the usual 1 and 2, and their powers are exact in float32.
static const double S = 0.625, T = 1.625;
// Lagrange's denominators, inverted.
#define WEIGHT_0 (1 / (S * S * T * T))
#define WEIGHT_S (1 / (2 * S * S * (S * S - T * T)))
#define WEIGHT_T (1 / (2 * T * T * (T * T - S * S)))

// An even and an odd part, evaluated at a point and at its opposite.
SPECIALIZED void mirror(vector even, double point, vector odd, vector *pair) {
  pair[0] = add_times(even, point, odd);
  pair[1] = subtract_times(even, point, odd);
}

SPECIALIZED void window_to_6(const vector *d, vector *p) {
  vector even_s = subtract_times(d[4], T * T, d[2]), odd_s = subtract_times(d[3], T * T, d[1]);
  vector even_t = subtract_times(d[4], S * S, d[2]), odd_t = subtract_times(d[3], S * S, d[1]);
  p[0] = subtract_times(even_s, S * S, subtract_times(d[2], T * T, d[0]));
  mirror(even_s, S, odd_s, p + 1);
  mirror(even_t, T, odd_t, p + 3);
  p[5] = subtract_times(subtract_times(d[5], T * T, d[3]), S * S, odd_s);
}

SPECIALIZED void filter_to_6(const vector *g, vector *p) {
  p[0] = times(WEIGHT_0, g[0]);
  mirror(times(WEIGHT_S, add_times(g[0], S * S, g[2])), WEIGHT_S * S, g[1], p + 1);
  mirror(times(WEIGHT_T, add_times(g[0], T * T, g[2])), WEIGHT_T * T, g[1], p + 3);
  p[5] = g[2];
}

SPECIALIZED void tile_to_6(const vector *y, vector *p) {
  p[0] = y[0];
  mirror(add_times(y[0], S * S, y[2]), S, add_times(y[1], S * S, y[3]), p + 1);
  mirror(add_times(y[0], T * T, y[2]), T, add_times(y[1], T * T, y[3]), p + 3);
  p[5] = y[3];
}

SPECIALIZED void tile_from_6(const vector *p, vector *y) {
  vector even_s = p[1] + p[2], odd_s = p[1] - p[2], even_t = p[3] + p[4], odd_t = p[3] - p[4];
  y[0] = p[0] + even_s + even_t;
  y[1] = add_times(times(T, odd_t), S, odd_s);
  y[2] = add_times(times(T * T, even_t), S * S, even_s);
  y[3] = add_times(add_times(p[5], T * T * T, odd_t), S * S * S, odd_s);
}

SPECIALIZED void filter_from_6(const vector *p, vector *g) {
  vector even_s = times(WEIGHT_S, p[1] + p[2]), even_t = times(WEIGHT_T, p[3] + p[4]);
  g[0] = add_times(even_s + even_t, WEIGHT_0, p[0]);
  g[1] = add_times(times(WEIGHT_T * T, p[3] - p[4]), WEIGHT_S * S, p[1] - p[2]);
  g[2] = add_times(add_times(p[5], T * T, even_t), S * S, even_s);
}

// All constants where a function is inlined.
typedef struct {
  line_transform *line;
  int64_t cells, points; // Along a side.
} basis;

// Which of a vector's lanes are channels.
typedef struct {
  bool partial;
  prefix some;
} lanes;

SPECIALIZED void expand_vector(basis b, const float *const *cells, int64_t channel, lanes live,
                               sp_points points) {
  vector half[MOST_SIDE][MOST_SIDE], in[MOST_SIDE], out[MOST_SIDE];
  UNROLLED for (int64_t j = 0; j < b.cells; j++) {
    UNROLLED for (int64_t i = 0; i < b.cells; i++) {
      in[i] = load_some(cells[i * b.cells + j] + channel, live.partial, live.some);
    }
    b.line(in, out);
    UNROLLED for (int64_t i = 0; i < b.points; i++) half[i][j] = out[i];
  }
  float *to = points.data + channel;
  UNROLLED for (int64_t i = 0; i < b.points; i++) {
    b.line(half[i], out);
    UNROLLED for (int64_t j = 0; j < b.points; j++) {
      store(to, out[j]);
      to = (float *)opaque(to) + (i + j < 2 * b.points - 2 ? points.stride : 0);
    }
  }
}

// Missing cells point at zeros, so that squares at an edge need no code of their own.
SPECIALIZED void locate_cells(basis b, const float *tensor, const sp_square *square,
                              int64_t channel, const float **cells) {
  static _Alignas(SP_CACHE_LINE) const float zeros[ZEROS];
  UNROLLED for (int64_t i = 0; i < b.cells; i++) {
    UNROLLED for (int64_t j = 0; j < b.cells; j++) cells[i * b.cells + j] = zeros;
  }
  sp_square s = *square;
  for (int64_t i = s.rows.first; i < s.rows.first + s.rows.count; i++)
    for (int64_t j = s.columns.first; j < s.columns.first + s.columns.count; j++)
      cells[i * b.cells + j] = tensor + (s.origin + i * s.row_pitch + j * s.column_pitch + channel);
}

SPECIALIZED void expand(basis b, const float *tensor, const sp_square *square, sp_range channels,
                        sp_points points) {
  for (int64_t done = 0; done < channels.count; done += ZEROS) {
    const float *cells[MOST_POINTS];
    locate_cells(b, tensor, square, channels.first + done, cells);
    sp_points part = {points.data + done, points.stride};
    int64_t count = sp_min_i64(ZEROS, channels.count - done), c = 0;
    for (; c + LANES <= count; c += LANES) expand_vector(b, cells, c, (lanes){false}, part);
    if (c < count) expand_vector(b, cells, c, (lanes){true, prefix_of(count - c)}, part);
  }
}

typedef struct {
  const sp_epilogue *epilogue;
  float *tensor;
  int64_t rows, row_pitch;
  // Of the first row's cells. A missing one repeats the last that exists, and is stored before it.
  int64_t offsets[MOST_SIDE];
} target;

SPECIALIZED void contract_vector(basis b, sp_points points, const target *t, int64_t channel,
                                 lanes live) {
  vector half[MOST_SIDE][MOST_SIDE], in[MOST_SIDE], out[MOST_SIDE];
  const float *from = points.data;
  UNROLLED for (int64_t i = 0; i < b.points; i++) {
    UNROLLED for (int64_t j = 0; j < b.points; j++) in[j] =
        load(from + j * b.points * points.stride);
    from = opaque(from) + points.stride;
    b.line(in, out);
    UNROLLED for (int64_t j = 0; j < b.cells; j++) half[j][i] = out[j];
  }
  for (int64_t i = 0; i < t->rows; i++) {
    b.line(half[i], out);
    int64_t offsets[MOST_SIDE];
    UNROLLED for (int64_t j = 0; j < b.cells; j++) {
      offsets[j] = t->offsets[j] + i * t->row_pitch + channel;
    }
    patch row = {(int)b.cells, 1, live.partial, live.some, offsets, channel};
    if (t->epilogue) finish_sums(t->epilogue, row, out);
    UNROLLED for (int64_t j = b.cells - 1; j >= 0; j--) {
      store_some(t->tensor + offsets[j], out[j], live.partial, live.some);
    }
  }
}

SPECIALIZED void contract(basis b, sp_points points, const sp_epilogue *epilogue, float *tensor,
                          const sp_square *square, sp_range channels) {
  target t = {epilogue, tensor, square->rows.count, square->row_pitch};
  UNROLLED for (int64_t j = 0; j < b.cells; j++) {
    t.offsets[j] = square->origin + sp_min_i64(j, square->columns.count - 1) * square->column_pitch;
  }
  int64_t c = channels.first, end = c + channels.count;
  for (; c + LANES <= end; c += LANES, points.data += LANES)
    contract_vector(b, points, &t, c, (lanes){false});
  if (c < end) contract_vector(b, points, &t, c, (lanes){true, prefix_of(end - c)});
}

#define DEFINE_TO_POINTS(line, cells, side)                                                        \
  static void line##_squared(const float *tensor, const sp_square *square, sp_range channels,      \
                             sp_points points) {                                                   \
    expand((basis){line, cells, side}, tensor, square, channels, points);                          \
  }
#define DEFINE_FROM_POINTS(line, cells, side)                                                      \
  static void line##_squared(sp_points points, const sp_epilogue *epilogue, float *tensor,         \
                             const sp_square *square, sp_range channels) {                         \
    contract((basis){line, cells, side}, points, epilogue, tensor, square, channels);              \
  }
#define DEFINE_TRANSFORMS(tile, side)                                                              \
  DEFINE_TO_POINTS(window_to_##side, side, side)                                                   \
  DEFINE_TO_POINTS(filter_to_##side, SP_FILTER_SIDE, side)                                         \
  DEFINE_TO_POINTS(tile_to_##side, tile, side)                                                     \
  DEFINE_FROM_POINTS(tile_from_##side, tile, side)                                                 \
  DEFINE_FROM_POINTS(filter_from_##side, SP_FILTER_SIDE, side)                                     \
  const sp_transforms SP_SIMD(sp_transforms_for_##tile) = {                                        \
      window_to_##side##_squared, filter_to_##side##_squared, tile_to_##side##_squared,            \
      tile_from_##side##_squared, filter_from_##side##_squared};
DEFINE_TRANSFORMS(2, 4)
DEFINE_TRANSFORMS(4, 6)
