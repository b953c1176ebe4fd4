// Chooses how to compute each convolution.
#include "kernels/conv.h"

#include <string.h>

#include "base/buffer.h"
#include "kernels/matmul.h"
#include "kernels/product/depthwise.h"
#include "kernels/product/drivers.h"
#include "kernels/product/plan.h"
#include "kernels/product/recode.h"
#include "kernels/product/sweep.h"
#include "kernels/winograd.h"

// A depthwise convolution with this many outputs for each input fills the microkernel's vectors.
enum { WIDE_MULTIPLIER = 8 };

typedef enum { POINTWISE, DEPTHWISE, MULTIPLIED_DEPTHWISE, DIRECT, WINOGRAD, METHOD_COUNT } method;

typedef struct {
  const sp_convolution *conv;
  method method;
  sp_sliding_job job; // Of the recoded operands, which it lacks.
  sp_recoded_call call;
  sp_winograd winograd;
} plan;

static int64_t tap_count(const sp_sliding *shape) {
  return shape->window.size[0] * shape->window.size[1] * shape->window.size[2];
}

static bool is_pointwise(const sp_sliding *shape) {
  for (int i = 0; i < SP_MAX_SPATIAL; i++)
    if (shape->window.size[i] != 1 || shape->window.stride[i] != 1 || shape->window.pad[i] != 0 ||
        shape->in[i] != shape->out[i])
      return false;
  return true;
}

// Its tile is 0 if Winograd is not to be used. `shape` is that of the recoded operands.
static sp_winograd choose_winograd(const sp_convolution *conv, const sp_sliding *shape) {
  sp_winograd choice = {shape, conv->pass};
  if (conv->groups == 1 && sp_optimises(conv->options.settings, SP_OPT_WINOGRAD))
    choice.tile = sp_choose_winograd_tile(shape, choice.pass, conv->options.steady);
  return choice;
}

static sp_status *run_winograd(const plan *plan, const sp_sliding_job *job, sp_pool *pool) {
  if (plan->conv->pass != SP_CONV_FILTER_GRAD)
    return sp_run_winograd(plan->winograd, job->a, job->b, plan->conv->options.prepared,
                           job->epilogue, job->result, pool);
  SP_TRY(sp_run_winograd_filter_grad(plan->winograd, job->a, job->b, job->result, pool));
  sp_finish_in_place(job->epilogue, tap_count(&job->shape) * job->shape.in_channels,
                     job->shape.out_channels, job->result, pool);
  return NULL;
}

static method choose_method(const sp_convolution *conv) {
  const sp_sliding *shape = &conv->shape;
  if (conv->groups == 1) return is_pointwise(shape) ? POINTWISE : DIRECT;
  if (conv->groups != shape->in_channels) return DIRECT;
  int64_t multiplier = shape->out_channels / conv->groups;
  return multiplier == 1 ? DEPTHWISE : multiplier < WIDE_MULTIPLIER ? MULTIPLIED_DEPTHWISE : DIRECT;
}

static sp_matmul as_matmul(const sp_convolution *conv) {
  int64_t in = conv->shape.in_channels, out = conv->shape.out_channels;
  int64_t points = sp_in_elements(&conv->shape) / in;
  sp_dtype dtype = conv->shape.dtype;
  const void *a = conv->a, *b = conv->b;
  sp_matmul product = {dtype, 1, in, out, points, {a, 0, 1, in}, {b, 0, out, 1}};
  if (conv->pass == SP_CONV_FORWARD)
    product = (sp_matmul){dtype, 1, points, out, in, {a, 0, in, 1}, {b, 0, out, 1}};
  if (conv->pass == SP_CONV_INPUT_GRAD)
    product = (sp_matmul){dtype, 1, points, in, out, {a, 0, out, 1}, {b, 0, 1, out}};
  product.c = conv->result;
  product.options = conv->options;
  return product;
}

static sp_status *run_depthwise(sp_conv_pass pass, const sp_sliding_job *job, sp_pool *pool) {
  bool by_lines = sp_has_depthwise_lines(&job->shape);
  if (pass == SP_CONV_FILTER_GRAD)
    return by_lines ? sp_run_depthwise_filter_grad(job, pool)
                    : sp_find_filter_grad(job, true, pool);
  if (!by_lines) return sp_slide_channelwise(job, job->kernels->multiply_channels, pool);
  sp_run_depthwise_lines(job, pool);
  return NULL;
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
static sp_status *run_multiplied_depthwise(sp_conv_pass pass, const sp_sliding_job *job,
                                           sp_pool *pool) {
  const sp_block_kernels *kernels = job->kernels;
  int64_t count = sp_in_elements(&job->shape), times = job->shape.out_channels / job->groups;
  void *repeated = sp_buffer_alloc((size_t)(count * times * kernels->element_size));
  if (!repeated) return sp_out_of_memory();
  sp_sliding_job paired = *job;
  paired.groups = paired.shape.in_channels = job->shape.out_channels;
  sp_status *status;
  if (pass == SP_CONV_INPUT_GRAD) {
    paired.result = repeated;
    paired.epilogue = NULL;
    status = run_depthwise(pass, &paired, pool);
    if (!status) status = resample(kernels, count, times, false, repeated, job->result, pool);
    if (!status)
      sp_finish_in_place(job->epilogue, count / job->groups, job->groups, job->result, pool);
  } else {
    paired.a = repeated;
    status = resample(kernels, count, times, true, job->a, repeated, pool);
    if (!status) status = run_depthwise(pass, &paired, pool);
  }
  sp_buffer_free(repeated);
  return status;
}

static sp_status *run_recoded(const void *context, const void *a, const void *b, void *result,
                              sp_pool *pool) {
  const plan *plan = context;
  sp_conv_pass pass = plan->conv->pass;
  sp_sliding_job job = plan->job;
  job.a = a;
  job.b = job.b_is_packed ? plan->conv->options.prepared : b;
  job.result = result;
  switch (plan->method) {
  case WINOGRAD: return run_winograd(plan, &job, pool);
  case DEPTHWISE: return run_depthwise(pass, &job, pool);
  case MULTIPLIED_DEPTHWISE: return run_multiplied_depthwise(pass, &job, pool);
  default:
    return pass == SP_CONV_FILTER_GRAD ? sp_find_filter_grad(&job, false, pool)
                                       : sp_convolve(&job, pool);
  }
}

static int64_t filter_elements(const sp_convolution *conv) {
  int64_t group_channels = conv->groups ? conv->shape.in_channels / conv->groups : 0;
  return tap_count(&conv->shape) * group_channels * conv->shape.out_channels;
}

static bool has_empty_tensor(const sp_convolution *conv) {
  return !sp_in_elements(&conv->shape) || !sp_out_elements(&conv->shape) || !filter_elements(conv);
}

static int64_t result_elements(const sp_convolution *conv) {
  if (conv->pass == SP_CONV_FILTER_GRAD) return filter_elements(conv);
  return conv->pass == SP_CONV_FORWARD ? sp_out_elements(&conv->shape)
                                       : sp_in_elements(&conv->shape);
}

// A dense tensor of `count` elements, with the summed axis of `length` outside `inner` elements.
static sp_operand operand_of(const void *data, int64_t count, int64_t length, int64_t inner) {
  if (inner == 1) return (sp_operand){data, {1, count / length, length}, {0, length, 1}, 2};
  return (sp_operand){data, {count / length / inner, length, inner}, {length * inner, inner, 1}, 1};
}

static void make_plan(const sp_convolution *conv, method method, plan *out) {
  const sp_sliding *shape = &conv->shape;
  *out = (plan){conv,
                method,
                {.shape = *shape,
                 conv->groups,
                 conv->pass == SP_CONV_INPUT_GRAD,
                 .epilogue = conv->options.epilogue,
                 .b_is_packed = conv->options.prepared != NULL}};
  if (sp_is_half(shape->dtype)) out->job.shape.dtype = SP_F32;
  out->winograd = choose_winograd(conv, &out->job.shape);
  if (out->winograd.tile) out->method = WINOGRAD;
  bool can_pair = out->method == DIRECT && conv->groups == 1;
  sp_coding coding = sp_choose_coding(shape->dtype, conv->options.rounds, can_pair);
  out->job.kernels = sp_kernels_for_coding(shape->dtype, coding);
  out->call = (sp_recoded_call){shape->dtype, coding, .context = out};

  int64_t x = sp_in_elements(shape), y = sp_out_elements(shape), filter = filter_elements(conv);
  int64_t *summed = &out->job.shape.batch;
  if (conv->pass == SP_CONV_FORWARD) {
    summed = &out->job.shape.in_channels;
    out->call.a = operand_of(conv->a, x, *summed, 1);
    out->call.b = operand_of(conv->b, filter, *summed / conv->groups, shape->out_channels);
  } else if (conv->pass == SP_CONV_INPUT_GRAD) {
    summed = &out->job.shape.out_channels;
    out->call.a = operand_of(conv->a, y, *summed, 1);
    out->call.b = operand_of(conv->b, filter, *summed, 1);
  } else {
    out->call.a = operand_of(conv->a, x, *summed, x / *summed);
    out->call.b = operand_of(conv->b, y, *summed, y / *summed);
  }
  out->call.b.is_float32 = conv->options.b_is_float32;
  *summed = sp_recoded_size(&out->call.a, coding, out->call.a.summed_axis);
}

static void give_zeros(const sp_convolution *conv, sp_pool *pool) {
  const sp_sliding *shape = &conv->shape;
  int64_t count = result_elements(conv);
  int64_t columns = conv->pass == SP_CONV_INPUT_GRAD ? shape->in_channels : shape->out_channels;
  if (!count) return;
  memset(conv->result, 0, (size_t)count * sp_dtype_size(shape->dtype));
  sp_finish_in_place(conv->options.epilogue, count / columns, columns, conv->result, pool);
}

sp_status *sp_run_conv(const sp_convolution *conv, sp_pool *pool) {
  if (has_empty_tensor(conv)) {
    give_zeros(conv, pool);
    return NULL;
  }
  method method = choose_method(conv);
  if (method == POINTWISE) {
    sp_matmul product = as_matmul(conv);
    return sp_run_matmul(&product, pool);
  }
  plan plan;
  make_plan(conv, method, &plan);
  if (conv->options.prepared) plan.call.b = (sp_operand){0};
  plan.call.result = conv->result;
  plan.call.count = result_elements(conv);
  plan.call.kernel = run_recoded;
  return sp_run_recoded(&plan.call, pool);
}

// ---- Prepared filters ----

int64_t sp_conv_prepared_bytes(const sp_convolution *conv) {
  if (has_empty_tensor(conv) || conv->pass == SP_CONV_FILTER_GRAD) return 0;
  method method = choose_method(conv);
  if (method == POINTWISE) {
    sp_matmul product = as_matmul(conv);
    return sp_matmul_prepared_bytes(&product);
  }
  plan plan;
  make_plan(conv, method, &plan);
  if (plan.method == WINOGRAD) return sp_winograd_prepared_bytes(plan.winograd);
  return method == DIRECT ? sp_packed_filter_bytes(&plan.job) : 0;
}

int sp_conv_prepared_layout(const sp_convolution *conv) {
  if (has_empty_tensor(conv)) return 0;
  plan plan;
  make_plan(conv, choose_method(conv), &plan);
  return (plan.winograd.tile * METHOD_COUNT + (int)plan.method) * SP_CODING_COUNT +
         (int)plan.call.coding;
}

static sp_status *prepare_recoded(const void *context, const void *a, const void *b, void *prepared,
                                  sp_pool *pool) {
  (void)a;
  const plan *plan = context;
  sp_sliding_job job = plan->job;
  job.b = b;
  job.result = prepared;
  if (plan->method == WINOGRAD) sp_prepare_winograd(plan->winograd, b, prepared, pool);
  else sp_pack_filter(&job, pool);
  return NULL;
}

sp_status *sp_prepare_conv(const sp_convolution *conv, void *prepared, sp_pool *pool) {
  method method = choose_method(conv);
  if (method == POINTWISE) {
    sp_matmul product = as_matmul(conv);
    return sp_prepare_matmul(&product, prepared, pool);
  }
  plan plan;
  make_plan(conv, method, &plan);
  plan.call.a = (sp_operand){0};
  plan.call.result = prepared;
  plan.call.kernel = prepare_recoded;
  return sp_run_recoded(&plan.call, pool);
}
