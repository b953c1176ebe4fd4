// Rounding to fewer bits, and lining two operands up for an elementwise op.
#include <math.h>

#include "lower/math/formula.h"
#include "lower/xla/geometry.h"
#include "lower/xla/tables.h"

typedef struct float_format {
  sp_dtype word;
  int exponent_bits, mantissa_bits;
} float_format;

static float_format format_of(sp_dtype dtype) {
  switch (dtype) {
  case SP_F16: return (float_format){SP_U16, 5, 10};
  case SP_BF16: return (float_format){SP_U16, 8, 7};
  case SP_F32: return (float_format){SP_U32, 8, 23};
  default: return (float_format){SP_U64, 11, 52};
  }
}

// Clears the lowest `lost` bits, rounding to nearest and ties to even.
static sp_value round_off(sp_builder *b, sp_value bits, int lost) {
  int64_t unit = INT64_C(1) << lost;
  sp_value odd =
      sp_and(b, sp_binary(b, SP_FN_SHR, bits, sp_int_like(b, bits, lost)), sp_int_like(b, bits, 1));
  sp_value bias = sp_add(b, odd, sp_int_like(b, bits, unit / 2 - 1));
  return sp_and(b, sp_add(b, bits, bias), sp_int_like(b, bits, -unit));
}

// What a narrower exponent cannot hold becomes infinity or zero, without subnormal numbers.
static sp_value limit_exponent(sp_builder *b, sp_value bits, float_format format, int kept) {
  int64_t unit = INT64_C(1) << format.mantissa_bits;
  int64_t bias = (INT64_C(1) << (format.exponent_bits - 1)) - 1,
          reach = (INT64_C(1) << (kept - 1)) - 1;
  int64_t infinity = (2 * bias + 1) * unit;
  sp_value exponent = sp_and(b, bits, sp_int_like(b, bits, infinity));
  sp_value sign = sp_and(b, bits, sp_int_like(b, bits, ~(infinity | (unit - 1))));
  sp_value overflows = sp_greater(b, exponent, sp_int_like(b, bits, (bias + reach) * unit));
  sp_value underflows = sp_less_equal(b, exponent, sp_int_like(b, bits, (bias - reach) * unit));
  return sp_select(b, overflows, sp_or(b, sign, sp_int_like(b, bits, infinity)),
                   sp_select(b, underflows, sign, bits));
}

static void lower_reduce_precision(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int64_t exponent = sp_attr_int(call->node, "exponent_bits"),
          mantissa = sp_attr_int(call->node, "mantissa_bits");
  if (!sp_require_dtype_in(b, x, SP_FLOATS) ||
      !sp_require(b, exponent >= 1 && mantissa >= 0,
                  "exponent_bits must be at least 1, and mantissa_bits at least 0"))
    return;
  float_format format = format_of(x->type.dtype);
  sp_type words = x->type;
  words.dtype = format.word;
  sp_value bits = sp_bitcast(b, x, &words);
  if (mantissa < format.mantissa_bits)
    bits = round_off(b, bits, format.mantissa_bits - (int)mantissa);
  if (exponent < format.exponent_bits) bits = limit_exponent(b, bits, format, (int)exponent);
  sp_value nan = mantissa ? x : sp_number(b, x, INFINITY); // NaN needs a bit of the mantissa.
  sp_set_output(call, 0, sp_select(b, sp_is_nan(b, x), nan, sp_bitcast(b, bits, &x->type)));
}

// The operand of lower rank gains axes of size 1, around those that broadcast_dims gives it.
static void lower_broadcast_helper(sp_builder *b, sp_call *call) {
  int lower = sp_input(call, 0)->type.rank < sp_input(call, 1)->type.rank ? 0 : 1;
  sp_value x = sp_input(call, lower), other = sp_input(call, 1 - lower);
  sp_ints listed = sp_ints_input(call, 2);
  sp_axis_list axes = {other->type.rank};
  sp_list_axes(b, &axes, listed.at, (size_t)listed.count, "broadcast_dims");
  if (!sp_require(b, axes.count == x->type.rank || (!axes.count && x->type.rank == axes.rank),
                  "broadcast_dims must have an entry for each axis of %s",
                  sp_type_text(&x->type).text))
    return;
  sp_type shape = other->type;
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = 1;
  for (int i = 0; i < axes.count; i++) {
    sp_require(b, !i || axes.at[i - 1] < axes.at[i], "broadcast_dims must be sorted");
    shape.dims[axes.at[i]] = x->type.dims[i];
  }
  sp_set_output(call, lower, axes.count ? sp_reshape(b, x, &shape) : x);
  sp_set_output(call, 1 - lower, other);
}

const sp_op sp_xla_element_ops[] = {
    {"XlaReducePrecision", lower_reduce_precision},
    {"XlaBroadcastHelper", lower_broadcast_helper},
    {0},
};
