// Elementwise functions. Where StableHLO leaves a result to the implementation, they spell it out.
#include <math.h>

#include "stablehlo/ops.h"

// ---- Filled tensors ----

static sp_hlo filled(sp_hlo_writer *w, const sp_type *type, const void *element) {
  if (sp_hlo_is_empty(type)) return sp_hlo_splat(w, type, element);
  return sp_hlo_broadcast(w, sp_hlo_splat(w, &SP_SCALAR(type->dtype), element), type, NULL);
}

sp_hlo sp_hlo_full(sp_hlo_writer *w, const sp_type *type, double number) {
  _Alignas(8) char element[8];
  sp_store_real(type->dtype, number, element);
  return filled(w, type, element);
}

sp_hlo sp_hlo_full_int(sp_hlo_writer *w, const sp_type *type, int64_t integer) {
  _Alignas(8) char element[8];
  sp_store_int(type->dtype, integer, element);
  return filled(w, type, element);
}

sp_hlo sp_hlo_identity(sp_hlo_writer *w, sp_function function, const sp_type *type) {
  _Alignas(8) char element[8];
  sp_store_identity(function, type->dtype, element);
  return filled(w, type, element);
}

// ---- Comparing ----

sp_hlo sp_hlo_compare(sp_hlo_writer *w, const char *direction, sp_hlo x, sp_hlo y) {
  sp_type type = sp_retyped(&x.type, SP_BOOL);
  sp_label operand = sp_hlo_type_text(&x.type);
  sp_hlo result = sp_hlo_start_line(w, &type);
  sp_text_format(w->text, "stablehlo.compare %s, %%%d, %%%d : (%s, %s) -> %s", direction, x.id,
                 y.id, operand.text, operand.text, sp_hlo_type_text(&type).text);
  sp_hlo_end_line(w);
  return result;
}

static sp_hlo compare_with(sp_hlo_writer *w, const char *direction, sp_hlo x, double number) {
  return sp_hlo_compare(w, direction, x, sp_hlo_full(w, &x.type, number));
}

sp_hlo sp_hlo_select(sp_hlo_writer *w, sp_hlo condition, sp_hlo yes, sp_hlo no) {
  return sp_hlo_plain(w, "stablehlo.select", &yes.type, (sp_hlo[]){condition, yes, no}, 3);
}

// x, with `number` where the condition holds.
static sp_hlo except(sp_hlo_writer *w, sp_hlo x, sp_hlo condition, double number) {
  return sp_hlo_select(w, condition, sp_hlo_full(w, &x.type, number), x);
}

// ---- Converting ----

static bool is_half(sp_dtype dtype) { return dtype == SP_F16 || dtype == SP_BF16; }
static int bits_of(sp_dtype dtype) { return 8 * (int)sp_dtype_size(dtype); }

static sp_hlo retyping(sp_hlo_writer *w, const char *name, sp_hlo x, sp_dtype dtype) {
  sp_type type = sp_retyped(&x.type, dtype);
  return sp_hlo_plain(w, name, &type, &x, 1);
}

static sp_hlo cast(sp_hlo_writer *w, sp_hlo x, sp_dtype dtype) {
  return x.type.dtype == dtype ? x : retyping(w, "stablehlo.convert", x, dtype);
}

static sp_hlo join_parts(sp_hlo_writer *w, sp_hlo real, sp_hlo imaginary) {
  sp_type type = sp_retyped(&real.type, SP_C64);
  return sp_hlo_plain(w, "stablehlo.complex", &type, (sp_hlo[]){real, imaginary}, 2);
}

static sp_hlo saturate(sp_hlo_writer *w, sp_hlo x, sp_dtype dtype) {
  bool is_signed = sp_dtype_in(dtype, SP_SIGNED);
  double end = ldexp(1, bits_of(dtype) - is_signed), lowest = is_signed ? -end : 0;
  sp_hlo result = cast(w, x, dtype);
  result = except(w, result, compare_with(w, "LE", x, lowest), lowest);
  result = except(w, result, compare_with(w, "GE", x, end), end);
  return except(w, result, sp_hlo_compare(w, "NE", x, x), 0);
}

sp_hlo sp_hlo_widen(sp_hlo_writer *w, sp_hlo x) {
  return is_half(x.type.dtype) ? cast(w, x, SP_F32) : x;
}

sp_hlo sp_hlo_convert(sp_hlo_writer *w, sp_hlo x, sp_dtype dtype) {
  if (x.type.dtype == dtype) return x;
  if (dtype == SP_BOOL) return compare_with(w, "NE", x, 0);
  if (x.type.dtype == SP_C64) x = retyping(w, "stablehlo.real", x, SP_F32);
  if (dtype == SP_C64) {
    x = cast(w, x, SP_F32);
    return join_parts(w, x, sp_hlo_full(w, &x.type, 0));
  }
  if (sp_dtype_in(x.type.dtype, SP_FLOATS) && sp_dtype_in(dtype, SP_INTEGERS))
    return saturate(w, sp_hlo_widen(w, x), dtype);
  return cast(w, is_half(dtype) ? cast(w, x, SP_F32) : x, dtype);
}

// ---- Integers ----

static bool is_known_between(sp_hlo x, int64_t low, int64_t high) {
  if (!x.constant) return false;
  for (int64_t i = 0, count = sp_type_elements(&x.constant->type); i < count; i++)
    if (sp_tensor_int(x.constant, i) < low || sp_tensor_int(x.constant, i) > high) return false;
  return true;
}

static sp_hlo divide(sp_hlo_writer *w, bool gives_remainder, sp_hlo x, sp_hlo y) {
  const char *name = gives_remainder ? "remainder" : "divide";
  if (is_known_between(y, 1, INT64_MAX)) return sp_hlo_binary(w, name, x, y);
  sp_hlo by_zero = compare_with(w, "EQ", y, 0), is_undefined = by_zero;
  if (sp_dtype_in(x.type.dtype, SP_SIGNED)) {
    sp_hlo is_lowest = compare_with(w, "EQ", x, -INFINITY);
    sp_hlo overflows = sp_hlo_binary(w, "and", is_lowest, compare_with(w, "EQ", y, -1));
    is_undefined = sp_hlo_binary(w, "or", by_zero, overflows);
  }
  sp_hlo result = sp_hlo_binary(w, name, x, except(w, y, is_undefined, 1));
  return sp_hlo_select(w, by_zero, gives_remainder ? x : sp_hlo_full_int(w, &x.type, -1), result);
}

static sp_hlo shift(sp_hlo_writer *w, bool leftwards, sp_hlo x, sp_hlo amount) {
  int width = bits_of(x.type.dtype);
  bool keeps_sign = !leftwards && sp_dtype_in(x.type.dtype, SP_SIGNED);
  const char *name = leftwards    ? "shift_left"
                     : keeps_sign ? "shift_right_arithmetic"
                                  : "shift_right_logical";
  if (is_known_between(amount, 0, width - 1)) return sp_hlo_binary(w, name, x, amount);
  sp_hlo excess = sp_hlo_binary(w, "and", amount, sp_hlo_full_int(w, &x.type, -width));
  sp_hlo is_too_far = compare_with(w, "NE", excess, 0);
  if (keeps_sign) return sp_hlo_binary(w, name, x, except(w, amount, is_too_far, width - 1));
  return except(w, sp_hlo_binary(w, name, x, amount), is_too_far, 0);
}

static sp_hlo is_odd(sp_hlo_writer *w, sp_hlo x) {
  return compare_with(w, "NE", sp_hlo_binary(w, "and", x, sp_hlo_full(w, &x.type, 1)), 0);
}

// By squaring, since XLA's own power reads only six bits of the exponent.
static sp_hlo integer_power(sp_hlo_writer *w, sp_hlo x, sp_hlo y) {
  enum { POWER, SQUARE, EXPONENT, CARRIED };
  sp_hlo initial[CARRIED] = {sp_hlo_full(w, &x.type, 1), x, y}, last[CARRIED], now[CARRIED];
  for (int i = 0; i < CARRIED; i++) last[i] = now[i] = (sp_hlo){.type = x.type};
  sp_hlo_op loop = {"stablehlo.while", initial, CARRIED, last, CARRIED};
  sp_hlo_open(w, &loop);

  sp_hlo_enter_region(w, &loop, now, CARRIED);
  sp_hlo has_bits = compare_with(w, "NE", now[EXPONENT], 0);
  sp_hlo goes_on = sp_hlo_reduce(w, SP_FN_OR, has_bits, (1u << x.type.rank) - 1);
  sp_hlo_leave_region(w, &goes_on, 1);

  sp_hlo_enter_region(w, &loop, now, CARRIED);
  sp_hlo product = sp_hlo_binary(w, "multiply", now[POWER], now[SQUARE]), next[CARRIED];
  next[POWER] = sp_hlo_select(w, is_odd(w, now[EXPONENT]), product, now[POWER]);
  next[SQUARE] = sp_hlo_binary(w, "multiply", now[SQUARE], now[SQUARE]);
  next[EXPONENT] =
      sp_hlo_binary(w, "shift_right_logical", now[EXPONENT], sp_hlo_full(w, &x.type, 1));
  sp_hlo_leave_region(w, next, CARRIED);
  sp_hlo_close(w, &loop, NULL);

  if (sp_dtype_in(x.type.dtype, SP_UNSIGNED)) return last[POWER];
  // For 1 and -1, a negative exponent's bits have given the right power.
  sp_hlo is_not_unit = compare_with(w, "NE", sp_hlo_unary(w, "abs", x), 1);
  sp_hlo vanishes = sp_hlo_binary(w, "and", is_not_unit, compare_with(w, "LT", y, 0));
  return except(w, last[POWER], vanishes, 0);
}

// ---- Floats ----

static sp_hlo log_add_exp(sp_hlo_writer *w, sp_hlo x, sp_hlo y) {
  sp_hlo gap = sp_hlo_unary(w, "abs", sp_hlo_binary(w, "subtract", x, y));
  gap = except(w, gap, sp_hlo_compare(w, "EQ", x, y), 0); // Equal infinities have no difference.
  sp_hlo ratio = sp_hlo_unary(w, "exponential", sp_hlo_unary(w, "negate", gap));
  sp_hlo larger = sp_hlo_binary(w, "maximum", x, y);
  return sp_hlo_binary(w, "add", larger, sp_hlo_unary(w, "log_plus_one", ratio));
}

// A float64 quotient would be narrowed again by LLVM, but not a product with the reciprocal.
sp_hlo sp_hlo_exact_quotient(sp_hlo_writer *w, sp_hlo x, sp_hlo y) {
  y = cast(w, y, SP_F64);
  sp_hlo reciprocal = sp_hlo_binary(w, "divide", sp_hlo_full(w, &y.type, 1), y);
  return sp_hlo_convert(w, sp_hlo_binary(w, "multiply", cast(w, x, SP_F64), reciprocal),
                        x.type.dtype);
}

// ---- Any function ----

// The functions that are one op. Those that XLA builds from several steps are `widened`, so that a
// 16-bit float rounds once.
static const struct {
  const char *stablehlo, *chlo;
  bool widened;
} ops[SP_FUNCTION_COUNT] = {
    [SP_FN_NEG] = {"negate"},
    [SP_FN_ABS] = {"abs"},
    [SP_FN_SIGN] = {"sign"},
    [SP_FN_NOT] = {"not"},
    [SP_FN_POPCOUNT] = {"popcnt"},
    [SP_FN_FLOOR] = {"floor"},
    [SP_FN_CEIL] = {"ceil"},
    [SP_FN_ROUND] = {"round_nearest_even"},
    [SP_FN_SQRT] = {"sqrt"},
    [SP_FN_RSQRT] = {"rsqrt", .widened = true},
    [SP_FN_EXP] = {"exponential", .widened = true},
    [SP_FN_EXPM1] = {"exponential_minus_one", .widened = true},
    [SP_FN_LOG] = {"log", .widened = true},
    [SP_FN_LOG1P] = {"log_plus_one", .widened = true},
    [SP_FN_LOGISTIC] = {"logistic", .widened = true},
    [SP_FN_SIN] = {"sine", .widened = true},
    [SP_FN_COS] = {"cosine", .widened = true},
    [SP_FN_TANH] = {"tanh", .widened = true},
    [SP_FN_TAN] = {NULL, "chlo.tan", true},
    [SP_FN_ASIN] = {NULL, "chlo.asin", true},
    [SP_FN_ACOS] = {NULL, "chlo.acos", true},
    [SP_FN_ATAN] = {NULL, "chlo.atan", true},
    [SP_FN_SINH] = {NULL, "chlo.sinh", true},
    [SP_FN_COSH] = {NULL, "chlo.cosh", true},
    [SP_FN_ASINH] = {NULL, "chlo.asinh", true},
    [SP_FN_ACOSH] = {NULL, "chlo.acosh", true},
    [SP_FN_ATANH] = {NULL, "chlo.atanh", true},
    [SP_FN_ERF] = {NULL, "chlo.erf", true},
    [SP_FN_ERFC] = {NULL, "chlo.erfc", true},
    [SP_FN_ERFINV] = {NULL, "chlo.erf_inv", true},
    [SP_FN_LGAMMA] = {NULL, "chlo.lgamma", true},
    [SP_FN_ADD] = {"add"},
    [SP_FN_SUB] = {"subtract"},
    [SP_FN_MUL] = {"multiply"},
    [SP_FN_DIV] = {"divide", .widened = true},
    [SP_FN_REM] = {"remainder", .widened = true},
    [SP_FN_POW] = {"power", .widened = true},
    [SP_FN_MIN] = {"minimum"},
    [SP_FN_MAX] = {"maximum"},
    [SP_FN_ATAN2] = {"atan2", .widened = true},
    [SP_FN_LOGADDEXP] = {.widened = true},
    [SP_FN_AND] = {"and"},
    [SP_FN_OR] = {"or"},
    [SP_FN_XOR] = {"xor"},
};

// `y` is x again for a function of one operand.
static sp_hlo apply_natively(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_hlo y) {
  sp_dtype dtype = x.type.dtype;
  bool is_integer = sp_dtype_in(dtype, SP_INTEGERS), is_unsigned = sp_dtype_in(dtype, SP_UNSIGNED);
  switch (function) {
  case SP_FN_EQ: return sp_hlo_compare(w, "EQ", x, y);
  case SP_FN_NE: return sp_hlo_compare(w, "NE", x, y);
  case SP_FN_LT: return sp_hlo_compare(w, "LT", x, y);
  case SP_FN_LE: return sp_hlo_compare(w, "LE", x, y);
  case SP_FN_REAL: return retyping(w, "stablehlo.real", x, SP_F32);
  case SP_FN_IMAG: return retyping(w, "stablehlo.imag", x, SP_F32);
  case SP_FN_COMPLEX: return join_parts(w, x, y);
  case SP_FN_LOGADDEXP: return log_add_exp(w, x, y);
  case SP_FN_SHL:
  case SP_FN_SHR: return shift(w, function == SP_FN_SHL, x, y);
  case SP_FN_ABS:
    if (dtype == SP_C64) return retyping(w, "stablehlo.abs", x, SP_F32);
    if (is_unsigned) return x;
    break;
  case SP_FN_SIGN:
    if (is_unsigned) return cast(w, compare_with(w, "NE", x, 0), dtype);
    break;
  case SP_FN_DIV:
  case SP_FN_REM:
    if (is_integer) return divide(w, function == SP_FN_REM, x, y);
    break;
  case SP_FN_POW:
    if (is_integer) return integer_power(w, x, y);
    break;
  default: break;
  }
  if (ops[function].chlo) return sp_hlo_plain(w, ops[function].chlo, &x.type, &x, 1);
  if (sp_function_arity(function) == 1) return sp_hlo_unary(w, ops[function].stablehlo, x);
  return sp_hlo_binary(w, ops[function].stablehlo, x, y);
}

sp_hlo sp_hlo_apply(sp_hlo_writer *w, sp_function function, const sp_hlo *operands) {
  if (function == SP_FN_REPLACE) return operands[1];
  if (function == SP_FN_SELECT) return sp_hlo_select(w, operands[0], operands[1], operands[2]);
  bool is_binary = sp_function_arity(function) == 2;
  sp_hlo x = operands[0], y = operands[is_binary];
  if (!ops[function].widened) return apply_natively(w, function, x, y);
  x = sp_hlo_widen(w, x);
  y = is_binary ? sp_hlo_widen(w, y) : x;
  return cast(w, apply_natively(w, function, x, y), operands[0].type.dtype);
}

void sp_hlo_combiner(sp_hlo_writer *w, sp_hlo_op *op, sp_function function, sp_dtype dtype) {
  sp_hlo pair[2] = {{.type = SP_SCALAR(dtype)}, {.type = SP_SCALAR(dtype)}};
  sp_hlo_enter_region(w, op, pair, 2);
  sp_hlo combined = sp_hlo_apply(w, function, pair);
  sp_hlo_leave_region(w, &combined, 1);
}
