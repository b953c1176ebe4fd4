#include "kernels/elementwise.h"
#include "kernels/keys.h"
#include "kernels/lines.h"
#include "kernels/ranges.h"

enum { BATCH = 256 };

typedef struct {
  const sp_lines *lines;
  const sp_key_kernels *kernels;
  bool smallest;
  int64_t size; // Of an element of x.
  const char *x;
  sp_dtype index;
  char *out;
} search;

static void make_keys(const search *job, int64_t first, int64_t count, int64_t *keys) {
  job->kernels->searching_keys(job->lines->dtype, job->x + first * job->size, count, job->smallest,
                               keys);
}

// For a line of consecutive elements.
static int64_t search_line(const search *job, int64_t line) {
  int64_t length = job->lines->length, best = INT64_MIN, where = 0, keys[BATCH];
  for (int64_t first = 0; first < length; first += BATCH) {
    int64_t count = sp_min_i64(length - first, BATCH);
    make_keys(job, line * length + first, count, keys);
    int64_t largest = job->kernels->largest(keys, count);
    if (largest <= best) continue;
    best = largest;
    for (where = first; keys[where - first] != best;) where++;
  }
  return where;
}

// For up to BATCH neighbouring lines of one outer index.
static void search_columns(const search *job, int64_t line, int64_t count, int64_t *where) {
  int64_t inner = job->lines->inner, length = job->lines->length, best[BATCH], keys[BATCH];
  int64_t first = line / inner * length * inner + line % inner;
  make_keys(job, first, count, best);
  for (int64_t i = 0; i < count; i++) where[i] = 0;
  for (int64_t position = 1; position < length; position++) {
    make_keys(job, first + position * inner, count, keys);
    job->kernels->keep_larger(keys, count, position, best, where);
  }
}

static void search_range(const void *context, int64_t first, int64_t end) {
  const search *job = context;
  sp_span_kernel *convert = sp_convert_kernel(SP_I64, job->index);
  int64_t inner = job->lines->inner, where[BATCH];
  while (first < end) {
    int64_t count = sp_min_i64(end - first, BATCH);
    if (inner == 1) {
      for (int64_t i = 0; i < count; i++) where[i] = search_line(job, first + i);
    } else {
      count = sp_min_i64(count, inner - first % inner);
      search_columns(job, first, count, where);
    }
    convert(count, job->out + first * (int64_t)sp_dtype_size(job->index), where, NULL, NULL);
    first += count;
  }
}

void sp_run_argreduce(const sp_lines *lines, bool smallest, const void *x, sp_dtype index,
                      void *out, sp_pool *pool) {
  int64_t size = (int64_t)sp_dtype_size(lines->dtype);
  search job = {lines, SP_SIMD_PICK(sp_keys), smallest, size, x, index, out};
  int64_t grain = sp_round_up(sp_grain(lines->length * size), sp_min_i64(lines->inner, BATCH));
  sp_parallel_ranges(pool, lines->outer * lines->inner, grain, search_range, &job);
}
