// Copying part of an operand into the order in which the microkernel reads it.
#include "base/numbers.h"
#include "kernels/product/f32.h"

enum { ROWS_AHEAD = 16 };

#ifdef __clang__
#define SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
typedef int32_t quad_order __attribute__((vector_size(sizeof(quad))));
#define SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (quad_order){__VA_ARGS__})
#endif

SPECIALIZED void copy_floats(float *to, const float *from, int64_t count) {
  int64_t j = 0;
  for (; j + LANES <= count; j += LANES) store(to + j, load(from + j));
  if (j == count) return;
  prefix rest = prefix_of(count - j);
  store_prefix(to + j, load_prefix(from + j, rest), rest);
}

// Packs `count` rows from `first` on. Each is too short a stream for the CPU to find the next by
// itself, so each of its lines is asked for ROWS_AHEAD rows early.
SPECIALIZED void pack_some_rows(sp_packing p, int64_t width, int64_t first, int64_t count) {
  int64_t whole = p.columns / width * width;
  int64_t ahead = sp_min_i64(ROWS_AHEAD, p.depth - first - count) * p.depth_stride;
  const float *rows = (const float *)p.from + first * p.depth_stride;
  float *panel = (float *)p.to + first * width;
  for (int64_t j = 0; j < whole; j += width, panel += p.panel_stride) {
    if (j % LINE < width) {
      UNROLLED for (int64_t k = 0; k < count; k++) {
        UNROLLED for (int64_t i = 0; i < width; i += LINE) {
          prefetch(rows + ahead + k * p.depth_stride + j + i);
        }
      }
    }
    UNROLLED for (int64_t k = 0; k < count; k++) {
      const float *from = rows + k * p.depth_stride + j;
      float *to = panel + k * width;
      if (width % LANES) memcpy(to, from, (size_t)width * sizeof(float));
      else UNROLLED for (int64_t i = 0; i < width; i += LANES) store(to + i, load(from + i));
    }
  }
  for (int64_t k = 0; whole < p.columns && k < count; k++)
    copy_floats(panel + k * width, rows + k * p.depth_stride + whole, p.columns - whole);
}

// For adjacent columns. The rows that are taken at once fill whole lines of a panel.
SPECIALIZED void pack_rows(sp_packing p, int64_t width, int64_t at_once) {
  int64_t first = 0;
  for (; first + at_once <= p.depth; first += at_once) pack_some_rows(p, width, first, at_once);
  for (; first < p.depth; first++) pack_some_rows(p, width, first, 1);
}

SPECIALIZED void transpose_quads(float *to, const float *from, int64_t stride) {
  quad in[4];
  UNROLLED for (int i = 0; i < 4; i++) memcpy(&in[i], from + i * stride, sizeof(quad));
  quad low01 = SHUFFLE(in[0], in[1], 0, 4, 1, 5), high01 = SHUFFLE(in[0], in[1], 2, 6, 3, 7);
  quad low23 = SHUFFLE(in[2], in[3], 0, 4, 1, 5), high23 = SHUFFLE(in[2], in[3], 2, 6, 3, 7);
  quad out[4] = {SHUFFLE(low01, low23, 0, 1, 4, 5), SHUFFLE(low01, low23, 2, 3, 6, 7),
                 SHUFFLE(high01, high23, 0, 1, 4, 5), SHUFFLE(high01, high23, 2, 3, 6, 7)};
  UNROLLED for (int64_t i = 0; i < 4; i++) memcpy(to + i * PANEL, &out[i], sizeof(quad));
}

// Four columns at a time, if each is contiguous.
static void pack_columns(sp_packing p) {
  bool transposes = p.depth_stride == 1 && p.width == PANEL;
  int64_t quad_columns = transposes ? p.columns / 4 * 4 : 0, quad_depth = p.depth / 4 * 4;
  for (int64_t j = 0; j < quad_columns; j += 4) {
    const float *from = (const float *)p.from + j * p.column_stride;
    const float *ahead = j + 8 <= p.columns ? from + 4 * p.column_stride : from;
    float *to = (float *)p.to + j / PANEL * p.panel_stride + j % PANEL;
    for (int64_t k = 0; k < quad_depth; k += 4) {
      __builtin_prefetch(ahead + k / 4 % 4 * p.column_stride + k);
      transpose_quads(to + k * PANEL, from + k, p.column_stride);
    }
  }
  for (int64_t j = quad_depth == p.depth ? quad_columns : 0; j < p.columns; j++) {
    const float *from = (const float *)p.from + j * p.column_stride;
    float *to = (float *)p.to + j / p.width * p.panel_stride + j % p.width;
    for (int64_t k = j < quad_columns ? quad_depth : 0; k < p.depth; k++)
      to[k * p.width] = from[k * p.depth_stride];
  }
}

void SP_SIMD(sp_f32_pack)(const sp_packing *packing) {
  if (packing->column_stride != 1) pack_columns(*packing);
  else if (packing->width == PANEL) pack_rows(*packing, PANEL, 4);
  else pack_rows(*packing, SP_TILE_ROWS, 8);
}
