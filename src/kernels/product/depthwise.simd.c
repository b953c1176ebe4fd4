// A tile is a few positions of a line, by a few vectors of channels. For each row of the window it
// loads every input point under it once. Points in the padding are skipped by branches, which are
// the same for all the tile's channels, and so are predicted.
#include "kernels/product/depthwise.h"

#include "base/numbers.h"
#include "kernels/isa.h"
#include "kernels/product/finish.h"

enum { POSITIONS = 4, VECTORS = 2, WIDEST_WINDOW = 7 };

typedef enum { FORWARD, BACKWARD, FILTER_GRAD } pass;

// All constants where a function is inlined.
typedef struct {
  pass pass;
  int size, stride;
  int positions, vectors;
} tile_shape;

typedef struct {
  int64_t position, point;              // The first of each. Either may lie outside its line.
  unsigned live_positions, live_points; // Bit sets of those that do not.
  int64_t column;
  prefix lanes; // Of a tile of one vector.
  bool partial; // They are fewer than all.
} tile;

// ---- Geometry. Backwards, a tile starts where position + pad is a multiple of the stride. ----

SPECIALIZED int points_before(tile_shape s) { return (s.size - 1) / s.stride; }

SPECIALIZED int point_count(tile_shape s) {
  if (s.pass == BACKWARD) return points_before(s) + (s.positions - 1) / s.stride + 1;
  return (s.positions - 1) * s.stride + s.size;
}

// The tap that joins a position and a point of a tile, or -1.
SPECIALIZED int tap_between(tile_shape s, int position, int point) {
  int tap = s.pass == BACKWARD ? position + (points_before(s) - point) * s.stride
                               : point - position * s.stride;
  return tap >= 0 && tap < s.size ? tap : -1;
}

// Bit i says whether first + i is from 0 up to `extent`.
SPECIALIZED unsigned inside(int64_t first, int count, int64_t extent) {
  unsigned below_end = (1u << sp_clamp_i64(extent - first, 0, count)) - 1;
  return below_end & ~((1u << sp_clamp_i64(-first, 0, count)) - 1);
}

SPECIALIZED tile tile_at(const sp_depthwise_line *line, tile_shape s, int64_t position) {
  int64_t point = s.pass == BACKWARD ? (position + line->pad) / s.stride - points_before(s)
                                     : position * s.stride - line->pad;
  return (tile){position, point, inside(position, s.positions, line->width),
                inside(point, point_count(s), line->in_width)};
}

// ---- Tiles ----

// Hiding the set keeps it in one register, where the compiler would store each bit on the stack.
SPECIALIZED bool has(unsigned *set, int bit) {
  __asm__ volatile("" : "+r"(*set));
  return __builtin_expect(*set >> bit & 1, 1);
}

SPECIALIZED vector load_at(const float *from, int v, tile_shape s, tile t) {
  return load_some(from + v * (int64_t)LANES, s.vectors == 1, t.lanes);
}

// A masked store can be many times slower than a whole one.
SPECIALIZED void store_at(float *to, int v, vector value, tile_shape s, tile t) {
  store_some(to + v * (int64_t)LANES, value, s.vectors == 1 && t.partial, t.lanes);
}

// How many of a tile's vectors go through a row of the window together, as registers allow.
SPECIALIZED int abreast(tile_shape s) { return s.size <= 3 ? s.vectors : 1; }

// Adds one row of the window to the sums of the vectors from `first` on.
SPECIALIZED void convolve_row(const float *in, const float *filter, int64_t pitch, tile_shape s,
                              tile t, int first, vector *sums) {
  vector weights[WIDEST_WINDOW][VECTORS];
  UNROLLED for (int k = 0; k < s.size; k++, filter = opaque(filter + pitch)) {
    UNROLLED for (int v = 0; v < abreast(s); v++) weights[k][v] = load_at(filter, first + v, s, t);
  }
  UNROLLED for (int point = 0; point < point_count(s); point++, in = opaque(in + pitch)) {
    if (!has(&t.live_points, point)) continue;
    UNROLLED for (int v = 0; v < abreast(s); v++) {
      vector x = load_at(in, first + v, s, t);
      UNROLLED for (int p = 0; p < s.positions; p++) {
        int tap = tap_between(s, p, point), at = p * s.vectors + first + v;
        if (tap >= 0) sums[at] = multiply_add(x, weights[tap][v], sums[at]);
      }
    }
  }
}

SPECIALIZED void convolve_tile(const sp_depthwise_line *line, tile_shape s, tile t) {
  const int64_t pitch = line->pitch;
  const float *in = opaque(line->in + t.point * pitch + t.column);
  const float *filter = opaque(line->factor + t.column);
  vector sums[POSITIONS * VECTORS];
  UNROLLED for (int i = 0; i < s.positions * s.vectors; i++) sums[i] = splat(0);
  for (const sp_offsets *row = line->taps; row < line->taps + line->tap_count; row++) {
    UNROLLED for (int v = 0; v < s.vectors; v += abreast(s)) {
      convolve_row(in + row->a, filter + row->other, pitch, s, t, v, sums);
    }
  }
  int64_t offset = t.position * pitch + t.column;
  UNROLLED for (int64_t p = 0; p < s.positions; p++, offset += pitch) {
    if (!has(&t.live_positions, (int)p)) continue;
    vector *own = &sums[p * s.vectors];
    patch where = {1, s.vectors, s.vectors == 1, t.lanes, &offset, t.column};
    if (line->epilogue) finish_sums(line->epilogue, where, own);
    UNROLLED for (int v = 0; v < s.vectors; v++) store_at(line->result + offset, v, own[v], s, t);
  }
}

// Adds to one row of the filter, for the vectors from `first` on.
SPECIALIZED void correlate_row(const float *in, const vector *dy, int64_t pitch, tile_shape s,
                               tile t, int first, float *filter) {
  vector sums[WIDEST_WINDOW][VECTORS];
  UNROLLED for (int k = 0; k < s.size; k++) {
    UNROLLED for (int v = 0; v < abreast(s); v++) sums[k][v] = splat(0);
  }
  UNROLLED for (int point = 0; point < point_count(s); point++, in = opaque(in + pitch)) {
    if (!has(&t.live_points, point)) continue;
    UNROLLED for (int v = 0; v < abreast(s); v++) {
      vector x = load_at(in, first + v, s, t);
      UNROLLED for (int p = 0; p < s.positions; p++) {
        int tap = tap_between(s, p, point);
        if (tap >= 0) sums[tap][v] = multiply_add(x, dy[p * s.vectors + first + v], sums[tap][v]);
      }
    }
  }
  UNROLLED for (int k = 0; k < s.size; k++, filter = (float *)opaque(filter + pitch)) {
    UNROLLED for (int v = 0; v < abreast(s); v++) {
      store_at(filter, first + v, load_at(filter, first + v, s, t) + sums[k][v], s, t);
    }
  }
}

// Every position is live.
SPECIALIZED void correlate_tile(const sp_depthwise_line *line, tile_shape s, tile t) {
  const int64_t pitch = line->pitch;
  const float *in = opaque(line->in + t.point * pitch + t.column);
  const float *from = line->factor + t.position * pitch + t.column;
  float *filter = (float *)opaque(line->result + t.column);
  vector dy[POSITIONS * VECTORS];
  UNROLLED for (int p = 0; p < s.positions; p++, from = opaque(from + pitch)) {
    UNROLLED for (int v = 0; v < s.vectors; v++) dy[p * s.vectors + v] = load_at(from, v, s, t);
  }
  for (const sp_offsets *row = line->taps; row < line->taps + line->tap_count; row++) {
    UNROLLED for (int v = 0; v < s.vectors; v += abreast(s)) {
      correlate_row(in + row->a, dy, pitch, s, t, v, filter + row->other);
    }
  }
}

// ---- Lines ----

SPECIALIZED void prefetch_run(const float **next, int count) {
  UNROLLED for (int i = 0; i < count; i += LINE) prefetch(*next + i);
  *next += count;
}

// A tile has too many streams for the hardware to follow. So each fetches its share of what the
// next line will need, in order.
SPECIALIZED void run_tile(sp_depthwise_line *line, tile_shape s, tile t) {
  int own = s.positions * s.vectors * LANES;
  prefetch_run(&line->next_in, s.pass == BACKWARD ? own / s.stride : own * s.stride * s.stride);
  prefetch_run(&line->next_own, own);
  if (s.pass == FILTER_GRAD) correlate_tile(line, s, t);
  else convolve_tile(line, s, t);
}

SPECIALIZED void run_channels(sp_depthwise_line *line, tile_shape s, int64_t position) {
  const int step = VECTORS * LANES;
  tile t = tile_at(line, s, position);
  for (s.vectors = VECTORS; t.column + step <= line->columns; t.column += step)
    run_tile(line, s, t);
  for (s.vectors = 1; t.column < line->columns; t.column += LANES) {
    t.partial = line->columns - t.column < LANES;
    t.lanes = prefix_of(sp_min_i64(line->columns - t.column, LANES));
    run_tile(line, s, t);
  }
}

// The line is a copy, which stores cannot alias.
SPECIALIZED void run_line(sp_depthwise_line line, pass pass, int size, int stride) {
  int64_t position = pass == BACKWARD && line.pad % stride ? -1 : 0;
  int64_t end = pass == FILTER_GRAD ? line.width - (POSITIONS - 1) : line.width;
  for (; position < end; position += POSITIONS)
    run_channels(&line, (tile_shape){pass, size, stride, POSITIONS}, position);
  if (pass != FILTER_GRAD) return;
  UNROLLED for (int rest = 0; rest < POSITIONS; rest++) {
    if (rest && line.width - position == rest)
      run_channels(&line, (tile_shape){pass, size, stride, rest}, position);
  }
}

#define DEFINE_PASS(PASS, size, stride)                                                            \
  static void PASS##_##size##_##stride(const sp_depthwise_line *line) {                            \
    _Static_assert((size) <= WIDEST_WINDOW && (stride) <= 2, "a tile cannot hold this window");    \
    run_line(*line, PASS, size, stride);                                                           \
  }
#define DEFINE(size, stride)                                                                       \
  DEFINE_PASS(FORWARD, size, stride)                                                               \
  DEFINE_PASS(BACKWARD, size, stride)                                                              \
  DEFINE_PASS(FILTER_GRAD, size, stride)
#define LIST(size, stride)                                                                         \
  {size, stride, FORWARD_##size##_##stride, BACKWARD_##size##_##stride,                            \
   FILTER_GRAD_##size##_##stride},

#define WINDOWS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

WINDOWS(DEFINE)
static const sp_depthwise_window windows[] = {WINDOWS(LIST){0}};
const sp_depthwise_kernels SP_SIMD(sp_depthwise_f32) = {windows};
