// Ops that update variables from a gradient. Inputs go by their names in the op's signature.
#include <inttypes.h>

#include "lower/array/indices.h"
#include "lower/math/formula.h"
#include "lower/math/tables.h"

// One update of the variable in input 0.
typedef struct update {
  sp_builder *builder;
  const sp_call *call;
  sp_value var, grad;
  sp_value rows; // A sparse update loads and stores only these. Otherwise NULL.
} update;

static int input_named(const update *u, const char *name) {
  return sp_input_range(u->call->node, name).first;
}

static bool has_input(const update *u, const char *name) { return input_named(u, name) >= 0; }

static sp_value scalar(const update *u, const char *name) {
  sp_value value = sp_input(u->call, input_named(u, name));
  sp_require_rank(u->builder, value, 0, name);
  return value;
}

static sp_value load(const update *u, const char *name) {
  sp_value value = sp_read_variable(u->call, input_named(u, name));
  sp_require_dims(u->builder, value, &sp_read_variable(u->call, 0)->type, name);
  return u->rows ? sp_take(u->builder, value, u->rows, 0, 0) : value;
}

// Returns the value.
static sp_value store(const update *u, const char *name, sp_value value) {
  int index = input_named(u, name);
  sp_value whole = value;
  if (u->rows)
    whole = sp_put(u->builder, SP_FN_REPLACE, sp_read_variable(u->call, index), u->rows, value);
  sp_write_variable(u->call, index, whole);
  return value;
}

// All rows are updated at once, so one that is listed twice would lose an update.
static sp_value distinct_rows(sp_builder *b, const sp_call *call, int index) {
  sp_value var = sp_read_variable(call, 0), rows = sp_indices_input(call, index);
  if (!sp_require_min_rank(b, var, 1, "var") || !sp_require_rank(b, rows, 1, "indices"))
    return rows;
  sp_check_indices(call, rows, 0, var->type.dims[0], "indices");
  sp_value sorted = sp_take(b, rows, sp_argsort(b, rows, false), 0, 0);
  const sp_tensor *known = sp_require_constant(b, sorted, "the indices of a sparse update");
  for (int64_t i = 1; known && i < known->type.dims[0]; i++)
    if (sp_tensor_int(known, i) == sp_tensor_int(known, i - 1))
      return sp_fail(b, SP_UNIMPLEMENTED,
                     "row %" PRId64 " is listed twice; sum its gradients first, as optimisers do",
                     sp_tensor_int(known, i));
  return rows;
}

static update begin_update(sp_builder *b, sp_call *call) {
  sp_forward_reference(call);
  update u = {b, call};
  if (has_input(&u, "indices")) u.rows = distinct_rows(b, call, input_named(&u, "indices"));
  u.var = load(&u, "var");
  const char *gradient = has_input(&u, "grad") ? "grad" : "delta";
  u.grad = sp_input(call, input_named(&u, gradient));
  sp_require_dims(b, u.grad, &u.var->type, gradient);
  return u;
}

static void descend(const update *u, sp_value step) {
  store(u, "var", sp_sub(u->builder, u->var, step));
}

// Adds `amount` to a variable, and returns its new value.
static sp_value accumulate(const update *u, const char *name, sp_value amount) {
  return store(u, name, sp_add(u->builder, load(u, name), amount));
}

// Moves an exponential average towards `sample`, and returns its new value.
static sp_value average(const update *u, const char *name, sp_value sample, sp_value decay) {
  sp_builder *b = u->builder;
  sp_value old = load(u, name);
  return store(u, name, sp_add(b, old, sp_mul(b, sp_sub(b, sample, old), sp_one_minus(b, decay))));
}

// Moves x towards zero by `amount`, and no further.
static sp_value shrink(sp_builder *b, sp_value x, sp_value amount) {
  amount = sp_max(b, amount, sp_number(b, amount, 0));
  return sp_sub(b, x, sp_min(b, sp_max(b, x, sp_neg(b, amount)), amount));
}

// A step of gradient descent, followed by the proximal step of L1 and L2 penalties.
static void descend_proximally(const update *u, sp_value rate) {
  sp_builder *b = u->builder;
  sp_value moved = sp_sub(b, u->var, sp_mul(b, u->grad, rate));
  sp_value sparse = shrink(b, moved, sp_mul(b, rate, scalar(u, "l1")));
  store(u, "var", sp_div(b, sparse, sp_plus(b, sp_mul(b, rate, scalar(u, "l2")), 1)));
}

// ---- Plain steps and momentum ----

static void lower_assign_update(sp_builder *b, sp_call *call) {
  sp_value old = sp_read_variable(call, 0), amount = sp_input(call, 1);
  if (sp_on_host(call) || amount->type.rank > 0) // XLA broadcasts a scalar.
    sp_require_dims(b, amount, &old->type, "the update to the variable");
  sp_write_variable(call, 0, sp_binary(b, sp_variant(call), old, amount));
}

static void lower_gradient_descent(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  descend(&u, sp_mul(b, u.grad, scalar(&u, "alpha")));
}

static void lower_proximal_gradient_descent(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  descend_proximally(&u, scalar(&u, "alpha"));
}

// Adds `push` to the decayed velocity, and returns the velocity to follow.
static sp_value accelerate(const update *u, sp_value push) {
  sp_builder *b = u->builder;
  sp_value momentum = scalar(u, "momentum");
  sp_value velocity = store(u, "accum", sp_add(b, sp_mul(b, load(u, "accum"), momentum), push));
  if (!sp_attr_bool(u->call->node, "use_nesterov")) return velocity;
  return sp_add(b, sp_mul(b, velocity, momentum), push);
}

static void lower_momentum(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  descend(&u, sp_mul(b, accelerate(&u, u.grad), scalar(&u, "lr")));
}

static void lower_keras_momentum(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  accumulate(&u, "var", accelerate(&u, sp_mul(b, u.grad, sp_neg(b, scalar(&u, "lr")))));
}

// AddSign and PowerSign lengthen the step where the gradient agrees with its average.
static void lower_sign_descent(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value m = average(&u, "m", u.grad, scalar(&u, "beta"));
  sp_value agreement = sp_mul(b, sp_sign(b, u.grad), sp_sign(b, m));
  agreement = sp_mul(b, agreement, scalar(&u, "sign_decay"));
  sp_value scale = has_input(&u, "alpha") ? sp_add(b, agreement, scalar(&u, "alpha"))
                                          : sp_exp(b, sp_mul(b, agreement, scalar(&u, "logbase")));
  descend(&u, sp_mul(b, sp_mul(b, scale, scalar(&u, "lr")), u.grad));
}

// ---- Steps scaled by the sum of squared gradients ----

static void lower_adagrad(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value squares = sp_attr_bool(call->node, "update_slots")
                         ? accumulate(&u, "accum", sp_square(b, u.grad))
                         : load(&u, "accum");
  sp_value norm = sp_sqrt(b, squares);
  if (has_input(&u, "epsilon")) norm = sp_add(b, norm, scalar(&u, "epsilon"));
  descend(&u, sp_div(b, sp_mul(b, u.grad, scalar(&u, "lr")), norm));
}

static void lower_proximal_adagrad(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value squares = accumulate(&u, "accum", sp_square(b, u.grad));
  descend_proximally(&u, sp_mul(b, sp_rsqrt(b, squares), scalar(&u, "lr")));
}

static void lower_adagrad_da(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value rate = scalar(&u, "lr");
  sp_value steps = sp_convert(b, scalar(&u, "global_step"), rate->type.dtype);
  sp_value sum = accumulate(&u, "gradient_accumulator", u.grad);
  sp_value squares = accumulate(&u, "gradient_squared_accumulator", sp_square(b, u.grad));
  sp_value sparse = shrink(b, sum, sp_mul(b, steps, scalar(&u, "l1")));
  sp_value damping = sp_mul(b, sp_mul(b, steps, rate), scalar(&u, "l2"));
  sp_value norm = sp_add(b, sp_sqrt(b, squares), damping);
  store(&u, "var", sp_div(b, sp_mul(b, sparse, sp_neg(b, rate)), norm));
}

static void lower_ftrl(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value rate = scalar(&u, "lr"), l1 = scalar(&u, "l1"), l2 = scalar(&u, "l2");
  sp_value power = sp_neg(b, scalar(&u, "lr_power"));
  sp_value old_norm = sp_binary(b, SP_FN_POW, load(&u, "accum"), power);
  sp_value norm = sp_binary(b, SP_FN_POW, accumulate(&u, "accum", sp_square(b, u.grad)), power);
  sp_value growth = sp_sub(b, norm, old_norm);

  sp_value grad = u.grad;
  if (has_input(&u, "l2_shrinkage"))
    grad = sp_add(b, grad, sp_mul(b, u.var, sp_times(b, scalar(&u, "l2_shrinkage"), 2)));
  if (sp_attr_bool(call->node, "multiply_linear_by_lr")) {
    grad = sp_mul(b, grad, rate);
    l1 = sp_mul(b, l1, rate);
    l2 = sp_mul(b, l2, rate);
  } else {
    growth = sp_div(b, growth, rate);
    norm = sp_div(b, norm, rate);
  }
  sp_value linear = accumulate(&u, "linear", sp_sub(b, grad, sp_mul(b, growth, u.var)));
  sp_value quadratic = sp_add(b, norm, sp_times(b, l2, 2));
  store(&u, "var", sp_div(b, shrink(b, sp_neg(b, linear), l1), quadratic));
}

// ---- Steps scaled by an average of squared gradients ----

static void lower_adadelta(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value rho = scalar(&u, "rho"), epsilon = scalar(&u, "epsilon");
  sp_value squares = average(&u, "accum", sp_square(b, u.grad), rho);
  sp_value usual_step = sp_sqrt(b, sp_add(b, load(&u, "accum_update"), epsilon));
  sp_value step = sp_mul(b, usual_step, sp_rsqrt(b, sp_add(b, squares, epsilon)));
  step = sp_mul(b, step, u.grad);
  average(&u, "accum_update", sp_square(b, step), rho);
  descend(&u, sp_mul(b, step, scalar(&u, "lr")));
}

static void lower_rms_prop(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value rho = scalar(&u, "rho");
  sp_value spread = average(&u, "ms", sp_square(b, u.grad), rho);
  if (has_input(&u, "mg")) spread = sp_sub(b, spread, sp_square(b, average(&u, "mg", u.grad, rho)));
  sp_value scale = sp_rsqrt(b, sp_add(b, spread, scalar(&u, "epsilon")));
  sp_value push = sp_mul(b, sp_mul(b, u.grad, scalar(&u, "lr")), scale);
  sp_value carried = sp_mul(b, load(&u, "mom"), scalar(&u, "momentum"));
  descend(&u, store(&u, "mom", sp_add(b, carried, push)));
}

static void lower_adam(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value beta1 = scalar(&u, "beta1");
  sp_value rate = sp_sqrt(b, sp_one_minus(b, scalar(&u, "beta2_power")));
  rate = sp_mul(b, scalar(&u, "lr"), rate);
  rate = sp_div(b, rate, sp_one_minus(b, scalar(&u, "beta1_power")));

  sp_value m = average(&u, "m", u.grad, beta1);
  sp_value v = average(&u, "v", sp_square(b, u.grad), scalar(&u, "beta2"));
  if (has_input(&u, "vhat")) v = store(&u, "vhat", sp_max(b, load(&u, "vhat"), v));
  else if (sp_attr_bool(call->node, "use_nesterov"))
    m = sp_add(b, sp_mul(b, m, beta1), sp_mul(b, u.grad, sp_one_minus(b, beta1)));
  sp_value norm = sp_add(b, sp_sqrt(b, v), scalar(&u, "epsilon"));
  descend(&u, sp_div(b, sp_mul(b, m, rate), norm));
}

static void lower_ada_max(sp_builder *b, sp_call *call) {
  update u = begin_update(b, call);
  sp_value rate = sp_div(b, scalar(&u, "lr"), sp_one_minus(b, scalar(&u, "beta1_power")));
  sp_value m = average(&u, "m", u.grad, scalar(&u, "beta1"));
  sp_value decayed = sp_mul(b, load(&u, "v"), scalar(&u, "beta2"));
  sp_value v = store(&u, "v", sp_max(b, decayed, sp_abs(b, u.grad)));
  descend(&u, sp_mul(b, sp_div(b, m, sp_add(b, v, scalar(&u, "epsilon"))), rate));
}

const sp_op sp_optimizer_ops[] = {
    {"ApplyAdaMax", lower_ada_max},
    {"ApplyAdadelta", lower_adadelta},
    {"ApplyAdagrad", lower_adagrad},
    {"ApplyAdagradDA", lower_adagrad_da},
    {"ApplyAdagradV2", lower_adagrad},
    {"ApplyAdam", lower_adam},
    {"ApplyAddSign", lower_sign_descent},
    {"ApplyCenteredRMSProp", lower_rms_prop},
    {"ApplyFtrl", lower_ftrl},
    {"ApplyFtrlV2", lower_ftrl},
    {"ApplyGradientDescent", lower_gradient_descent},
    {"ApplyMomentum", lower_momentum},
    {"ApplyPowerSign", lower_sign_descent},
    {"ApplyProximalAdagrad", lower_proximal_adagrad},
    {"ApplyProximalGradientDescent", lower_proximal_gradient_descent},
    {"ApplyRMSProp", lower_rms_prop},
    {"AssignAddVariableOp", lower_assign_update, SP_FN_ADD},
    {"AssignSubVariableOp", lower_assign_update, SP_FN_SUB},
    {"ResourceApplyAdaMax", lower_ada_max},
    {"ResourceApplyAdadelta", lower_adadelta},
    {"ResourceApplyAdagrad", lower_adagrad},
    {"ResourceApplyAdagradDA", lower_adagrad_da},
    {"ResourceApplyAdagradV2", lower_adagrad},
    {"ResourceApplyAdam", lower_adam},
    {"ResourceApplyAdamWithAmsgrad", lower_adam},
    {"ResourceApplyAddSign", lower_sign_descent},
    {"ResourceApplyCenteredRMSProp", lower_rms_prop},
    {"ResourceApplyFtrl", lower_ftrl},
    {"ResourceApplyFtrlV2", lower_ftrl},
    {"ResourceApplyGradientDescent", lower_gradient_descent},
    {"ResourceApplyKerasMomentum", lower_keras_momentum},
    {"ResourceApplyMomentum", lower_momentum},
    {"ResourceApplyPowerSign", lower_sign_descent},
    {"ResourceApplyProximalAdagrad", lower_proximal_adagrad},
    {"ResourceApplyProximalGradientDescent", lower_proximal_gradient_descent},
    {"ResourceApplyRMSProp", lower_rms_prop},
    {"ResourceSparseApplyAdadelta", lower_adadelta},
    {"ResourceSparseApplyAdagrad", lower_adagrad},
    {"ResourceSparseApplyAdagradDA", lower_adagrad_da},
    {"ResourceSparseApplyAdagradV2", lower_adagrad},
    {"ResourceSparseApplyCenteredRMSProp", lower_rms_prop},
    {"ResourceSparseApplyFtrl", lower_ftrl},
    {"ResourceSparseApplyFtrlV2", lower_ftrl},
    {"ResourceSparseApplyKerasMomentum", lower_keras_momentum},
    {"ResourceSparseApplyMomentum", lower_momentum},
    {"ResourceSparseApplyProximalAdagrad", lower_proximal_adagrad},
    {"ResourceSparseApplyProximalGradientDescent", lower_proximal_gradient_descent},
    {"ResourceSparseApplyRMSProp", lower_rms_prop},
    {"SparseApplyAdadelta", lower_adadelta},
    {"SparseApplyAdagrad", lower_adagrad},
    {"SparseApplyAdagradDA", lower_adagrad_da},
    {"SparseApplyAdagradV2", lower_adagrad},
    {"SparseApplyCenteredRMSProp", lower_rms_prop},
    {"SparseApplyFtrl", lower_ftrl},
    {"SparseApplyFtrlV2", lower_ftrl},
    {"SparseApplyMomentum", lower_momentum},
    {"SparseApplyProximalAdagrad", lower_proximal_adagrad},
    {"SparseApplyProximalGradientDescent", lower_proximal_gradient_descent},
    {"SparseApplyRMSProp", lower_rms_prop},
    {0},
};
