#include "lower/random/sequential.h"

#include <math.h>

#include "base/numbers.h"
#include "kernels/philox.h"

enum { BLOCK_WORDS = 4 };

typedef struct {
  sp_philox_stream next;
  uint32_t block[BLOCK_WORDS];
  int unread;
} word_reader;

static word_reader reader_of(sp_builder *b, sp_random_stream stream) {
  const sp_tensor *key = sp_require_constant(b, stream.key, "the key");
  const sp_tensor *counter = sp_require_constant(b, stream.counter, "the counter");
  if (!key || !counter) return (word_reader){0};
  return (word_reader){{(uint64_t)sp_tensor_int(key, 0), (uint64_t)sp_tensor_int(counter, 0),
                        (uint64_t)sp_tensor_int(counter, 1)}};
}

static void skip_blocks(word_reader *words, uint64_t blocks) {
  words->next.counter_low += blocks;
  words->next.counter_high += words->next.counter_low < blocks;
}

static uint32_t next_word(word_reader *words) {
  if (!words->unread) {
    sp_philox_stream stream = words->next;
    stream.out = words->block;
    sp_run_philox(&stream, 1, NULL);
    skip_blocks(words, 1);
    words->unread = BLOCK_WORDS;
  }
  return words->block[BLOCK_WORDS - words->unread--];
}

// ---- Normal numbers ----

static float next_float(word_reader *words) {
  return (float)(next_word(words) & 0x7fffff) * 0x1p-23F;
}

static double next_double(word_reader *words) {
  uint64_t high = next_word(words) & 0xfffff;
  return (double)(high << 32 | next_word(words)) * 0x1p-52;
}

// The Box-Muller transform, in float64 or float32.
static void next_normal_pair(word_reader *words, bool wide, double pair[2]) {
  if (wide) {
    double radius = sqrt(-2 * log(fmax(next_double(words), SP_SMALLEST_UNIFORM)));
    double angle = 2 * M_PI * next_double(words);
    pair[0] = sin(angle) * radius;
    pair[1] = cos(angle) * radius;
  } else {
    float radius = sqrtf(-2 * logf(fmaxf(next_float(words), (float)SP_SMALLEST_UNIFORM)));
    float angle = (float)(2 * M_PI * next_float(words));
    pair[0] = sinf(angle) * radius;
    pair[1] = cosf(angle) * radius;
  }
}

// Each group of results has its own part of the stream, so groups can be drawn in any order.
typedef struct {
  word_reader start;
  int64_t group_size, blocks_per_group;
  double limit;
  sp_tensor *out;
} normal_job;

static void draw_normal_groups(const void *context, int64_t first, int64_t end) {
  const normal_job *job = context;
  sp_dtype dtype = job->out->type.dtype;
  size_t size = sp_dtype_size(dtype);
  int64_t count = sp_type_elements(&job->out->type);
  for (int64_t group = first; group < end; group++) {
    word_reader words = job->start;
    skip_blocks(&words, (uint64_t)(group * job->blocks_per_group));
    int64_t at = group * job->group_size, stop = sp_min_i64(at + job->group_size, count);
    while (at < stop) {
      double pair[2];
      next_normal_pair(&words, dtype == SP_F64, pair);
      for (int i = 0; i < 2 && at < stop; i++)
        if (fabs(pair[i]) < job->limit)
          sp_store_real(dtype, pair[i], (char *)job->out->data + (size_t)at++ * size);
    }
  }
}

sp_value sp_sequential_normal(sp_builder *b, sp_random_stream stream, const sp_type *type,
                              bool truncated) {
  enum { GROUPS_PER_TASK = 4096, WORDS_PER_TRUNCATED_RESULT = 256 };
  normal_job job = {reader_of(b, stream), type->dtype == SP_F64 ? 2 : 4, 1, INFINITY};
  if (truncated) {
    job.blocks_per_group = job.group_size * WORDS_PER_TRUNCATED_RESULT / BLOCK_WORDS;
    job.limit = SP_TRUNCATION;
  }
  if (sp_failed(b)) return sp_fail_with(b, NULL);
  sp_status *status = sp_tensor_create(type, &job.out);
  if (status) return sp_fail_with(b, status);
  sp_parallel_ranges(b->pool, sp_ceil_div(sp_type_elements(type), job.group_size), GROUPS_PER_TASK,
                     draw_normal_groups, &job);
  sp_value result = sp_constant(b, job.out);
  sp_tensor_release(job.out);
  return result;
}

// ---- Permutations ----

// The Fisher-Yates shuffle.
sp_value sp_sequential_permutation(sp_builder *b, sp_random_stream stream, int64_t count) {
  word_reader words = reader_of(b, stream);
  int64_t *order = SP_SCRATCH(b, int64_t, count);
  if (!order) return sp_fail_with(b, NULL);
  for (int64_t i = 0; i < count; i++) order[i] = i;
  for (int64_t i = 0; i < count - 1; i++) {
    int64_t other = i + next_word(&words) % (count - i), chosen = order[other];
    order[other] = order[i];
    order[i] = chosen;
  }
  return sp_int_vector(b, SP_I64, count, order);
}
