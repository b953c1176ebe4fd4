// Ops that combine the elements along axes.
#include "base/numbers.h"
#include "lower/math/formula.h"
#include "lower/math/tables.h"

static sp_axes reduced_axes(sp_builder *b, const sp_call *call) {
  sp_ints listed = sp_ints_input(call, 1);
  sp_axes axes = 0;
  for (int64_t i = 0; i < listed.count; i++) {
    int axis = sp_checked_axis(b, listed.at[i], sp_input(call, 0)->type.rank);
    if (!sp_require(b, !(axes & sp_axis_bit(axis)), "axis %d is listed twice", axis)) return 0;
    axes |= sp_axis_bit(axis);
  }
  return axes;
}

static void set_reduced_output(sp_builder *b, sp_call *call, sp_value result, sp_axes axes) {
  if (sp_attr_bool(call->node, "keep_dims")) {
    sp_type kept = sp_input(call, 0)->type;
    for (int axis = 0; axis < kept.rank; axis++)
      if (axes & sp_axis_bit(axis)) kept.dims[axis] = 1;
    result = sp_reshape(b, result, &kept);
  }
  sp_set_narrowed_output(b, call, 0, result);
}

static void lower_reduction(sp_builder *b, sp_call *call) {
  sp_axes axes = reduced_axes(b, call);
  sp_value x = sp_widen(b, sp_input(call, 0));
  set_reduced_output(b, call, sp_reduce(b, sp_variant(call), x, axes), axes);
}

// The host sums integers in 64 bits, and a cluster in at least 32.
static sp_value widen_integers(sp_builder *b, const sp_call *call, sp_value x) {
  bool is_signed = sp_dtype_in(x->type.dtype, SP_SIGNED);
  if (sp_on_host(call) || sp_dtype_size(x->type.dtype) == 8)
    return sp_convert(b, x, is_signed ? SP_I64 : SP_U64);
  return sp_convert(b, x, is_signed ? SP_I32 : SP_U32);
}

static void lower_mean(sp_builder *b, sp_call *call) {
  sp_axes axes = reduced_axes(b, call);
  sp_value x = sp_widen(b, sp_input(call, 0));
  int64_t count = sp_reduced_count(x, axes);
  if (sp_dtype_in(x->type.dtype, SP_INTEGERS)) {
    x = widen_integers(b, call, x);
    if (sp_on_host(call)) count = sp_max_i64(count, 1);
  }
  set_reduced_output(b, call, sp_over(b, sp_sum(b, x, axes), (double)count), axes);
}

static void lower_euclidean_norm(sp_builder *b, sp_call *call) {
  sp_axes axes = reduced_axes(b, call);
  sp_value x = sp_widen(b, sp_input(call, 0));
  sp_value squares = sp_sum(b, sp_mul(b, x, sp_conjugate(b, x)), axes);
  if (sp_dtype_in(x->type.dtype, SP_INTEGERS)) squares = sp_convert(b, squares, SP_F64);
  set_reduced_output(b, call, sp_sqrt(b, squares), axes);
}

static void lower_l2_loss(sp_builder *b, sp_call *call) {
  sp_value x = sp_widen(b, sp_input(call, 0));
  sp_set_narrowed_output(b, call, 0, sp_over(b, sp_sum(b, sp_square(b, x), sp_every_axis(x)), 2));
}

// What combining nothing gives.
static sp_value identity_of(sp_builder *b, sp_function combine, sp_value like) {
  if (!sp_require_dtype_in(b, like, SP_PLAIN)) return like;
  uint64_t element;
  sp_store_identity(combine, like->type.dtype, &element);
  return sp_constant_from(b, &SP_SCALAR(like->type.dtype), &element);
}

static void lower_arg_extremum(sp_builder *b, sp_call *call) {
  sp_function combine = sp_variant(call);
  sp_value x = sp_input(call, 0);
  int axis = sp_checked_axis(b, sp_int_input(call, 1), x->type.rank);
  if (!sp_require(b, x->type.dims[axis] > 0, "axis %d of %s is empty, so it has no extremum", axis,
                  sp_type_text(&x->type).text))
    return;
  if (x->type.dtype == SP_BOOL) x = sp_convert(b, x, SP_U8);
  // TensorFlow's kernel passes over NaN.
  if (sp_on_host(call) && sp_dtype_in(x->type.dtype, SP_FLOATS))
    x = sp_select(b, sp_is_nan(b, x), identity_of(b, combine, x), x);
  sp_dtype index = sp_attr_type(call->node, "output_type");
  sp_set_output(call, 0, sp_argreduce(b, combine, x, axis, index));
}

static void lower_cumulative(sp_builder *b, sp_call *call) {
  sp_function combine = sp_variant(call);
  sp_value x = sp_widen(b, sp_input(call, 0));
  int axis = sp_checked_axis(b, sp_int_input(call, 1), x->type.rank);
  bool backwards = sp_attr_bool(call->node, "reverse");
  if (sp_attr_bool(call->node, "exclusive") && sp_type_elements(&x->type) > 0) {
    int64_t low[SP_MAX_RANK] = {0}, high[SP_MAX_RANK] = {0};
    low[axis] = backwards ? -1 : 1;
    high[axis] = -low[axis];
    x = sp_pad(b, x, identity_of(b, combine, x), low, high, NULL);
  }
  sp_set_narrowed_output(b, call, 0, sp_scan(b, combine, x, axis, backwards));
}

const sp_op sp_reduction_ops[] = {
    {"All", lower_reduction, SP_FN_AND},
    {"Any", lower_reduction, SP_FN_OR},
    {"ArgMax", lower_arg_extremum, SP_FN_MAX},
    {"ArgMin", lower_arg_extremum, SP_FN_MIN},
    {"Cumprod", lower_cumulative, SP_FN_MUL},
    {"Cumsum", lower_cumulative, SP_FN_ADD},
    {"CumulativeLogsumexp", lower_cumulative, SP_FN_LOGADDEXP},
    {"EuclideanNorm", lower_euclidean_norm},
    {"L2Loss", lower_l2_loss},
    {"Max", lower_reduction, SP_FN_MAX},
    {"Mean", lower_mean},
    {"Min", lower_reduction, SP_FN_MIN},
    {"Prod", lower_reduction, SP_FN_MUL},
    {"Sum", lower_reduction, SP_FN_ADD},
    {0},
};
