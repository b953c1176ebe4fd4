// Max and average pooling, and their gradients. A row's variant is the rank of the op's tensors.
#include <math.h>

#include "lower/math/formula.h"
#include "lower/nn/sweep.h"
#include "lower/nn/tables.h"

// The V2 ops take their lists as inputs.
static sp_ints window_list(sp_builder *b, const sp_call *call, const char *name) {
  int index = sp_input_range(call->node, name).first;
  if (index < 0) return sp_window_attr(call->node, name);
  sp_require_dims(b, sp_input(call, index), &SP_TYPE(0, sp_variant(call)), name);
  return sp_ints_input(call, index);
}

static bool plan(sp_builder *b, const sp_call *call, const sp_type *image, sp_sweep *out) {
  if (sp_attr_is(call->node, "data_format", "NCHW_VECT_C"))
    sp_fail(b, SP_UNIMPLEMENTED, "data_format NCHW_VECT_C is for quantised GPU models; use NHWC");
  sp_window_lists lists = {window_list(b, call, "ksize"), window_list(b, call, "strides")};
  return sp_require(b, image->rank == sp_variant(call), "the input must have %d axes, but has %d",
                    sp_variant(call), image->rank) &&
         sp_plan_sweep(b, call->node, image, lists, true, out);
}

static int64_t channels_of(const sp_sweep *sweep) {
  return sweep->image.dims[sweep->image.rank - 1];
}

// ---- The largest element ----

static void lower_max_pool(sp_builder *b, sp_call *call) {
  sp_sweep s;
  if (!plan(b, call, &sp_input(call, 0)->type, &s)) return;
  sp_value x = sp_enter_sweep(b, &s, sp_input(call, 0));
  sp_value y = sp_pool_windows(b, SP_FN_MAX, x, &s.window, s.out);
  sp_set_output(call, 0, sp_leave_sweep(b, &s, y));
}

// The inputs are x, y and dy. Only the shape of y is read.
static void lower_max_pool_grad(sp_builder *b, sp_call *call) {
  sp_sweep s;
  if (!plan(b, call, &sp_input(call, 0)->type, &s)) return;
  sp_value x = sp_enter_sweep(b, &s, sp_input(call, 0));
  sp_value dy = sp_swept_input(b, call, 2, &s, channels_of(&s));
  sp_require_dims(b, sp_input(call, 1), &sp_input(call, 2)->type, "orig_output");
  sp_value dx = sp_max_pool_grad(b, sp_convert(b, dy, x->type.dtype), x, &s.window);
  sp_set_narrowed_output(b, call, 0, sp_leave_sweep(b, &s, dx));
}

// Each window takes the element of input 2 that lies where its first largest x does.
static void lower_max_pool_grad_grad(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), ddx = sp_input_like(b, call, 2, x);
  sp_sweep s;
  if (!plan(b, call, &x->type, &s)) return;
  x = sp_patches(b, &s, sp_enter_sweep(b, &s, x), -INFINITY);
  ddx = sp_patches(b, &s, sp_enter_sweep(b, &s, ddx), 0);

  int within = s.spatial_rank + 1;
  sp_type indices = x->type;
  indices.dtype = SP_I64;
  sp_value winner = sp_argreduce(b, SP_FN_MAX, x, within, indices.dtype);
  winner = sp_spread_over(b, winner, x, sp_axis_bit(within));
  sp_value won = sp_equal(b, sp_iota(b, &indices, within), winner);
  sp_value ddy = sp_leave_sweep(b, &s, sp_sum(b, sp_only_if(b, won, ddx), sp_axis_bit(within)));
  sp_require_dims(b, sp_input(call, 1), &ddy->type, "orig_output");
  sp_set_output(call, 0, ddy);
}

// ---- The average ----

// Divides by the number of the image's elements in each window; padding does not count.
static sp_value per_element(sp_builder *b, const sp_sweep *s, sp_value sums) {
  bool padded = false;
  double window_elements = 1;
  for (int i = 0; i < s->spatial_rank; i++) {
    padded |= s->window.pad[i] > 0 || s->pad_high[i] > 0;
    window_elements *= (double)s->window.size[i];
  }
  if (!padded) return sp_over(b, sums, window_elements);

  sp_type plane = s->image;
  plane.dtype = sums->type.dtype;
  plane.dims[0] = plane.dims[plane.rank - 1] = 1;
  return sp_div(b, sums, sp_pool_windows(b, SP_FN_ADD, sp_full(b, &plane, 1), &s->window, s->out));
}

static void lower_avg_pool(sp_builder *b, sp_call *call) {
  sp_sweep s;
  if (!plan(b, call, &sp_input(call, 0)->type, &s)) return;
  sp_value x = sp_widen(b, sp_enter_sweep(b, &s, sp_input(call, 0)));
  sp_value y = per_element(b, &s, sp_pool_windows(b, SP_FN_ADD, x, &s.window, s.out));
  sp_set_narrowed_output(b, call, 0, sp_leave_sweep(b, &s, y));
}

static void lower_avg_pool_grad(sp_builder *b, sp_call *call) {
  sp_type image = sp_shape_input(call, 0, call->node->output_types[0]);
  sp_sweep s;
  if (!plan(b, call, &image, &s)) return;
  sp_value dy = sp_widen(b, sp_swept_input(b, call, 1, &s, channels_of(&s)));
  sp_value dx = sp_sum_pool_grad(b, per_element(b, &s, dy), &s.window, &s.image);
  sp_set_narrowed_output(b, call, 0, sp_leave_sweep(b, &s, dx));
}

const sp_op sp_pooling_ops[] = {
    {"AvgPool", lower_avg_pool, 4},
    {"AvgPool3D", lower_avg_pool, 5},
    {"AvgPool3DGrad", lower_avg_pool_grad, 5},
    {"AvgPoolGrad", lower_avg_pool_grad, 4},
    {"MaxPool", lower_max_pool, 4},
    {"MaxPool3D", lower_max_pool, 5},
    {"MaxPool3DGrad", lower_max_pool_grad, 5},
    {"MaxPool3DGradGrad", lower_max_pool_grad_grad, 5},
    {"MaxPoolGrad", lower_max_pool_grad, 4},
    {"MaxPoolGradGrad", lower_max_pool_grad_grad, 4},
    {"MaxPoolGradGradV2", lower_max_pool_grad_grad, 4},
    {"MaxPoolGradV2", lower_max_pool_grad, 4},
    {"MaxPoolV2", lower_max_pool, 4},
    {0},
};
