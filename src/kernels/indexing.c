#include "kernels/indexing.h"

#include <string.h>

#include "kernels/elementwise.h"
#include "kernels/ranges.h"

#define INLINE static inline __attribute__((always_inline))

// Points become row numbers this many at a time.
enum { BATCH = 256, OUT_OF_RANGE = -1 };

INLINE int64_t read_index(sp_dtype dtype, const void *indices, int64_t i) {
  switch (dtype) {
  case SP_I8: return ((const int8_t *)indices)[i];
  case SP_I16: return ((const int16_t *)indices)[i];
  case SP_I32: return ((const int32_t *)indices)[i];
  case SP_U8: return ((const uint8_t *)indices)[i];
  case SP_U16: return ((const uint16_t *)indices)[i];
  case SP_U32: return ((const uint32_t *)indices)[i];
  default: {
    int64_t index = ((const int64_t *)indices)[i];
    return dtype == SP_U64 && index < 0 ? INT64_MAX : index;
  }
  }
}

int64_t sp_read_index(sp_dtype dtype, const void *indices, int64_t i) {
  return read_index(dtype, indices, i);
}

INLINE void find_rows_as(sp_dtype dtype, const sp_points *points, int64_t first, int64_t count,
                         bool clamp, int64_t *restrict rows) {
  memset(rows, 0, (size_t)count * sizeof *rows);
  for (int axis = 0; axis < points->depth; axis++) {
    int64_t size = points->dims[axis];
    for (int64_t i = 0; i < count; i++) {
      int64_t index = read_index(dtype, points->indices, (first + i) * points->depth + axis);
      if (clamp) rows[i] = rows[i] * size + sp_clamp_i64(index, 0, size - 1);
      else if (rows[i] == OUT_OF_RANGE || index < 0 || index >= size) rows[i] = OUT_OF_RANGE;
      else rows[i] = rows[i] * size + index;
    }
  }
}

INLINE void find_rows(const sp_points *points, int64_t first, int64_t count, bool clamp,
                      int64_t *rows) {
  if (points->dtype == SP_I32) find_rows_as(SP_I32, points, first, count, clamp, rows);
  else if (points->dtype == SP_I64) find_rows_as(SP_I64, points, first, count, clamp, rows);
  else find_rows_as(points->dtype, points, first, count, clamp, rows);
}

static int64_t row_count(const sp_points *points) {
  int64_t count = 1;
  for (int axis = 0; axis < points->depth; axis++) count *= points->dims[axis];
  return count;
}

// ---- Gather ----

INLINE void pick_rows_of(int64_t bytes, char *to, const char *from, const int64_t *rows,
                         int64_t count) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * bytes, from + rows[i] * bytes, (size_t)bytes);
}

static void pick_rows(int64_t bytes, char *to, const char *from, const int64_t *rows,
                      int64_t count) {
  switch (bytes) {
  case 1: pick_rows_of(1, to, from, rows, count); break;
  case 2: pick_rows_of(2, to, from, rows, count); break;
  case 4: pick_rows_of(4, to, from, rows, count); break;
  case 8: pick_rows_of(8, to, from, rows, count); break;
  case 16: pick_rows_of(16, to, from, rows, count); break;
  default: pick_rows_of(bytes, to, from, rows, count);
  }
}

static void gather_range(const void *context, int64_t first, int64_t end) {
  const sp_gathering *g = context;
  int64_t table_bytes = row_count(&g->points) * g->row_bytes;
  int64_t table = first / g->points.count, point = first % g->points.count;
  // A short list of points serves every outer index of its batch, so it is looked up once.
  int64_t rows[BATCH], found_first = -1, found_count = 0;
  while (first < end) {
    int64_t count = sp_min_i64(sp_min_i64(end - first, g->points.count - point), BATCH);
    int64_t wanted = table / g->outer * g->points.count + point;
    if (wanted != found_first || count > found_count) {
      find_rows(&g->points, wanted, count, true, rows);
      found_first = wanted;
      found_count = count;
    }
    pick_rows(g->row_bytes, (char *)g->out + first * g->row_bytes,
              (const char *)g->x + table * table_bytes, rows, count);
    first += count;
    point += count;
    if (point == g->points.count) point = 0, table++;
  }
}

void sp_run_gather(const sp_gathering *gather, sp_pool *pool) {
  sp_parallel_ranges(pool, gather->batch * gather->outer * gather->points.count,
                     sp_grain(gather->row_bytes + (int64_t)sizeof(int64_t)), gather_range, gather);
}

// ---- Scatter ----

// Makes the updates whose rows are from `low` up to `high`.
static void scatter_range(const void *context, int64_t low, int64_t high) {
  const sp_scattering *s = context;
  int64_t bytes = s->row * (int64_t)sp_dtype_size(s->dtype), rows[BATCH];
  sp_span_kernel *combine =
      s->combine == SP_FN_REPLACE ? NULL : sp_function_kernel(s->combine, s->dtype);
  // Histograms and the gradients of elementwise gathers are too fine for a call per row.
  sp_dtype summed = s->combine == SP_FN_ADD && s->row == 1 ? s->dtype : SP_NO_DTYPE;
  for (int64_t first = 0; first < s->points.count; first += BATCH) {
    int64_t count = sp_min_i64(s->points.count - first, BATCH);
    find_rows(&s->points, first, count, false, rows);
    for (int64_t i = 0; i < count; i++) {
      if (rows[i] < low || rows[i] >= high) continue;
      void *target = (char *)s->x + rows[i] * bytes;
      const void *update = (const char *)s->updates + (first + i) * bytes;
      if (summed == SP_F32) *(float *)target += *(const float *)update;
      else if (summed == SP_I32) *(uint32_t *)target += *(const uint32_t *)update;
      else if (combine) combine(s->row, target, target, update, NULL);
      else memcpy(target, update, (size_t)bytes);
    }
  }
}

// Each thread owns some of the rows and reads every point, which keeps the order of updates. That
// pays only when a row costs much more than its point.
void sp_run_scatter(const sp_scattering *scatter, sp_pool *pool) {
  enum { LONG_ROW_BYTES = 128 };
  if (!scatter->row) return;
  int64_t rows = row_count(&scatter->points), parts = 1;
  int64_t bytes = scatter->row * (int64_t)sp_dtype_size(scatter->dtype);
  if (bytes >= LONG_ROW_BYTES)
    parts = sp_clamp_i64(scatter->points.count * bytes / SP_RANGE_BYTES, 1, sp_pool_threads(pool));
  sp_parallel_ranges(pool, rows, sp_ceil_div(rows, parts), scatter_range, scatter);
}
