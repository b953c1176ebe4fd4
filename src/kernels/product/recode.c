#include "kernels/product/recode.h"

#include <stdalign.h>

#include "base/buffer.h"
#include "kernels/elementwise.h"
#include "kernels/product/plan.h"
#include "kernels/product/recode_runs.h"

enum { CONVERSION_COST = 16, LINE = SP_CACHE_LINE / sizeof(float), STACK_FLOATS = 2048 };

sp_coding sp_choose_coding(sp_dtype dtype, bool rounds, bool can_pair) {
  if (dtype == SP_F16) return SP_AS_FLOATS;
  if (dtype != SP_BF16 && !(dtype == SP_F32 && rounds)) return SP_AS_GIVEN;
  return can_pair && sp_pair_kernels() ? SP_AS_PAIRS : SP_AS_FLOATS;
}

const sp_block_kernels *sp_kernels_for_coding(sp_dtype dtype, sp_coding coding) {
  if (coding == SP_AS_PAIRS) return sp_pair_kernels();
  return sp_block_kernels_for(coding == SP_AS_FLOATS ? SP_F32 : dtype);
}

typedef struct {
  const sp_recoded_call *call;
  const sp_operand *operand; // NULL for the result.
  float *floats;
  int64_t count, parts;
} conversion;

static sp_dtype dtype_of(const conversion *job) {
  return job->operand->is_float32 ? SP_F32 : job->call->dtype;
}

static const void *element_at(const conversion *job, int64_t offset) {
  return (const char *)job->operand->data + offset * (int64_t)sp_dtype_size(dtype_of(job));
}

// `index` and `count` are in the recoded array, along its last axis.
static void recode_run(const conversion *job, int64_t index[3], int64_t count, float *to) {
  const sp_run_recoders *recoders = SP_SIMD_PICK(sp_recoders);
  const sp_operand *x = job->operand;
  bool pairs = job->call->coding == SP_AS_PAIRS;
  int axis = x->summed_axis;
  if (pairs) index[axis] *= 2;
  int64_t offset = index[0] * x->strides[0] + index[1] * x->strides[1] + index[2] * x->strides[2];
  sp_run run = {dtype_of(job), element_at(job, offset), NULL, x->strides[2], count, (uint32_t *)to};
  if (!pairs) {
    recoders->to_floats(&run);
    return;
  }
  int64_t partners = (x->dims[axis] - index[axis]) / 2;
  if (partners) run.second = element_at(job, offset + x->strides[axis]);
  if (axis == 2) run.stride *= 2;
  if (axis == 2 && partners < count) {
    run.count = partners;
    recoders->to_pairs(&(sp_run){run.dtype, element_at(job, offset + partners * run.stride), NULL,
                                 0, 1, run.to + partners});
  }
  recoders->to_pairs(&run);
}

static void recode_part(void *context, int64_t part) {
  const conversion *job = context;
  sp_range share = sp_share(job->count, LINE, job->parts, part);
  for (int64_t at = share.first, end = at + share.count; at < end;) {
    int64_t index[3] = {at}, row = sp_recoded_size(job->operand, job->call->coding, 2);
    index[2] = sp_take_digit(&index[0], row);
    index[1] = sp_take_digit(&index[0], sp_recoded_size(job->operand, job->call->coding, 1));
    int64_t count = sp_min_i64(row - index[2], end - at);
    recode_run(job, index, count, job->floats + at);
    at += count;
  }
}

static void round_part(void *context, int64_t part) {
  const conversion *job = context;
  sp_range share = sp_share(job->count, LINE, job->parts, part);
  sp_convert_kernel(SP_F32, job->call->dtype)(share.count,
                                              (uint16_t *)job->call->result + share.first,
                                              job->floats + share.first, NULL, NULL);
}

static void convert(sp_task *part, conversion job, sp_pool *pool) {
  job.parts = sp_task_count(pool, job.count * CONVERSION_COST);
  if (job.count) sp_parallel_for(pool, job.parts, part, &job);
}

static int64_t recoded_count(const sp_operand *x, sp_coding coding) {
  return x->dims[0] * sp_recoded_size(x, coding, 1) * sp_recoded_size(x, coding, 2);
}

// Joins the last two axes where that changes nothing, so that short rows become long runs.
static sp_operand with_long_runs(sp_operand x, sp_coding coding) {
  bool keeps_pairs = coding != SP_AS_PAIRS || (x.summed_axis == 2 && x.dims[2] % 2 == 0);
  if (keeps_pairs && x.strides[1] == x.dims[2] * x.strides[2]) {
    x.dims[2] *= x.dims[1];
    x.dims[1] = 1;
  }
  return x;
}

sp_status *sp_run_recoded(const sp_recoded_call *call, sp_pool *pool) {
  if (call->coding == SP_AS_GIVEN)
    return call->kernel(call->context, call->a.data, call->b.data, call->result, pool);
  sp_operand a = with_long_runs(call->a, call->coding), b = with_long_runs(call->b, call->coding);
  int64_t a_count = recoded_count(&a, call->coding), b_count = recoded_count(&b, call->coding);
  int64_t b_start = sp_round_up(a_count, LINE), start = b_start + sp_round_up(b_count, LINE);
  int64_t count = sp_is_half(call->dtype) ? call->count : 0;
  alignas(SP_CACHE_LINE) float small[STACK_FLOATS];
  bool fits = start + count <= STACK_FLOATS;
  float *floats = fits ? small : sp_buffer_alloc((size_t)(start + count) * sizeof(float));
  if (!floats) return sp_out_of_memory();

  convert(recode_part, (conversion){call, &a, floats, a_count}, pool);
  convert(recode_part, (conversion){call, &b, floats + b_start, b_count}, pool);
  sp_status *status = call->kernel(call->context, floats, floats + b_start,
                                   count ? floats + start : call->result, pool);
  if (!status) convert(round_part, (conversion){call, NULL, floats + start, count}, pool);
  if (!fits) sp_buffer_free(floats);
  return status;
}
