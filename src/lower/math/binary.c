// Elementwise functions of two tensors, which broadcast against each other.
#include <math.h>

#include "base/text.h"
#include "lower/math/formula.h"
#include "lower/math/tables.h"

static void lower_function(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_binary(b, sp_variant(call), sp_input(call, 0), sp_input(call, 1)));
}

static sp_status *join_strings(const sp_tensor *x, const sp_tensor *y, sp_tensor *out) {
  sp_status *status = NULL;
  sp_text joined = {0};
  for (int64_t i = 0; !status && i < sp_type_elements(&out->type); i++) {
    sp_bytes first = ((const sp_bytes *)x->data)[i], second = ((const sp_bytes *)y->data)[i];
    joined.size = 0;
    sp_text_append(&joined, first.data, first.size);
    sp_text_append(&joined, second.data, second.size);
    status = sp_text_check(&joined);
    if (!status) status = sp_tensor_set_string(out, i, (sp_bytes){joined.data, joined.size});
  }
  sp_text_free(&joined);
  return status;
}

// Add also joins strings, which are always constants here.
static void lower_add(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), y = sp_input(call, 1);
  if (x->type.dtype != SP_STRING) {
    lower_function(b, call);
    return;
  }
  sp_type type = sp_broadcast_types(b, &x->type, &y->type);
  const sp_tensor *first = sp_require_constant(b, sp_broadcast_to(b, x, &type), "a string");
  const sp_tensor *second = sp_require_constant(b, sp_broadcast_to(b, y, &type), "a string");
  sp_tensor *joined = NULL;
  if (first && second) sp_fail_with(b, sp_tensor_create(&type, &joined));
  if (joined) sp_fail_with(b, join_strings(first, second, joined));
  sp_set_output(call, 0, sp_constant(b, joined));
  sp_tensor_release(joined);
}

static void lower_swapped(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_binary(b, sp_variant(call), sp_input(call, 1), sp_input(call, 0)));
}

void sp_lower_add_tensors(sp_builder *b, sp_call *call) {
  if (!sp_require(b, sp_input_count(call) > 0, "there must be at least one input")) return;
  sp_value sum = sp_widen(b, sp_input(call, 0));
  for (int i = 1; i < sp_input_count(call); i++)
    sum = sp_add(b, sum, sp_widen(b, sp_input_like(b, call, i, sum)));
  sp_set_narrowed_output(b, call, 0, sum);
}

static void lower_squared_difference(sp_builder *b, sp_call *call) {
  sp_value difference = sp_sub(b, sp_input(call, 0), sp_input(call, 1));
  sp_set_output(call, 0, sp_mul(b, sp_conjugate(b, difference), difference));
}

// ---- Division and powers ----

// Whether the integers in input 1 have to be valid. A cluster computes some answer for any.
static bool checks_integers(const sp_call *call) {
  const sp_type *x = &sp_input(call, 0)->type;
  return sp_on_host(call) && sp_dtype_in(x->dtype, SP_INTEGERS) && sp_type_elements(x) > 0;
}

static sp_value divisor(sp_builder *b, const sp_call *call) {
  sp_value y = sp_input(call, 1);
  if (checks_integers(call))
    sp_require(b, sp_first_true(b, sp_is_zero(b, y)) < 0, "integer division by zero");
  return y;
}

static void lower_division(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_binary(b, sp_variant(call), sp_input(call, 0), divisor(b, call)));
}

// Whether a truncating division that left this remainder rounded its quotient up.
static sp_value rounded_up(sp_builder *b, sp_value remainder, sp_value y) {
  sp_value signs_differ = sp_not_equal(b, sp_is_negative(b, remainder), sp_is_negative(b, y));
  return sp_and(b, signs_differ, sp_not_equal(b, remainder, sp_number(b, y, 0)));
}

static void lower_floor_div(sp_builder *b, sp_call *call) {
  sp_value x = sp_widen(b, sp_input(call, 0)), y = sp_widen(b, divisor(b, call));
  sp_value quotient = sp_div(b, x, y);
  if (sp_dtype_in(x->type.dtype, SP_SIGNED)) {
    sp_value remainder = sp_sub(b, x, sp_mul(b, quotient, y));
    quotient = sp_sub(b, quotient, sp_convert(b, rounded_up(b, remainder, y), x->type.dtype));
  } else if (!sp_dtype_in(x->type.dtype, SP_UNSIGNED)) {
    quotient = sp_unary(b, SP_FN_FLOOR, quotient);
  }
  sp_set_narrowed_output(b, call, 0, quotient);
}

static void lower_floor_mod(sp_builder *b, sp_call *call) {
  sp_value y = divisor(b, call), remainder = sp_binary(b, SP_FN_REM, sp_input(call, 0), y);
  sp_value too_far = rounded_up(b, remainder, y);
  sp_set_output(call, 0, sp_select(b, too_far, sp_add(b, remainder, y), remainder));
}

static void lower_truncate_div(sp_builder *b, sp_call *call) {
  sp_value quotient = sp_div(b, sp_input(call, 0), divisor(b, call));
  if (!sp_dtype_in(quotient->type.dtype, SP_INTEGERS)) {
    sp_value up = sp_unary(b, SP_FN_CEIL, quotient), down = sp_unary(b, SP_FN_FLOOR, quotient);
    quotient = sp_select(b, sp_is_negative(b, quotient), up, down);
  }
  sp_set_output(call, 0, quotient);
}

// NaN unless it is a real scalar that follows from constants.
static double constant_exponent(sp_builder *b, sp_value y) {
  if (!sp_is_constant(y) || y->type.rank > 0 || !sp_dtype_in(y->type.dtype, SP_REALS)) return NAN;
  const sp_tensor *known = sp_require_constant(b, y, "the exponent");
  return known ? sp_tensor_real(known, 0) : NAN;
}

// Losses and GELU are written with squares and cubes, and products are far cheaper than pow.
static sp_value power(sp_builder *b, sp_value x, sp_value y) {
  double exponent = constant_exponent(b, y);
  if (exponent == 1) return x;
  if (exponent == 2) return sp_square(b, x);
  if (exponent != 3) return sp_binary(b, SP_FN_POW, x, y);
  sp_value wide = sp_widen(b, x);
  return sp_convert(b, sp_mul(b, sp_square(b, wide), wide), x->type.dtype);
}

static void lower_pow(sp_builder *b, sp_call *call) {
  if (checks_integers(call))
    sp_require(b, sp_first_true(b, sp_is_negative(b, sp_input(call, 1))) < 0,
               "an integer cannot be raised to a negative power; cast it to a float first");
  sp_set_output(call, 0, power(b, sp_input(call, 0), sp_input(call, 1)));
}

// ---- Functions for which a zero operand beats NaN and infinity ----

static void lower_no_nan(sp_builder *b, sp_call *call) {
  sp_value y = sp_input(call, 1), z = sp_binary(b, sp_variant(call), sp_input(call, 0), y);
  sp_set_output(call, 0, sp_unless(b, sp_is_zero(b, y), z));
}

static void lower_xdivy(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), z = sp_div(b, x, sp_input(call, 1));
  sp_set_output(call, 0, sp_unless(b, sp_is_zero(b, x), z));
}

static void lower_xlogy(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_value z = sp_mul(b, x, sp_unary(b, sp_variant(call), sp_input(call, 1)));
  sp_set_output(call, 0, sp_unless(b, sp_is_zero(b, x), z));
}

// ---- Comparisons ----

static bool can_broadcast(const sp_type *x, const sp_type *y) {
  for (int i = x->rank - 1, j = y->rank - 1; i >= 0 && j >= 0; i--, j--)
    if (x->dims[i] != y->dims[j] && x->dims[i] != 1 && y->dims[j] != 1) return false;
  return true;
}

static void lower_equality(sp_builder *b, sp_call *call) {
  if (sp_attr_bool(call->node, "incompatible_shape_error") ||
      can_broadcast(&sp_input(call, 0)->type, &sp_input(call, 1)->type))
    lower_function(b, call);
  else sp_set_output(call, 0, sp_scalar(b, SP_BOOL, sp_variant(call) == SP_FN_NE));
}

static void lower_approximate_equal(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_value distance = sp_abs(b, sp_sub(b, x, sp_input_like(b, call, 1, x)));
  sp_value tolerance = sp_number(b, distance, sp_attr_float(call->node, "tolerance"));
  sp_function within = sp_on_host(call) ? SP_FN_LE : SP_FN_LT;
  sp_set_output(call, 0, sp_binary(b, within, distance, tolerance));
}

// ---- Bits ----

// The host clamps the amount, where a cluster shifts every bit out.
static void lower_shift(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), amount = sp_input(call, 1);
  if (sp_on_host(call)) {
    sp_value most = sp_number(b, x, 8 * (double)sp_dtype_size(x->type.dtype) - 1);
    amount = sp_min(b, sp_max(b, amount, sp_number(b, x, 0)), most);
  }
  sp_set_output(call, 0, sp_binary(b, sp_variant(call), x, amount));
}

// Floats of one sign are ordered like their bits, so a neighbour is one integer away.
static void lower_next_after(sp_builder *b, sp_call *call) {
  sp_value from = sp_input(call, 0), to = sp_input(call, 1);
  if (!sp_require_dtype_in(b, from, SP_FLOATS)) return;
  sp_dtype dtype = from->type.dtype;
  sp_dtype integer = dtype == SP_F64 ? SP_I64 : dtype == SP_F32 ? SP_I32 : SP_I16;
  sp_value rises = sp_less(b, from, to);

  // A zero first takes the sign of the direction, so that the step leads away from it.
  sp_value signed_zero = sp_select(b, rises, sp_number(b, from, 0.0), sp_number(b, from, -0.0));
  sp_value start = sp_select(b, sp_is_zero(b, from), signed_zero, from);
  sp_type as_bits = start->type;
  as_bits.dtype = integer;
  sp_value bits = sp_bitcast(b, start, &as_bits);
  sp_value inward = sp_equal(b, rises, sp_is_negative(b, bits));
  sp_value step = sp_select(b, inward, sp_number(b, bits, -1), sp_number(b, bits, 1));
  sp_value next = sp_bitcast(b, sp_add(b, bits, step), &start->type);

  sp_value unordered = sp_or(b, sp_is_nan(b, from), sp_is_nan(b, to));
  next = sp_select(b, unordered, sp_number(b, from, NAN), next);
  sp_set_output(call, 0, sp_select(b, sp_equal(b, from, to), to, next));
}

const sp_op sp_binary_ops[] = {
    {"AccumulateNV2", sp_lower_add_tensors},
    {"Add", lower_add, SP_FN_ADD},
    {"AddV2", lower_function, SP_FN_ADD},
    {"ApproximateEqual", lower_approximate_equal},
    {"Atan2", lower_function, SP_FN_ATAN2},
    {"BitwiseAnd", lower_function, SP_FN_AND},
    {"BitwiseOr", lower_function, SP_FN_OR},
    {"BitwiseXor", lower_function, SP_FN_XOR},
    {"Complex", lower_function, SP_FN_COMPLEX},
    {"Div", lower_division, SP_FN_DIV},
    {"DivNoNan", lower_no_nan, SP_FN_DIV},
    {"Equal", lower_equality, SP_FN_EQ},
    {"FloorDiv", lower_floor_div},
    {"FloorMod", lower_floor_mod},
    {"Greater", lower_swapped, SP_FN_LT},
    {"GreaterEqual", lower_swapped, SP_FN_LE},
    {"LeftShift", lower_shift, SP_FN_SHL},
    {"Less", lower_function, SP_FN_LT},
    {"LessEqual", lower_function, SP_FN_LE},
    {"LogicalAnd", lower_function, SP_FN_AND},
    {"LogicalOr", lower_function, SP_FN_OR},
    {"Maximum", lower_function, SP_FN_MAX},
    {"Minimum", lower_function, SP_FN_MIN},
    {"Mod", lower_division, SP_FN_REM},
    {"Mul", lower_function, SP_FN_MUL},
    {"MulNoNan", lower_no_nan, SP_FN_MUL},
    {"NextAfter", lower_next_after},
    {"NotEqual", lower_equality, SP_FN_NE},
    {"Pow", lower_pow},
    {"RealDiv", lower_division, SP_FN_DIV},
    {"RightShift", lower_shift, SP_FN_SHR},
    {"SquaredDifference", lower_squared_difference},
    {"Sub", lower_function, SP_FN_SUB},
    {"TruncateDiv", lower_truncate_div},
    {"TruncateMod", lower_division, SP_FN_REM},
    {"Xdivy", lower_xdivy},
    {"Xlog1py", lower_xlogy, SP_FN_LOG1P},
    {"Xlogy", lower_xlogy, SP_FN_LOG},
    {0},
};
