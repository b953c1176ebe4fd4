// The regularised incomplete gamma and beta functions, in float64. Their series and continued
// fractions have a fixed depth, and are evaluated from the last term to the first.
#include <math.h>

#include "lower/math/formula.h"
#include "lower/math/tables.h"
#include "lower/repeat.h"

// GAMMA_DEPTH terms are enough for any a below LARGE_SHAPE.
enum { GAMMA_DEPTH = 160, LARGE_SHAPE = 400, BETA_DEPTH = 300 };

static sp_value log_gamma(sp_builder *b, sp_value x) { return sp_unary(b, SP_FN_LGAMMA, x); }

// Counts down from `depth` to 1.
static sp_value term_number(sp_builder *b, sp_value trip, int depth) {
  return sp_sub(b, sp_scalar(b, SP_F64, depth), sp_convert(b, trip, SP_F64));
}

// ---- Gamma ----

enum { LOWER, UPPER };
enum { SHAPE, POINT, SERIES, FRACTION, GAMMA_STATE_SIZE };

// x + 2n + 1 - a, less the rest of Legendre's continued fraction.
static sp_value gamma_denominator(sp_builder *b, const sp_value *state, sp_value n) {
  sp_value partial =
      sp_add(b, sp_sub(b, state[POINT], state[SHAPE]), sp_plus(b, sp_times(b, n, 2), 1));
  return sp_sub(b, partial, state[FRACTION]);
}

static void add_gamma_term(sp_builder *b, sp_value trip, sp_value *state, const void *context) {
  (void)context;
  sp_value n = term_number(b, trip, GAMMA_DEPTH), a = state[SHAPE];
  sp_value ratio = sp_div(b, state[POINT], sp_add(b, a, n));
  state[SERIES] = sp_plus(b, sp_mul(b, state[SERIES], ratio), 1);
  state[FRACTION] = sp_div(b, sp_mul(b, n, sp_sub(b, n, a)), gamma_denominator(b, state, n));
}

// The series gives the lower integral for small x, and the fraction the upper one for large x.
static sp_value gamma_of_small_shape(sp_builder *b, int side, sp_value a, sp_value x) {
  sp_value state[] = {a, x, sp_full_like(b, x, 1), sp_full_like(b, x, 0)};
  sp_repeat(b, GAMMA_DEPTH, state, GAMMA_STATE_SIZE, add_gamma_term, NULL);
  sp_value weight = sp_exp(b, sp_sub(b, sp_sub(b, sp_mul(b, a, sp_log(b, x)), x), log_gamma(b, a)));
  sp_value lower = sp_div(b, sp_mul(b, weight, state[SERIES]), a);
  sp_value upper = sp_div(b, weight, gamma_denominator(b, state, sp_number(b, x, 0)));
  sp_value small = sp_less(b, x, sp_plus(b, a, 1));
  return side == LOWER ? sp_select(b, small, lower, sp_one_minus(b, upper))
                       : sp_select(b, small, sp_one_minus(b, lower), upper);
}

static sp_value quadratic(sp_builder *b, sp_value x, double c0, double c1, double c2) {
  return sp_plus(b, sp_mul(b, sp_plus(b, sp_times(b, x, c2), c1), x), c0);
}

// c0 + c1 / a of DLMF 8.12.8. The closed forms cancel near eta = 0, where Taylor's series serve.
static sp_value temme_correction(sp_builder *b, sp_value a, sp_value mu, sp_value eta) {
  sp_value u = sp_reciprocal(b, mu), v = sp_reciprocal(b, eta);
  sp_value c0 = sp_sub(b, u, v);
  sp_value c1 =
      sp_sub(b, sp_mul(b, sp_square(b, v), v), sp_mul(b, u, quadratic(b, u, 1. / 12, 1, 1)));
  sp_value central = sp_less(b, sp_abs(b, eta), sp_number(b, eta, 0.005));
  c0 = sp_select(b, central, quadratic(b, eta, -1. / 3, 1. / 12, -2. / 135), c0);
  c1 = sp_select(b, central, quadratic(b, eta, -1. / 540, -1. / 288, 1. / 378), c1);
  return sp_add(b, c0, sp_div(b, c1, a));
}

// Temme's uniform expansion, whose absolute error is below 1e-9 from LARGE_SHAPE on.
static sp_value gamma_of_large_shape(sp_builder *b, int side, sp_value a, sp_value x) {
  sp_value mu = sp_div(b, sp_sub(b, x, a), a);
  sp_value gap = sp_abs(b, sp_sub(b, mu, sp_unary(b, SP_FN_LOG1P, mu)));
  sp_value eta = sp_mul(b, sp_sign(b, mu), sp_sqrt(b, sp_times(b, gap, 2)));
  sp_value z = sp_mul(b, eta, sp_sqrt(b, sp_times(b, a, 0.5)));
  sp_value density =
      sp_mul(b, sp_exp(b, sp_neg(b, sp_square(b, z))), sp_rsqrt(b, sp_times(b, a, 2 * M_PI)));
  sp_value rest = sp_mul(b, density, temme_correction(b, a, mu, eta));
  double sign = side == UPPER ? 1 : -1;
  sp_value normal = sp_times(b, sp_unary(b, SP_FN_ERFC, sp_times(b, z, sign)), 0.5);
  return sp_add(b, normal, sp_times(b, rest, sign));
}

static void lower_igamma(sp_builder *b, sp_call *call) {
  int side = sp_variant(call);
  sp_value a = sp_precise_input(b, call, 0), x = sp_precise_input(b, call, 1);
  sp_type shape = sp_broadcast_types(b, &a->type, &x->type);
  x = sp_broadcast_to(b, x, &shape);
  sp_value y = sp_select(b, sp_less(b, a, sp_number(b, a, LARGE_SHAPE)),
                         gamma_of_small_shape(b, side, a, x), gamma_of_large_shape(b, side, a, x));
  y = sp_select(b, sp_equal(b, x, sp_number(b, x, INFINITY)), sp_number(b, y, side == LOWER), y);
  y = sp_select(b, sp_is_positive(b, a), y, sp_number(b, y, NAN));
  // Outside the domain, TensorFlow's kernel and XLA each make one exception to NaN.
  if (sp_on_host(call) && side == LOWER) y = sp_unless(b, sp_is_zero(b, x), y);
  if (!sp_on_host(call) && side == UPPER) {
    sp_value zero = sp_number(b, y, 0);
    sp_value outside = sp_or(b, sp_less_equal(b, a, zero), sp_less_equal(b, x, zero));
    y = sp_select(b, outside, sp_number(b, y, 1), y);
  }
  sp_set_narrowed_output(b, call, 0, y);
}

// ---- Beta ----

enum { P, Q, X, TAIL, BETA_STATE_SIZE };

// Two levels of the continued fraction of DLMF 8.17.22.
static void add_beta_terms(sp_builder *b, sp_value trip, sp_value *state, const void *context) {
  (void)context;
  sp_value p = state[P], q = state[Q];
  sp_value m = term_number(b, trip, BETA_DEPTH), before = sp_plus(b, m, -1);
  sp_value top = sp_add(b, p, sp_times(b, m, 2)), rising = sp_add(b, p, before);
  sp_value shared = sp_div(b, state[X], sp_plus(b, top, -1));
  sp_value even = sp_div(b, sp_mul(b, m, sp_sub(b, q, m)), top);
  sp_value odd = sp_div(b, sp_mul(b, rising, sp_add(b, rising, q)), sp_add(b, rising, before));
  sp_value inner = sp_plus(b, sp_div(b, sp_mul(b, even, shared), state[TAIL]), 1);
  state[TAIL] = sp_one_minus(b, sp_div(b, sp_mul(b, odd, shared), inner));
}

static sp_value beta_below_mean(sp_builder *b, sp_value p, sp_value q, sp_value x) {
  sp_value state[] = {p, q, x, sp_full_like(b, x, 1)};
  sp_repeat(b, BETA_DEPTH, state, BETA_STATE_SIZE, add_beta_terms, NULL);
  sp_value log_beta =
      sp_sub(b, sp_add(b, log_gamma(b, p), log_gamma(b, q)), log_gamma(b, sp_add(b, p, q)));
  sp_value log_powers =
      sp_add(b, sp_mul(b, p, sp_log(b, x)), sp_mul(b, q, sp_unary(b, SP_FN_LOG1P, sp_neg(b, x))));
  return sp_div(b, sp_exp(b, sp_sub(b, log_powers, log_beta)), sp_mul(b, p, state[TAIL]));
}

// The fraction converges quickly below the mean. Above it, I(x; p, q) = 1 - I(1 - x; q, p).
static void lower_betainc(sp_builder *b, sp_call *call) {
  sp_value p = sp_precise_input(b, call, 0), q = sp_precise_input(b, call, 1);
  sp_value x = sp_precise_input(b, call, 2);
  sp_value above = sp_greater(b, x, sp_div(b, sp_plus(b, p, 1), sp_plus(b, sp_add(b, p, q), 2)));
  sp_value y = beta_below_mean(b, sp_select(b, above, q, p), sp_select(b, above, p, q),
                               sp_select(b, above, sp_one_minus(b, x), x));
  y = sp_select(b, above, sp_one_minus(b, y), y);
  sp_value defined = sp_is_positive(b, sp_min(b, p, q));
  sp_set_narrowed_output(b, call, 0, sp_select(b, defined, y, sp_number(b, y, NAN)));
}

const sp_op sp_incomplete_ops[] = {
    {"Betainc", lower_betainc},
    {"Igamma", lower_igamma, LOWER},
    {"Igammac", lower_igamma, UPPER},
    {0},
};
