// Elementwise functions of one tensor, and their gradients.
#include <math.h>

#include "lower/math/formula.h"
#include "lower/math/tables.h"

static void lower_function(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_unary(b, sp_variant(call), sp_input(call, 0)));
}

static void lower_round(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_set_output(call, 0, sp_dtype_in(x->type.dtype, SP_INTEGERS) ? x : sp_unary(b, SP_FN_ROUND, x));
}

// The sign of -0 is -0 in a cluster, and 0 on the host.
static void lower_sign(sp_builder *b, sp_call *call) {
  sp_value sign = sp_sign(b, sp_input(call, 0));
  sp_set_output(call, 0, sp_on_host(call) ? sp_plus(b, sign, 0) : sign);
}

static void lower_square(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_square(b, sp_input(call, 0)));
}

static void lower_reciprocal(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_reciprocal(b, sp_input(call, 0)));
}

static void lower_population_count(sp_builder *b, sp_call *call) {
  sp_set_narrowed_output(b, call, 0, sp_unary(b, SP_FN_POPCOUNT, sp_input(call, 0)));
}

static void lower_is_nan(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_is_nan(b, sp_input(call, 0)));
}

static void lower_is_finite(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_is_finite(b, sp_input(call, 0)));
}

static void lower_is_inf(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_require_dtype_in(b, x, SP_FLOATS);
  sp_set_output(call, 0, sp_equal(b, sp_abs(b, x), sp_number(b, x, INFINITY)));
}

static void lower_conj(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_conjugate(b, sp_input(call, 0)));
}

static void lower_angle(sp_builder *b, sp_call *call) {
  sp_value z = sp_input(call, 0);
  sp_value imag = sp_unary(b, SP_FN_IMAG, z), real = sp_unary(b, SP_FN_REAL, z);
  sp_set_output(call, 0, sp_binary(b, SP_FN_ATAN2, imag, real));
}

// In float64, because 2p - 1 rounds a small probability away.
static void lower_ndtri(sp_builder *b, sp_call *call) {
  sp_value p = sp_precise_input(b, call, 0);
  sp_value z = sp_unary(b, SP_FN_ERFINV, sp_plus(b, sp_times(b, p, 2), -1));
  sp_set_narrowed_output(b, call, 0, sp_times(b, z, M_SQRT2));
}

// ---- Gradients. Each takes the function's result y, then dy. ----

static void lower_tanh_grad(sp_builder *b, sp_call *call) {
  sp_value y = sp_input(call, 0), dy = sp_input_like(b, call, 1, y);
  sp_set_output(call, 0, sp_mul(b, dy, sp_one_minus(b, sp_square(b, y))));
}

static void lower_sigmoid_grad(sp_builder *b, sp_call *call) {
  sp_value y = sp_input(call, 0), dy = sp_input_like(b, call, 1, y);
  sp_set_output(call, 0, sp_mul(b, sp_mul(b, dy, y), sp_one_minus(b, y)));
}

enum { RECIPROCAL, SQRT, RSQRT };

static sp_value power_grad(sp_builder *b, int power, sp_value y, sp_value dy) {
  switch (power) {
  case RECIPROCAL: return sp_neg(b, sp_mul(b, dy, sp_square(b, y)));
  case SQRT: return sp_div(b, sp_times(b, dy, 0.5), y);
  default: return sp_mul(b, sp_mul(b, sp_square(b, y), y), sp_times(b, dy, -0.5));
  }
}

// Unlike XLA, TensorFlow's kernels conjugate a complex y, and pass on a zero dy even at a pole.
static void lower_power_grad(sp_builder *b, sp_call *call) {
  sp_value y = sp_input(call, 0), dy = sp_input_like(b, call, 1, y);
  sp_value dx = power_grad(b, sp_variant(call), sp_on_host(call) ? sp_conjugate(b, y) : y, dy);
  sp_set_output(call, 0, sp_on_host(call) ? sp_unless(b, sp_is_zero(b, dy), dx) : dx);
}

const sp_op sp_unary_ops[] = {
    {"Abs", lower_function, SP_FN_ABS},
    {"Acos", lower_function, SP_FN_ACOS},
    {"Acosh", lower_function, SP_FN_ACOSH},
    {"Angle", lower_angle},
    {"Asin", lower_function, SP_FN_ASIN},
    {"Asinh", lower_function, SP_FN_ASINH},
    {"Atan", lower_function, SP_FN_ATAN},
    {"Atanh", lower_function, SP_FN_ATANH},
    {"Ceil", lower_function, SP_FN_CEIL},
    {"ComplexAbs", lower_function, SP_FN_ABS},
    {"Conj", lower_conj},
    {"Cos", lower_function, SP_FN_COS},
    {"Cosh", lower_function, SP_FN_COSH},
    {"Erf", lower_function, SP_FN_ERF},
    {"Erfc", lower_function, SP_FN_ERFC},
    {"Erfinv", lower_function, SP_FN_ERFINV},
    {"Exp", lower_function, SP_FN_EXP},
    {"Expm1", lower_function, SP_FN_EXPM1},
    {"Floor", lower_function, SP_FN_FLOOR},
    {"Imag", lower_function, SP_FN_IMAG},
    {"Inv", lower_reciprocal},
    {"InvGrad", lower_power_grad, RECIPROCAL},
    {"Invert", lower_function, SP_FN_NOT},
    {"IsFinite", lower_is_finite},
    {"IsInf", lower_is_inf},
    {"IsNan", lower_is_nan},
    {"Lgamma", lower_function, SP_FN_LGAMMA},
    {"Log", lower_function, SP_FN_LOG},
    {"Log1p", lower_function, SP_FN_LOG1P},
    {"LogicalNot", lower_function, SP_FN_NOT},
    {"Ndtri", lower_ndtri},
    {"Neg", lower_function, SP_FN_NEG},
    {"PopulationCount", lower_population_count},
    {"Real", lower_function, SP_FN_REAL},
    {"Reciprocal", lower_reciprocal},
    {"ReciprocalGrad", lower_power_grad, RECIPROCAL},
    {"Rint", lower_round},
    {"Round", lower_round},
    {"Rsqrt", lower_function, SP_FN_RSQRT},
    {"RsqrtGrad", lower_power_grad, RSQRT},
    {"Sigmoid", lower_function, SP_FN_LOGISTIC},
    {"SigmoidGrad", lower_sigmoid_grad},
    {"Sign", lower_sign},
    {"Sin", lower_function, SP_FN_SIN},
    {"Sinh", lower_function, SP_FN_SINH},
    {"Sqrt", lower_function, SP_FN_SQRT},
    {"SqrtGrad", lower_power_grad, SQRT},
    {"Square", lower_square},
    {"Tan", lower_function, SP_FN_TAN},
    {"Tanh", lower_function, SP_FN_TANH},
    {"TanhGrad", lower_tanh_grad},
    {0},
};
