#include "kernels/elementwise.h"
#include "kernels/lines.h"
#include "kernels/ranges.h"

enum { BATCH = 512 };

typedef struct {
  const sp_lines *lines;
  char *out;
} iota;

static void list_positions(const sp_lines *lines, int64_t first, int64_t count,
                           int64_t *restrict positions) {
  int64_t column = first % lines->inner, position = first / lines->inner % lines->length;
  if (lines->inner == 1 && position + count <= lines->length) {
    for (int64_t i = 0; i < count; i++) positions[i] = position + i;
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    positions[i] = position;
    if (++column < lines->inner) continue;
    column = 0;
    if (++position == lines->length) position = 0;
  }
}

static void iota_range(const void *context, int64_t first, int64_t end) {
  const iota *job = context;
  sp_span_kernel *convert = sp_convert_kernel(SP_I64, job->lines->dtype);
  int64_t size = (int64_t)sp_dtype_size(job->lines->dtype), positions[BATCH];
  for (; first < end; first += BATCH) {
    int64_t count = sp_min_i64(end - first, BATCH);
    list_positions(job->lines, first, count, positions);
    convert(count, job->out + first * size, positions, NULL, NULL);
  }
}

void sp_run_iota(const sp_lines *lines, void *out, sp_pool *pool) {
  sp_parallel_ranges(pool, lines->outer * lines->length * lines->inner, sp_grain(sizeof(int32_t)),
                     iota_range, &(iota){lines, out});
}
