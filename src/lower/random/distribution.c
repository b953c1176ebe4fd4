#include "lower/random/distribution.h"

#include <math.h>

#include "lower/array/dims.h"
#include "lower/random/sequential.h"

static sp_value like(sp_builder *b, sp_value x, double value) {
  return sp_scalar(b, x->type.dtype, value);
}

static sp_dtype word_for(sp_dtype dtype) { return sp_dtype_size(dtype) == 8 ? SP_U64 : SP_U32; }

static int fraction_bits(sp_dtype dtype) {
  return dtype == SP_F64 ? 52 : dtype == SP_F32 ? 23 : dtype == SP_F16 ? 10 : 7;
}

// ---- Uniform ----

static sp_value draw_between(const sp_call *call, sp_random_stream stream, const sp_type *type) {
  sp_builder *b = call->builder;
  int first = sp_input_range(call->node, "minval").first;
  sp_value low = sp_one_element_input(call, first, "minval");
  sp_value high = sp_one_element_input(call, first + 1, "maxval");
  if (sp_on_host(call) && sp_type_elements(type) > 0) {
    const sp_tensor *ordered = sp_require_constant(b, sp_less(b, low, high), "minval");
    sp_require(b, ordered && sp_tensor_int(ordered, 0), "minval must be less than maxval");
  }
  sp_type words = sp_retyped(type, word_for(type->dtype));
  sp_value range = sp_sub(b, sp_convert(b, high, words.dtype), sp_convert(b, low, words.dtype));
  sp_value offset = sp_binary(b, SP_FN_REM, sp_random_bits(b, stream, &words), range);
  return sp_add(b, low, sp_convert(b, offset, type->dtype));
}

// XLA fills the fraction from the top of a word, except for float16. The CPU kernels fill it from
// the bottom, and take the first of a double's two words as the high one.
static sp_value draw_uniform(const sp_call *call, sp_random_stream stream, const sp_type *type) {
  sp_builder *b = call->builder;
  sp_type words = sp_retyped(type, word_for(type->dtype));
  sp_value bits = sp_random_bits(b, stream, &words);
  int kept = fraction_bits(type->dtype), width = 8 * (int)sp_dtype_size(words.dtype);
  if (sp_on_host(call) && type->dtype == SP_F64) {
    sp_value half = sp_int_like(b, bits, 32);
    bits = sp_or(b, sp_binary(b, SP_FN_SHL, bits, half), sp_binary(b, SP_FN_SHR, bits, half));
  }
  bits = sp_on_host(call) || type->dtype == SP_F16
             ? sp_and(b, bits, sp_int_like(b, bits, (INT64_C(1) << kept) - 1))
             : sp_binary(b, SP_FN_SHR, bits, sp_int_like(b, bits, width - kept));
  sp_value steps = sp_convert(b, bits, type->dtype);
  return sp_mul(b, steps, like(b, steps, ldexp(1, -kept)));
}

// ---- Normal, in a cluster ----

// Normal numbers come in pairs, which XLA lays along the first even axis, or else the longest.
// Gives the shape as [before, pairs, 2, after], and the size of that axis.
static sp_type paired_shape(const sp_type *type, int64_t *size) {
  if (type->rank == 0) {
    *size = 1;
    return SP_TYPE(type->dtype, 1, 1, 2, 1);
  }
  int chosen = 0;
  for (int axis = 1; axis < type->rank && type->dims[chosen] % 2; axis++)
    if (type->dims[axis] % 2 == 0 || type->dims[axis] > type->dims[chosen]) chosen = axis;
  *size = type->dims[chosen];
  return SP_TYPE(type->dtype, sp_type_span(type, 0, chosen), sp_ceil_div(*size, 2), 2,
                 sp_type_span(type, chosen + 1, type->rank));
}

// The Box-Muller transform.
static sp_value draw_normal(const sp_call *call, sp_random_stream stream, const sp_type *type) {
  sp_builder *b = call->builder;
  int64_t size;
  sp_type pairs = paired_shape(type, &size);
  sp_value u = draw_uniform(call, stream, &pairs);
  sp_value first = sp_max(b, sp_slice_axis(b, u, 2, 0, 1), like(b, u, SP_SMALLEST_UNIFORM));
  sp_value radius =
      sp_unary(b, SP_FN_SQRT, sp_mul(b, like(b, u, -2), sp_unary(b, SP_FN_LOG, first)));
  sp_value angle = sp_mul(b, like(b, u, 2 * M_PI), sp_slice_axis(b, u, 2, 1, 1));
  sp_value halves[] = {sp_mul(b, sp_unary(b, SP_FN_SIN, angle), radius),
                       sp_mul(b, sp_unary(b, SP_FN_COS, angle), radius)};
  sp_type even = SP_TYPE(type->dtype, pairs.dims[0], 2 * pairs.dims[1], pairs.dims[3]);
  sp_value normal = sp_reshape(b, sp_concat(b, halves, SP_LENGTH(halves), 2), &even);
  return sp_reshape(b, sp_slice_axis(b, normal, 1, 0, size), type);
}

static sp_value clamp(sp_builder *b, sp_value x, sp_value low, sp_value high) {
  return sp_min(b, sp_max(b, x, low), high);
}

sp_value sp_truncated_quantile(sp_builder *b, sp_value u, sp_value low, sp_value high) {
  sp_value root_two = like(b, u, M_SQRT2);
  sp_value from = sp_unary(b, SP_FN_ERF, sp_div(b, low, root_two));
  sp_value to = sp_unary(b, SP_FN_ERF, sp_div(b, high, root_two));
  double nearly_one = 1 - ldexp(1, -fraction_bits(u->type.dtype));
  sp_value level = clamp(b, sp_add(b, from, sp_mul(b, sp_sub(b, to, from), u)),
                         like(b, u, -nearly_one), like(b, u, nearly_one));
  return clamp(b, sp_mul(b, root_two, sp_unary(b, SP_FN_ERFINV, level)), low, high);
}

// ---- Any distribution ----

static sp_value draw_floats(const sp_call *call, sp_distribution distribution,
                            sp_random_stream stream, const sp_type *type) {
  sp_builder *b = call->builder;
  bool truncated = distribution == SP_DRAW_TRUNCATED_NORMAL;
  if (distribution == SP_DRAW_UNIFORM) return draw_uniform(call, stream, type);
  if (sp_on_host(call)) return sp_sequential_normal(b, stream, type, truncated);
  if (!truncated) return draw_normal(call, stream, type);
  sp_value u = draw_uniform(call, stream, type);
  return sp_truncated_quantile(b, u, like(b, u, -SP_TRUNCATION), like(b, u, SP_TRUNCATION));
}

sp_value sp_draw(const sp_call *call, sp_distribution distribution, sp_random_stream stream,
                 const sp_type *type) {
  sp_builder *b = call->builder;
  bool integers = distribution == SP_DRAW_BITS || distribution == SP_DRAW_BETWEEN;
  if (!sp_require(b, sp_dtype_in(type->dtype, integers ? SP_INTEGERS : SP_FLOATS),
                  "the op draws %s, not %s", integers ? "integers" : "floats",
                  sp_dtype_name(type->dtype)))
    return sp_fail_with(b, NULL);
  if (distribution == SP_DRAW_BITS) return sp_random_bits(b, stream, type);
  if (distribution == SP_DRAW_BETWEEN) return draw_between(call, stream, type);
  if (sp_on_host(call) || type->dtype != SP_BF16)
    return draw_floats(call, distribution, stream, type);

  // XLA draws float32 and cuts off the low half. Rounding could reach the end of the range.
  sp_type wide = sp_retyped(type, SP_F32), words = sp_retyped(type, SP_U32);
  sp_value bits = sp_bitcast(b, draw_floats(call, distribution, stream, &wide), &words);
  bits = sp_binary(b, SP_FN_SHR, bits, sp_int_like(b, bits, 16));
  return sp_bitcast(b, sp_convert(b, bits, SP_U16), type);
}

int64_t sp_blocks_to_draw(const sp_call *call, sp_distribution distribution, const sp_type *type) {
  if (sp_on_host(call)) return SP_BLOCKS_PER_DRAW * sp_type_elements(type);
  int64_t size;
  sp_type drawn = distribution == SP_DRAW_NORMAL ? paired_shape(type, &size) : *type;
  return sp_blocks_of_bits(&drawn);
}
