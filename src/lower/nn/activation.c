// Activation functions. Each gradient takes dy, then the function's input x or its result y.
#include "lower/math/formula.h"
#include "lower/nn/tables.h"

static const double selu_scale = 1.0507009873554805;
static const double selu_depth = 1.7580993408473768; // The scale times alpha.

static sp_value relu(sp_builder *b, sp_value x) { return sp_max(b, x, sp_number(b, x, 0)); }

// TensorFlow's kernels multiply, so on the host a NaN gets through a closed gate.
static sp_value gate(sp_builder *b, const sp_call *call, sp_value open, sp_value dy) {
  if (sp_on_host(call)) return sp_mul(b, dy, sp_convert(b, open, dy->type.dtype));
  return sp_only_if(b, open, dy);
}

static void lower_relu(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, relu(b, sp_input(call, 0)));
}

static void lower_relu_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0), x = sp_input_like(b, call, 1, dy);
  sp_set_output(call, 0, gate(b, call, sp_is_positive(b, x), dy));
}

static void lower_relu6(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_set_output(call, 0, sp_min(b, relu(b, x), sp_number(b, x, 6)));
}

static void lower_relu6_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0), x = sp_input_like(b, call, 1, dy);
  sp_value below_top = sp_less(b, x, sp_number(b, x, 6));
  sp_set_output(call, 0, gate(b, call, sp_and(b, sp_is_positive(b, x), below_top), dy));
}

// A select, because max(x, alpha * x) is wrong when alpha > 1.
static sp_value leak(sp_builder *b, const sp_call *call, sp_value x, sp_value passed) {
  sp_value leaked = sp_times(b, passed, sp_attr_float(call->node, "alpha"));
  return sp_select(b, sp_is_positive(b, x), passed, leaked);
}

static void lower_leaky_relu(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_set_output(call, 0, leak(b, call, x, x));
}

static void lower_leaky_relu_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0), x = sp_input_like(b, call, 1, dy);
  sp_set_output(call, 0, leak(b, call, x, dy));
}

static void lower_elu(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), below = sp_unary(b, SP_FN_EXPM1, x);
  sp_set_output(call, 0, sp_select(b, sp_is_positive(b, x), x, below));
}

// The slope `below` or `above` zero. At zero and NaN, the host and a cluster choose differently.
static sp_value slope_at(sp_builder *b, const sp_call *call, sp_value y, sp_value below,
                         double above) {
  if (sp_on_host(call)) return sp_select(b, sp_is_negative(b, y), below, sp_number(b, y, above));
  return sp_select(b, sp_is_positive(b, y), sp_number(b, y, above), below);
}

static void lower_elu_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0), y = sp_input_like(b, call, 1, dy);
  sp_set_output(call, 0, sp_mul(b, dy, slope_at(b, call, y, sp_plus(b, y, 1), 1)));
}

static void lower_selu(sp_builder *b, sp_call *call) {
  sp_value x = sp_widen(b, sp_input(call, 0));
  sp_value above = sp_times(b, x, selu_scale);
  sp_value below = sp_times(b, sp_unary(b, SP_FN_EXPM1, x), selu_depth);
  sp_set_narrowed_output(b, call, 0, sp_select(b, sp_is_positive(b, x), above, below));
}

static void lower_selu_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0), y = sp_input_like(b, call, 1, dy);
  sp_value slope = slope_at(b, call, y, sp_plus(b, y, selu_depth), selu_scale);
  sp_set_output(call, 0, sp_mul(b, dy, slope));
}

// log(1 + exp(x)), in a form that cannot overflow.
static void lower_softplus(sp_builder *b, sp_call *call) {
  sp_value x = sp_widen(b, sp_input(call, 0));
  sp_value excess = sp_unary(b, SP_FN_LOG1P, sp_exp(b, sp_neg(b, sp_abs(b, x))));
  sp_set_narrowed_output(b, call, 0, sp_add(b, relu(b, x), excess));
}

static void lower_softplus_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0), x = sp_input_like(b, call, 1, dy);
  sp_set_output(call, 0, sp_mul(b, dy, sp_unary(b, SP_FN_LOGISTIC, x)));
}

static void lower_softsign(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_set_output(call, 0, sp_div(b, x, sp_plus(b, sp_abs(b, x), 1)));
}

static void lower_softsign_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0), x = sp_input_like(b, call, 1, dy);
  sp_set_output(call, 0, sp_div(b, dy, sp_square(b, sp_plus(b, sp_abs(b, x), 1))));
}

const sp_op sp_activation_ops[] = {
    {"Elu", lower_elu},
    {"EluGrad", lower_elu_grad},
    {"LeakyRelu", lower_leaky_relu},
    {"LeakyReluGrad", lower_leaky_relu_grad},
    {"Relu", lower_relu},
    {"Relu6", lower_relu6},
    {"Relu6Grad", lower_relu6_grad},
    {"ReluGrad", lower_relu_grad},
    {"Selu", lower_selu},
    {"SeluGrad", lower_selu_grad},
    {"Softplus", lower_softplus},
    {"SoftplusGrad", lower_softplus_grad},
    {"Softsign", lower_softsign},
    {"SoftsignGrad", lower_softsign_grad},
    {0},
};
