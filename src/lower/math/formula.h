// The vocabulary that numerical lowerings are written in, beyond the builder's own.
#pragma once

#include "lower/call.h"

// ---- Elementwise ----

// A scalar with the dtype of `like`.
static inline sp_value sp_number(sp_builder *b, sp_value like, double value) {
  return sp_scalar(b, like->type.dtype, value);
}

#define SP_DEFINE_UNARY(name, FUNCTION)                                                            \
  static inline sp_value sp_##name(sp_builder *b, sp_value x) {                                    \
    return sp_unary(b, SP_FN_##FUNCTION, x);                                                       \
  }
SP_DEFINE_UNARY(neg, NEG)
SP_DEFINE_UNARY(abs, ABS)
SP_DEFINE_UNARY(sign, SIGN)
SP_DEFINE_UNARY(not, NOT)
SP_DEFINE_UNARY(floor, FLOOR)
SP_DEFINE_UNARY(sqrt, SQRT)
SP_DEFINE_UNARY(rsqrt, RSQRT)
SP_DEFINE_UNARY(exp, EXP)
SP_DEFINE_UNARY(log, LOG)
#undef SP_DEFINE_UNARY

static inline sp_value sp_square(sp_builder *b, sp_value x) { return sp_mul(b, x, x); }
static inline sp_value sp_plus(sp_builder *b, sp_value x, double addend) {
  return sp_add(b, x, sp_number(b, x, addend));
}
static inline sp_value sp_times(sp_builder *b, sp_value x, double factor) {
  return sp_mul(b, x, sp_number(b, x, factor));
}
static inline sp_value sp_over(sp_builder *b, sp_value x, double divisor) {
  return sp_div(b, x, sp_number(b, x, divisor));
}
static inline sp_value sp_one_minus(sp_builder *b, sp_value x) {
  return sp_sub(b, sp_number(b, x, 1), x);
}
static inline sp_value sp_reciprocal(sp_builder *b, sp_value x) {
  return sp_div(b, sp_number(b, x, 1), x);
}
static inline sp_value sp_clamp(sp_builder *b, sp_value x, sp_value low, sp_value high) {
  return sp_max(b, sp_min(b, x, high), low);
}
static inline sp_value sp_is_zero(sp_builder *b, sp_value x) {
  return sp_equal(b, x, sp_number(b, x, 0));
}
static inline sp_value sp_is_positive(sp_builder *b, sp_value x) {
  return sp_greater(b, x, sp_number(b, x, 0));
}
static inline sp_value sp_is_negative(sp_builder *b, sp_value x) {
  return sp_less(b, x, sp_number(b, x, 0));
}
static inline sp_value sp_is_nan(sp_builder *b, sp_value x) { return sp_not_equal(b, x, x); }
sp_value sp_is_finite(sp_builder *b, sp_value x);

// x where `condition` holds and 0 elsewhere, even where x is NaN; and the other way round.
static inline sp_value sp_only_if(sp_builder *b, sp_value condition, sp_value x) {
  return sp_select(b, condition, x, sp_number(b, x, 0));
}
static inline sp_value sp_unless(sp_builder *b, sp_value condition, sp_value x) {
  return sp_select(b, condition, sp_number(b, x, 0), x);
}

// A real number is its own conjugate.
sp_value sp_conjugate(sp_builder *b, sp_value x);

// ---- Precision ----

// 16-bit floats as float32; anything else as it is.
sp_value sp_widen(sp_builder *b, sp_value x);
// Input `index`, which must be of floats, as float64.
sp_value sp_precise_input(sp_builder *b, const sp_call *call, int index);
// Converts `value` to the dtype that the signature gives that output.
void sp_set_narrowed_output(sp_builder *b, sp_call *call, int index, sp_value value);

// ---- Axes ----

static inline sp_axes sp_axis_bit(int axis) { return 1U << axis; }
static inline sp_axes sp_every_axis(sp_value x) { return (1U << x->type.rank) - 1; }

static inline sp_value sp_sum(sp_builder *b, sp_value x, sp_axes axes) {
  return sp_reduce(b, SP_FN_ADD, x, axes);
}
// How many elements a reduction over `axes` combines into each result.
int64_t sp_reduced_count(sp_value x, sp_axes axes);
// The opposite of a reduction: repeats x along those `axes` of `like`.
sp_value sp_spread_over(sp_builder *b, sp_value x, sp_value like, sp_axes axes);

// ---- Checks. Each is false after any error, like sp_require. ----

bool sp_require_dtype_in(sp_builder *b, sp_value x, unsigned set);
// Input `index`, which must have the shape of `like`.
sp_value sp_input_like(sp_builder *b, const sp_call *call, int index, sp_value like);

// The row-major index of the first true element of a constant; -1 if there is none or on error.
int64_t sp_first_true(sp_builder *b, sp_value flags);
