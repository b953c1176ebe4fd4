// Ops that round floats to the levels of a quantised type, for training that anticipates it.
// The order of operations is TensorFlow's, because it decides which way a near tie falls.
#include <float.h>
#include <inttypes.h>

#include "lower/math/formula.h"
#include "lower/math/tables.h"

// The limits of the range are the same along the `shared` axes of x.
typedef struct range {
  sp_value low, high;
  sp_axes shared;
} range;

enum { WHOLE_TENSOR = -1 };

static sp_axes all_but(sp_value x, int axis) {
  return axis == WHOLE_TENSOR ? sp_every_axis(x) : sp_every_axis(x) & ~sp_axis_bit(axis);
}

// The limits in the two inputs after x: scalars, or vectors along `axis`.
static range range_input(sp_builder *b, const sp_call *call, int x_index, int axis) {
  sp_value x = sp_input(call, x_index);
  range r = {sp_input(call, x_index + 1), sp_input(call, x_index + 2), all_but(x, axis)};
  sp_type shape = axis == WHOLE_TENSOR ? SP_SCALAR(0) : SP_TYPE(0, x->type.dims[axis]);
  sp_require_dims(b, r.low, &shape, "the minimum");
  sp_require_dims(b, r.high, &shape, "the maximum");
  return r;
}

static sp_value round_half_up(sp_builder *b, sp_value x) { return sp_floor(b, sp_plus(b, x, 0.5)); }

// ---- FakeQuant: evenly spaced levels, shifted so that one is exactly zero ----

enum { ARGS, VARS, PER_CHANNEL };

typedef struct levels {
  range range;
  sp_value step, inverse_step;
  sp_value unset; // Both limits are zero, as they are before any statistics have been gathered.
} levels;

static range requested_range(sp_builder *b, const sp_call *call, int x_index) {
  sp_value x = sp_input(call, x_index);
  if (sp_variant(call) == VARS) return range_input(b, call, x_index, WHOLE_TENSOR);
  if (sp_variant(call) == PER_CHANNEL) {
    sp_require(b, x->type.rank > 0, "the inputs must have an axis of channels");
    return range_input(b, call, x_index, x->type.rank - 1);
  }
  float low = sp_attr_float(call->node, "min"), high = sp_attr_float(call->node, "max");
  sp_require(b, low < high, "min must be smaller than max");
  return (range){sp_number(b, x, low), sp_number(b, x, high), sp_every_axis(x)};
}

static levels nudged_levels(sp_builder *b, const sp_call *call, int x_index) {
  range r = requested_range(b, call, x_index);
  int64_t bits = sp_attr_int(call->node, "num_bits");
  if (!sp_require(b, bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, but is %" PRId64,
                  bits))
    bits = 2;
  sp_value first = sp_number(b, r.low, sp_attr_bool(call->node, "narrow_range"));
  sp_value last = sp_number(b, r.low, (1 << bits) - 1);
  sp_value width = sp_sub(b, r.high, r.low), steps = sp_sub(b, last, first);
  sp_value step = sp_div(b, width, steps);
  sp_value zero = sp_clamp(b, sp_sub(b, first, sp_div(b, r.low, step)), first, last);
  zero = round_half_up(b, zero);
  return (levels){
      {sp_mul(b, sp_sub(b, first, zero), step), sp_mul(b, sp_sub(b, last, zero), step), r.shared},
      step,
      sp_div(b, steps, width),
      sp_and(b, sp_is_zero(b, r.low), sp_is_zero(b, r.high)),
  };
}

static void lower_fake_quant(sp_builder *b, sp_call *call) {
  levels l = nudged_levels(b, call, 0);
  sp_value low = l.range.low;
  sp_value offset = sp_sub(b, sp_clamp(b, sp_input(call, 0), low, l.range.high), low);
  if (!sp_on_host(call)) {
    sp_value level = round_half_up(b, sp_mul(b, offset, sp_reciprocal(b, l.step)));
    sp_set_output(call, 0, sp_add(b, sp_mul(b, level, l.step), low));
    return;
  }
  sp_value zero = round_half_up(b, sp_mul(b, sp_neg(b, low), l.inverse_step));
  sp_value place =
      sp_variant(call) == ARGS ? sp_mul(b, offset, l.inverse_step) : sp_div(b, offset, l.step);
  sp_value level = round_half_up(b, sp_sub(b, place, zero));
  sp_set_output(call, 0, sp_unless(b, l.unset, sp_mul(b, level, l.step)));
}

// The gradient goes to x inside the range, and otherwise to the limit that x passed.
static void lower_fake_quant_grad(sp_builder *b, sp_call *call) {
  levels l = nudged_levels(b, call, 1);
  range r = l.range;
  sp_value x = sp_input(call, 1), dy = sp_input_like(b, call, 0, x);
  sp_value passes = sp_between(b, x, r.low, r.high);
  if (sp_on_host(call)) passes = sp_or(b, passes, l.unset);
  sp_set_output(call, 0, sp_only_if(b, passes, dy));
  if (sp_variant(call) == ARGS) return;
  sp_set_output(call, 1, sp_sum(b, sp_only_if(b, sp_less(b, x, r.low), dy), r.shared));
  sp_set_output(call, 2, sp_sum(b, sp_only_if(b, sp_greater(b, x, r.high), dy), r.shared));
}

// ---- QuantizeAndDequantize: integers times a scale ----

static int channel_axis(sp_builder *b, const sp_call *call, sp_value x) {
  int64_t axis = sp_attr_int(call->node, "axis");
  bool valid = sp_require(b, axis >= WHOLE_TENSOR && axis < x->type.rank,
                          "axis must be -1 or one of the input's %d axes, but is %" PRId64,
                          x->type.rank, axis);
  return valid ? (int)axis : WHOLE_TENSOR;
}

// The least and the greatest integer.
static range integer_range(sp_builder *b, const sp_call *call, sp_value like) {
  bool is_signed = sp_attr_bool(call->node, "signed_input");
  sp_value bits = sp_input_count(call) > 3
                      ? sp_input(call, 3)
                      : sp_int_scalar(b, SP_I64, sp_attr_int(call->node, "num_bits"));
  if (sp_on_host(call)) sp_require_constant(b, bits, "num_bits");
  if (sp_require_rank(b, bits, 0, "num_bits") && bits->value) {
    int64_t count = sp_tensor_int(bits->value, 0), most = 62 - is_signed;
    sp_require(b, count > 0 && count <= most,
               "num_bits must be from 1 to %" PRId64 ", but is %" PRId64, most, count);
  }
  sp_value shift = sp_plus(b, sp_convert(b, bits, SP_I64), -is_signed);
  sp_value end = sp_binary(b, SP_FN_SHL, sp_int_scalar(b, SP_I64, 1), shift);
  sp_value least = is_signed ? sp_plus(b, sp_neg(b, end), sp_attr_bool(call->node, "narrow_range"))
                             : sp_number(b, end, 0);
  return (range){sp_convert(b, least, like->type.dtype),
                 sp_convert(b, sp_plus(b, end, -1), like->type.dtype)};
}

static range real_range(sp_builder *b, const sp_call *call, sp_value x) {
  int axis = channel_axis(b, call, x);
  sp_axes shared = all_but(x, axis);
  if (!sp_attr_bool(call->node, "range_given"))
    return (range){sp_reduce(b, SP_FN_MIN, x, shared), sp_reduce(b, SP_FN_MAX, x, shared), shared};
  range r = range_input(b, call, 0, axis);
  if (sp_on_host(call))
    sp_require(b, sp_first_true(b, sp_greater(b, r.low, r.high)) < 0,
               "input_min must not be greater than input_max");
  return r;
}

// The scale that takes `limit` to `integer`; the largest number if no positive one does.
static sp_value scale_onto(sp_builder *b, sp_value limit, sp_value integer) {
  sp_dtype dtype = limit->type.dtype;
  double largest = dtype == SP_F16    ? 0x1.ffcp15
                   : dtype == SP_BF16 ? 0x1.fep127
                   : dtype == SP_F32  ? FLT_MAX
                                      : DBL_MAX;
  return sp_select(b, sp_is_positive(b, sp_mul(b, integer, limit)), sp_div(b, integer, limit),
                   sp_number(b, limit, largest));
}

static void lower_round_trip(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (!sp_require_dtype_in(b, x, SP_FLOATS)) return;
  range integers = integer_range(b, call, x), r = real_range(b, call, x);
  sp_value by_low = scale_onto(b, r.low, integers.low),
           by_high = scale_onto(b, r.high, integers.high);
  sp_value low_binds = sp_less(b, by_low, by_high);
  sp_value step =
      sp_select(b, low_binds, sp_div(b, r.low, integers.low), sp_div(b, r.high, integers.high));
  if (sp_attr_bool(call->node, "range_given")) {
    sp_value low = sp_select(b, low_binds, r.low, sp_mul(b, integers.low, step));
    sp_value high = sp_select(b, low_binds, sp_mul(b, integers.high, step), r.high);
    x = sp_clamp(b, x, sp_spread_over(b, low, x, r.shared), sp_spread_over(b, high, x, r.shared));
  }
  x = sp_mul(b, x, sp_spread_over(b, sp_min(b, by_low, by_high), x, r.shared));
  bool half_up =
      sp_find_attr(call->node, "round_mode") && sp_attr_is(call->node, "round_mode", "HALF_UP");
  x = half_up ? round_half_up(b, x) : sp_unary(b, SP_FN_ROUND, x);
  sp_set_output(call, 0, sp_mul(b, x, sp_spread_over(b, step, x, r.shared)));
}

static void lower_round_trip_grad(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 1), dy = sp_input_like(b, call, 0, x);
  range r = range_input(b, call, 1, channel_axis(b, call, x));
  sp_value passes = sp_between(b, x, sp_spread_over(b, r.low, x, r.shared),
                               sp_spread_over(b, r.high, x, r.shared));
  sp_set_output(call, 0, sp_only_if(b, passes, dy));
  sp_set_output(call, 1, sp_full_like(b, r.low, 0));
  sp_set_output(call, 2, sp_full_like(b, r.high, 0));
}

const sp_op sp_quantize_ops[] = {
    {"FakeQuantWithMinMaxArgs", lower_fake_quant, ARGS},
    {"FakeQuantWithMinMaxArgsGradient", lower_fake_quant_grad, ARGS},
    {"FakeQuantWithMinMaxVars", lower_fake_quant, VARS},
    {"FakeQuantWithMinMaxVarsGradient", lower_fake_quant_grad, VARS},
    {"FakeQuantWithMinMaxVarsPerChannel", lower_fake_quant, PER_CHANNEL},
    {"FakeQuantWithMinMaxVarsPerChannelGradient", lower_fake_quant_grad, PER_CHANNEL},
    {"QuantizeAndDequantizeV2", lower_round_trip},
    {"QuantizeAndDequantizeV3", lower_round_trip},
    {"QuantizeAndDequantizeV4", lower_round_trip},
    {"QuantizeAndDequantizeV4Grad", lower_round_trip_grad},
    {0},
};
