// Changing the element type, by value or by bits.
#include "lower/math/formula.h"
#include "lower/math/tables.h"

// 0 for anything but a float.
static int fraction_bits(sp_dtype dtype) {
  switch (dtype) {
  case SP_BF16: return 7;
  case SP_F16: return 10;
  case SP_C64:
  case SP_F32: return 23;
  case SP_F64: return 52;
  default: return 0;
  }
}

// Clears the bits that a conversion to `dtype` would round. NaN could turn into infinity that way.
static sp_value truncate_for(sp_builder *b, sp_value x, sp_dtype dtype) {
  sp_dtype source = x->type.dtype;
  int excess = fraction_bits(source) - fraction_bits(dtype);
  if ((source != SP_F32 && source != SP_F64) || !fraction_bits(dtype) || excess <= 0) return x;

  sp_type as_bits = x->type;
  as_bits.dtype = source == SP_F32 ? SP_I32 : SP_I64;
  sp_value mask = sp_int_scalar(b, as_bits.dtype, -(INT64_C(1) << excess));
  sp_value cleared = sp_bitcast(b, sp_and(b, sp_bitcast(b, x, &as_bits), mask), &x->type);
  return sp_select(b, sp_is_nan(b, x), x, cleared);
}

static void lower_cast(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_dtype dtype = sp_attr_type(call->node, "DstT");
  if (sp_attr_bool(call->node, "Truncate")) x = truncate_for(b, x, dtype);
  sp_set_output(call, 0, sp_convert(b, x, dtype));
}

// A narrower type adds a last axis that holds the pieces, and a wider one consumes that axis.
static void lower_bitcast(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_type type = x->type;
  type.dtype = sp_attr_type(call->node, "type");
  if (!sp_require(b, sp_dtype_in(x->type.dtype, SP_NUMBERS) && sp_dtype_in(type.dtype, SP_NUMBERS),
                  "only numbers can be bitcast, not %s to %s", sp_dtype_name(x->type.dtype),
                  sp_dtype_name(type.dtype)))
    return;

  int from = (int)sp_dtype_size(x->type.dtype), to = (int)sp_dtype_size(type.dtype);
  if (from > to) {
    if (!sp_require(b, type.rank < SP_MAX_RANK, "the result would have more than %d axes",
                    SP_MAX_RANK))
      return;
    type.dims[type.rank++] = from / to;
  } else if (from < to) {
    if (!sp_require(b, type.rank > 0 && type.dims[type.rank - 1] == to / from,
                    "a bitcast of %s to %s needs a last axis of size %d",
                    sp_type_text(&x->type).text, sp_dtype_name(type.dtype), to / from))
      return;
    type.dims[--type.rank] = 0;
  }
  sp_set_output(call, 0, sp_bitcast(b, x, &type));
}

const sp_op sp_cast_ops[] = {
    {"Bitcast", lower_bitcast},
    {"Cast", lower_cast},
    {0},
};
