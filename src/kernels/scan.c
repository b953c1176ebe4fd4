#include <string.h>

#include "kernels/elementwise.h"
#include "kernels/lines.h"
#include "kernels/ranges.h"

// Scans one consecutive line from the given elements on, in direction `step`, which is 1 or -1.
typedef void line_kernel(int64_t length, int64_t step, void *out, const void *x);

#define DEFINE_RUNNING_SUM(name, type)                                                             \
  static void name(int64_t length, int64_t step, void *out, const void *x) {                       \
    type sum = *(type *)out = *(const type *)x;                                                    \
    for (int64_t i = step; i != length * step; i += step)                                          \
      ((type *)out)[i] = sum += ((const type *)x)[i];                                              \
  }
DEFINE_RUNNING_SUM(running_sum_f32, float)
DEFINE_RUNNING_SUM(running_sum_f64, double)
DEFINE_RUNNING_SUM(running_sum_u32, uint32_t)
DEFINE_RUNNING_SUM(running_sum_u64, uint64_t)

// Along the last axis there is nothing to vectorise, so the common sums avoid a call per element.
static line_kernel *running_sum(sp_dtype dtype) {
  switch (dtype) {
  case SP_F32: return running_sum_f32;
  case SP_F64: return running_sum_f64;
  case SP_I32:
  case SP_U32: return running_sum_u32;
  case SP_I64:
  case SP_U64: return running_sum_u64;
  default: return NULL;
  }
}

typedef struct {
  const sp_lines *lines;
  sp_span_kernel *combine;
  line_kernel *whole_line;
  bool backwards;
  const char *x;
  char *out;
} scan;

// Scans `width` neighbouring lines together.
static void scan_columns(const scan *job, int64_t outer, int64_t column, int64_t width) {
  const sp_lines *lines = job->lines;
  int64_t size = (int64_t)sp_dtype_size(lines->dtype), step = job->backwards ? -1 : 1;
  int64_t start = outer * lines->length + (job->backwards ? lines->length - 1 : 0);
  const char *x = job->x + (start * lines->inner + column) * size;
  char *out = job->out + (start * lines->inner + column) * size;
  if (job->whole_line) {
    job->whole_line(lines->length, step, out, x);
    return;
  }
  memcpy(out, x, (size_t)(width * size));
  int64_t pitch = step * lines->inner * size;
  for (int64_t i = 1; i < lines->length; i++)
    job->combine(width, out + i * pitch, out + (i - 1) * pitch, x + i * pitch, NULL);
}

static void scan_range(const void *context, int64_t first, int64_t end) {
  const scan *job = context;
  int64_t inner = job->lines->inner, outer = first / inner, column = first % inner;
  for (; first < end; outer++, column = 0) {
    int64_t width = sp_min_i64(end - first, inner - column);
    scan_columns(job, outer, column, width);
    first += width;
  }
}

void sp_run_scan(const sp_lines *lines, sp_function combine, bool backwards, const void *x,
                 void *out, sp_pool *pool) {
  enum { LEAST_WIDTH = 256 };
  scan job = {lines, sp_function_kernel(combine, lines->dtype), NULL, backwards, x, out};
  if (combine == SP_FN_ADD && lines->inner == 1) job.whole_line = running_sum(lines->dtype);
  int64_t grain = sp_grain(lines->length * (int64_t)sp_dtype_size(lines->dtype));
  sp_parallel_ranges(pool, lines->outer * lines->inner,
                     sp_round_up(grain, sp_min_i64(lines->inner, LEAST_WIDTH)), scan_range, &job);
}
