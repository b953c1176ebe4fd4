// Chooses how to compute each convolution.
#include "kernels/conv.h"

#include <string.h>

#include "base/buffer.h"
#include "kernels/matmul.h"
#include "kernels/product/drivers.h"
#include "kernels/product/plan.h"
#include "kernels/product/sweep.h"
#include "kernels/product/widen.h"

// A depthwise convolution with this many outputs for each input fills the microkernel's vectors.
enum { WIDE_MULTIPLIER = 8 };

typedef enum { FORWARD, INPUT_GRAD, FILTER_GRAD } conv_pass;

typedef struct {
  conv_pass pass;
  sp_sliding shape;
  int64_t groups;
} convolution;

static bool is_pointwise(const sp_sliding *shape) {
  for (int i = 0; i < SP_MAX_SPATIAL; i++)
    if (shape->window.size[i] != 1 || shape->window.stride[i] != 1 || shape->window.pad[i] != 0 ||
        shape->in[i] != shape->out[i])
      return false;
  return true;
}

static sp_status *run_pointwise(conv_pass pass, const sp_sliding_job *job, sp_pool *pool) {
  int64_t in = job->shape.in_channels, out = job->shape.out_channels;
  int64_t points = sp_in_elements(&job->shape) / in;
  sp_dtype dtype = job->shape.dtype;
  const sp_matmul products[] = {
      [FORWARD] = {dtype, 1, points, out, in, {job->a, 0, in, 1}, {job->b, 0, out, 1}, job->result},
      [INPUT_GRAD] =
          {dtype, 1, points, in, out, {job->a, 0, out, 1}, {job->b, 0, 1, out}, job->result},
      [FILTER_GRAD] =
          {dtype, 1, in, out, points, {job->a, 0, 1, in}, {job->b, 0, out, 1}, job->result},
  };
  return sp_run_matmul(&products[pass], pool);
}

static sp_status *run_depthwise(conv_pass pass, const sp_sliding_job *job, sp_pool *pool) {
  if (pass == FILTER_GRAD) return sp_find_filter_grad(job, true, pool);
  return sp_slide_channelwise(job, job->kernels->multiply_channels, pool);
}

// Repeats each of `count` elements, or sums each such run, by pooling along a single axis.
static sp_status *resample(const sp_block_kernels *kernels, int64_t count, int64_t times,
                           bool repeats, const void *from, void *to, sp_pool *pool) {
  sp_sliding runs = {.batch = 1,
                     .in_channels = 1,
                     .out_channels = 1,
                     .in = {1, 1, count * times},
                     .out = {1, 1, count},
                     .window = {{1, 1, times}, {1, 1, times}, {1, 1, 1}, {0, 0, 0}}};
  sp_sliding_job job = {kernels, runs, 1, repeats, from, NULL, to};
  return sp_slide_channelwise(&job, kernels->sum, pool);
}

// With each input channel repeated for all its outputs, the channels pair off one to one.
static sp_status *run_multiplied_depthwise(conv_pass pass, const sp_sliding_job *job,
                                           sp_pool *pool) {
  const sp_block_kernels *kernels = job->kernels;
  int64_t count = sp_in_elements(&job->shape), times = job->shape.out_channels / job->groups;
  void *repeated = sp_buffer_alloc((size_t)(count * times * kernels->element_size));
  if (!repeated) return sp_out_of_memory();
  sp_sliding_job paired = *job;
  paired.groups = paired.shape.in_channels = job->shape.out_channels;
  sp_status *status;
  if (pass == INPUT_GRAD) {
    paired.result = repeated;
    status = run_depthwise(pass, &paired, pool);
    if (!status) status = resample(kernels, count, times, false, repeated, job->result, pool);
  } else {
    paired.a = repeated;
    status = resample(kernels, count, times, true, job->a, repeated, pool);
    if (!status) status = run_depthwise(pass, &paired, pool);
  }
  sp_buffer_free(repeated);
  return status;
}

static sp_status *run_native(const void *context, const void *a, const void *b, void *result,
                             sp_pool *pool) {
  const convolution *conv = context;
  const sp_sliding *shape = &conv->shape;
  sp_sliding_job job = {sp_block_kernels_for(shape->dtype),
                        *shape,
                        conv->groups,
                        conv->pass == INPUT_GRAD,
                        a,
                        b,
                        result};
  if (conv->groups == 1 && is_pointwise(shape)) return run_pointwise(conv->pass, &job, pool);
  if (conv->groups > 1 && conv->groups == shape->in_channels) {
    int64_t multiplier = shape->out_channels / conv->groups;
    if (multiplier == 1) return run_depthwise(conv->pass, &job, pool);
    if (multiplier < WIDE_MULTIPLIER) return run_multiplied_depthwise(conv->pass, &job, pool);
  }
  return conv->pass == FILTER_GRAD ? sp_find_filter_grad(&job, false, pool)
                                   : sp_convolve(&job, pool);
}

static sp_status *run(convolution conv, const void *a, const void *b, void *result, sp_pool *pool) {
  const sp_sliding *shape = &conv.shape;
  const int64_t *size = shape->window.size;
  int64_t x = sp_in_elements(shape), y = sp_out_elements(shape);
  int64_t group_channels = conv.groups ? shape->in_channels / conv.groups : 0;
  int64_t filter = group_channels * shape->out_channels * size[0] * size[1] * size[2];
  int64_t a_count = conv.pass == INPUT_GRAD ? y : x,
          b_count = conv.pass == FILTER_GRAD ? y : filter;
  int64_t count = conv.pass == FORWARD ? y : conv.pass == INPUT_GRAD ? x : filter;
  sp_dtype dtype = shape->dtype;
  if (!x || !y || !filter) {
    if (count) memset(result, 0, (size_t)count * sp_dtype_size(dtype));
    return NULL;
  }
  if (!sp_is_half(dtype)) return run_native(&conv, a, b, result, pool);
  conv.shape.dtype = SP_F32;
  return sp_run_widened(dtype, sp_dense_halves(a, a_count), sp_dense_halves(b, b_count), result,
                        count, run_native, &conv, pool);
}

sp_status *sp_run_conv(const sp_sliding *shape, int64_t groups, const void *x, const void *filter,
                       void *y, sp_pool *pool) {
  return run((convolution){FORWARD, *shape, groups}, x, filter, y, pool);
}

sp_status *sp_run_conv_input_grad(const sp_sliding *shape, int64_t groups, const void *dy,
                                  const void *filter, void *dx, sp_pool *pool) {
  return run((convolution){INPUT_GRAD, *shape, groups}, dy, filter, dx, pool);
}

sp_status *sp_run_conv_filter_grad(const sp_sliding *shape, int64_t groups, const void *x,
                                   const void *dy, void *dfilter, sp_pool *pool) {
  return run((convolution){FILTER_GRAD, *shape, groups}, x, dy, dfilter, pool);
}
