#include "kernels/sparse/kernels.h"

#ifdef __AVX2__

#include "base/numbers.h"
#include "kernels/product/finish.h"

// Moving elements about uses vectors of eight with any instruction set.
enum { EIGHT = 8, FETCH_DISTANCE = 64, ROWS_AHEAD = 4 };

// The address may lie outside the array.
SPECIALIZED void fetch(const float *array, int64_t index) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch((const void *)((uintptr_t)array + (uintptr_t)index * sizeof(float)));
}

// ---- Transposing ----

SPECIALIZED void transpose_square(const float *from, int64_t from_stride, float *to,
                                  int64_t to_stride) {
  UNROLLED for (int64_t half = 0; half < EIGHT; half += 4) {
    __m256 in[4];
    UNROLLED for (int64_t i = 0; i < 4; i++) {
      in[i] =
          _mm256_loadu2_m128(from + (i + 4) * from_stride + half, from + i * from_stride + half);
    }
    __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]), high01 = _mm256_unpackhi_ps(in[0], in[1]);
    __m256 low23 = _mm256_unpacklo_ps(in[2], in[3]), high23 = _mm256_unpackhi_ps(in[2], in[3]);
    _mm256_storeu_ps(to + half * to_stride, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(to + (half + 1) * to_stride, _mm256_shuffle_ps(low01, low23, 0xee));
    _mm256_storeu_ps(to + (half + 2) * to_stride, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(to + (half + 3) * to_stride, _mm256_shuffle_ps(high01, high23, 0xee));
  }
}

static void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns,
                      float *to, int64_t to_stride) {
  if (rows < EIGHT || columns < EIGHT) {
    for (int64_t i = 0; i < rows; i++)
      for (int64_t j = 0; j < columns; j++) to[j * to_stride + i] = from[i * from_stride + j];
    return;
  }
  // The last square of each axis overlaps the one before it.
  for (int64_t i = 0; i < rows; i += EIGHT) {
    for (int64_t j = 0; j < columns; j += EIGHT) {
      int64_t row = sp_min_i64(i, rows - EIGHT), column = sp_min_i64(j, columns - EIGHT);
      transpose_square(from + row * from_stride + column, from_stride,
                       to + column * to_stride + row, to_stride);
    }
  }
}

// ---- Cells ----

// For each mask of eight bits: the positions of its ones, a byte each, lowest first.
#define BIT(mask, i) ((mask) >> (i)&1)
#define PUSH_IF(mask, i, rest) ((rest) << 8 * BIT(mask, i) | (uint64_t)(BIT(mask, i) * (i)))
#define ONES(m)                                                                                    \
  PUSH_IF(                                                                                         \
      m, 0,                                                                                        \
      PUSH_IF(                                                                                     \
          m, 1,                                                                                    \
          PUSH_IF(                                                                                 \
              m, 2,                                                                                \
              PUSH_IF(m, 3,                                                                        \
                      PUSH_IF(m, 4, PUSH_IF(m, 5, PUSH_IF(m, 6, PUSH_IF(m, 7, (uint64_t)0))))))))
#define ONES_4(m) ONES(m), ONES((m) + 1), ONES((m) + 2), ONES((m) + 3)
#define ONES_16(m) ONES_4(m), ONES_4((m) + 4), ONES_4((m) + 8), ONES_4((m) + 12)
#define ONES_64(m) ONES_16(m), ONES_16((m) + 16), ONES_16((m) + 32), ONES_16((m) + 48)
static const uint64_t positions_of_ones[256] = {ONES_64(0), ONES_64(64), ONES_64(128),
                                                ONES_64(192)};

// Returns the new count.
SPECIALIZED int64_t append_nonzero(__m256 x, int64_t first_index, sp_cell *to, int64_t count) {
  unsigned mask = (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(x, _mm256_setzero_ps(), _CMP_NEQ_UQ));
  const uint64_t *positions = &positions_of_ones[mask];
  __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)positions));
  _mm256_storeu_ps(to->values + count, _mm256_permutevar8x32_ps(x, order));
  uint64_t indices = *positions + (uint64_t)first_index * 0x0101010101010101;
  memcpy(to->indices + count, &indices, sizeof indices);
  return count + __builtin_popcount(mask);
}

static void compress(const sp_strided *from, int64_t rows, int64_t depth, sp_cell *to) {
  float turned[SP_CELL_ROWS * SP_MOST_CELL_DEPTH];
  const float *row = from->data;
  int64_t stride = from->row_stride, count = 0, whole = depth / EIGHT * EIGHT;
  bool turns = from->column_stride != 1;
  if (turns) {
    // Cells are taken in the order of memory, so the next is beside this one.
    for (int64_t k = 0; k < depth; k++)
      for (int64_t i = 0; i < SP_CELL_ROWS; i += LINE)
        fetch(row, k * from->column_stride + SP_CELL_ROWS + i);
    transpose(row, from->column_stride, depth, rows, turned, SP_MOST_CELL_DEPTH);
    row = turned;
    stride = SP_MOST_CELL_DEPTH;
  }
  __m256i rest = _mm256_cmpgt_epi32(_mm256_set1_epi32((int)(depth - whole)),
                                    _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  for (int64_t i = 0; i < rows; i++) {
    const float *x = row + i * stride;
    int64_t before = count;
    for (int64_t k = 0; !turns && k < depth; k += LINE) fetch(x, k + FETCH_DISTANCE);
    for (int64_t k = 0; k < whole; k += EIGHT)
      count = append_nonzero(_mm256_loadu_ps(x + k), k, to, count);
    if (whole < depth)
      count = append_nonzero(_mm256_maskload_ps(x + whole, rest), whole, to, count);
    to->counts[i] = (uint8_t)(count - before);
  }
}

// ---- Panels ----

// The sign bit is set in the lanes that hold an infinity or a NaN.
SPECIALIZED vector_bits not_finite(vector x) {
  typedef uint32_t words __attribute__((vector_size(sizeof(vector))));
  return (vector_bits)(((words)x & 0x7f800000) + 0x00800000);
}

static bool fill_panel(const sp_strided *from, int64_t depth, int64_t first_column, int64_t columns,
                       int64_t width, float *to) {
  vector_bits spoilt = {0};
  if (columns < width) memset(to, 0, (size_t)(depth * width) * sizeof(float));
  if (from->column_stride != 1) {
    transpose(from->data + first_column * from->column_stride, from->column_stride, columns, depth,
              to, width);
    for (int64_t i = 0; i < depth * width; i += LANES) spoilt |= not_finite(load(to + i));
  } else {
    int64_t offsets[SP_MOST_PANEL_VECTORS], whole = columns / LANES, rest = columns % LANES;
    for (int64_t v = 0; v * LANES < columns; v++) {
      int64_t j = first_column + v * LANES;
      offsets[v] = from->group ? j / from->group * from->group_stride + j % from->group : j;
    }
    for (int64_t k = 0; k < depth; k++) {
      const float *row = from->data + k * from->row_stride;
      for (int64_t v = 0; v < whole + (rest > 0); v++) {
        vector x =
            v < whole ? load(row + offsets[v]) : load_prefix(row + offsets[v], prefix_of(rest));
        spoilt |= not_finite(x);
        store(to + k * width + v * LANES, x);
      }
    }
  }
  int32_t any = 0;
  for (int i = 0; i < LANES; i++) any |= spoilt[i];
  return any >= 0;
}

// ---- Multiplying ----

SPECIALIZED void fetch_some(sp_fetcher *f) {
  for (int64_t i = 0; i < f->lines_per_row && f->runs; i++) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch((const void *)(f->run + (uintptr_t)f->position), 0, 2);
    f->position += SP_CACHE_LINE;
    if (f->position < f->run_bytes) continue;
    f->position = 0;
    f->run += (uintptr_t)f->stride;
    if (!--f->runs && f->then) *f = *f->then;
  }
}

#define EACH_VECTOR UNROLLED for (int64_t v = 0; v < vectors; v++)

SPECIALIZED void store_row(const sp_cell_product *p, int64_t row, int vectors, vector *sums) {
  const sp_epilogue *epilogue = p->epilogue;
  const float *beside = !epilogue ? NULL : epilogue->addend ? epilogue->addend : epilogue->gate;
  int64_t offset = row * p->c_stride;
  for (int64_t j = 0; j < vectors * (int64_t)LANES; j += LINE) {
    fetch(p->c, offset + ROWS_AHEAD * p->c_stride + j);
    if (beside) fetch(beside, offset + ROWS_AHEAD * p->c_stride + j);
  }
  patch whole = {.rows = 1, .vectors = vectors, .offsets = &offset};
  if (p->accumulate) add_beside(p->c, whole, sums);
  if (epilogue) finish_sums(epilogue, whole, sums);
  EACH_VECTOR store(p->c + offset + v * LANES, sums[v]);
}

SPECIALIZED void multiply_rows(const sp_cell_product *given, int vectors) {
  const sp_cell_product p = *given; // A copy, which stores cannot alias.
  const int64_t width = vectors * (int64_t)LANES;
  sp_fetcher ahead = *p.ahead;
  int64_t at = 0;
  for (int64_t row = 0; row < p.rows; row++) {
    float *partial = p.partial + row * width;
    vector sums[SP_MOST_PANEL_VECTORS];
    if (p.starts) EACH_VECTOR sums[v] = splat(0);
    else EACH_VECTOR sums[v] = load(partial + v * LANES);
    fetch_some(&ahead);
    for (int64_t end = at + p.cell->counts[row]; at != end; at++) {
      vector left = splat(p.cell->values[at]);
      const float *right = opaque(p.panel + p.cell->indices[at] * width);
      EACH_VECTOR sums[v] = multiply_add(left, load(right + v * LANES), sums[v]);
    }
    if (p.c) store_row(&p, row, vectors, sums);
    else EACH_VECTOR store(partial + v * LANES, sums[v]);
  }
  *given->ahead = ahead;
}

static void multiply(const sp_cell_product *product) {
  _Static_assert(SP_MOST_PANEL_VECTORS == SP_LEAST_PANEL_VECTORS + 2, "each width has a case");
  switch (product->vectors) {
  case SP_LEAST_PANEL_VECTORS: multiply_rows(product, SP_LEAST_PANEL_VECTORS); break;
  case SP_MOST_PANEL_VECTORS: multiply_rows(product, SP_MOST_PANEL_VECTORS); break;
  default: multiply_rows(product, SP_LEAST_PANEL_VECTORS + 1);
  }
}

const sp_sparse_kernels SP_SIMD(sp_f32_sparse_kernels) = {LANES, compress, fill_panel, multiply,
                                                          transpose};

#else

const sp_sparse_kernels SP_SIMD(sp_f32_sparse_kernels) = {0};

#endif
