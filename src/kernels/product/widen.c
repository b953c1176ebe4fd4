#include "kernels/product/widen.h"

#include <stdalign.h>

#include "base/buffer.h"
#include "kernels/product/plan.h"
#include "tensor/half.h"

enum { CONVERSION_COST = 16, LINE = SP_CACHE_LINE / sizeof(float), STACK_FLOATS = 2048 };

typedef struct {
  sp_dtype dtype;
  sp_half_operand halves;
  uint16_t *rounded;
  float *floats;
  int64_t count, parts;
} conversion;

static void widen_run(sp_dtype dtype, const uint16_t *from, int64_t stride, int64_t count,
                      float *to) {
  if (dtype == SP_BF16)
    for (int64_t i = 0; i < count; i++) to[i] = sp_bf16_to_f32(from[i * stride]);
  else
    for (int64_t i = 0; i < count; i++) to[i] = sp_f16_to_f32(from[i * stride]);
}

static void widen_part(void *context, int64_t index) {
  const conversion *job = context;
  const int64_t *dims = job->halves.dims, *strides = job->halves.strides;
  sp_range part = sp_share(job->count, LINE, job->parts, index);
  for (int64_t at = part.first, end = at + part.count; at < end;) {
    int64_t outer = at, inner = sp_take_digit(&outer, dims[2]);
    int64_t middle = sp_take_digit(&outer, dims[1]);
    int64_t offset = outer * strides[0] + middle * strides[1] + inner * strides[2];
    int64_t count = sp_min_i64(dims[2] - inner, end - at);
    widen_run(job->dtype, (const uint16_t *)job->halves.data + offset, strides[2], count,
              job->floats + at);
    at += count;
  }
}

static void round_part(void *context, int64_t index) {
  const conversion *job = context;
  sp_range part = sp_share(job->count, LINE, job->parts, index);
  const float *from = job->floats + part.first;
  uint16_t *to = job->rounded + part.first;
  if (job->dtype == SP_BF16)
    for (int64_t i = 0; i < part.count; i++) to[i] = sp_f32_to_bf16(from[i]);
  else
    for (int64_t i = 0; i < part.count; i++) to[i] = sp_f32_to_f16(from[i]);
}

static void convert(sp_task *part, conversion job, sp_pool *pool) {
  job.parts = sp_task_count(pool, job.count * CONVERSION_COST);
  if (job.parts == 1) part(&job, 0);
  else sp_parallel_for(pool, job.parts, part, &job);
}

static int64_t element_count(const sp_half_operand *operand) {
  return operand->dims[0] * operand->dims[1] * operand->dims[2];
}

sp_status *sp_run_widened(sp_dtype dtype, sp_half_operand a, sp_half_operand b, void *result,
                          int64_t count, sp_wide_kernel *kernel, const void *context,
                          sp_pool *pool) {
  int64_t a_count = element_count(&a), b_count = element_count(&b);
  int64_t b_start = sp_round_up(a_count, LINE), start = b_start + sp_round_up(b_count, LINE);
  alignas(SP_CACHE_LINE) float small[STACK_FLOATS];
  bool fits = start + count <= STACK_FLOATS;
  float *floats = fits ? small : sp_buffer_alloc((size_t)(start + count) * sizeof(float));
  if (!floats) return sp_out_of_memory();

  convert(widen_part, (conversion){dtype, a, NULL, floats, a_count}, pool);
  convert(widen_part, (conversion){dtype, b, NULL, floats + b_start, b_count}, pool);
  sp_status *status = kernel(context, floats, floats + b_start, floats + start, pool);
  if (!status) convert(round_part, (conversion){dtype, {0}, result, floats + start, count}, pool);
  if (!fits) sp_buffer_free(floats);
  return status;
}
