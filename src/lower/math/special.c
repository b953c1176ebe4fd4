// The digamma, zeta, polygamma and modified Bessel functions.
#include <math.h>

#include "base/numbers.h"
#include "lower/math/formula.h"
#include "lower/math/tables.h"

static sp_value is_whole(sp_builder *b, sp_value x) { return sp_equal(b, x, sp_floor(b, x)); }
static sp_value is_even(sp_builder *b, sp_value x) { return is_whole(b, sp_times(b, x, 0.5)); }

// y times (-1)^n.
static sp_value alternate(sp_builder *b, sp_value n, sp_value y) {
  return sp_select(b, is_even(b, n), y, sp_neg(b, y));
}

// ---- Digamma ----

// The recurrence psi(x) = psi(x + 1) - 1/x carries x to where the asymptotic series converges.
static sp_value digamma_of_positive(sp_builder *b, sp_value x) {
  enum { SHIFT = 10 };
  static const double series[] = {1. / 12,  -691. / 32760, 1. / 132, -1. / 240,
                                  1. / 252, -1. / 120,     1. / 12}; // B(2n) / 2n, last first.
  sp_value far = sp_plus(b, x, SHIFT);
  sp_value inverse = sp_reciprocal(b, far), inverse_squared = sp_square(b, inverse);
  sp_value excess = sp_number(b, x, 0);
  for (int i = 0; i < SP_LENGTH(series); i++)
    excess = sp_mul(b, sp_plus(b, excess, series[i]), inverse_squared);
  excess = sp_add(b, excess, sp_times(b, inverse, 0.5));
  for (int i = SHIFT - 1; i >= 0; i--)
    excess = sp_add(b, excess, sp_reciprocal(b, sp_plus(b, x, i)));
  return sp_sub(b, sp_log(b, far), excess);
}

// Elsewhere psi(x) = psi(1 - x) - pi / tan(pi x), with poles at the integers.
static sp_value digamma(sp_builder *b, sp_value x) {
  sp_value positive = sp_is_positive(b, x);
  sp_value psi = digamma_of_positive(b, sp_select(b, positive, x, sp_one_minus(b, x)));
  sp_value fraction = sp_sub(b, x, sp_unary(b, SP_FN_ROUND, x));
  sp_value tangent = sp_unary(b, SP_FN_TAN, sp_times(b, fraction, M_PI));
  sp_value reflected = sp_sub(b, psi, sp_div(b, sp_number(b, x, M_PI), tangent));
  reflected = sp_select(b, sp_is_zero(b, fraction), sp_number(b, x, NAN), reflected);
  return sp_select(b, positive, psi, reflected);
}

static void lower_digamma(sp_builder *b, sp_call *call) {
  sp_set_narrowed_output(b, call, 0, digamma(b, sp_widen(b, sp_input(call, 0))));
}

// ---- Hurwitz's zeta function: the sum of (q + k)^-s over k from 0 ----

// The first terms are added up, and the Euler-Maclaurin formula gives the rest.
static sp_value zeta_of_positive(sp_builder *b, sp_value s, sp_value q) {
  enum { TERMS = 12 };
  static const double bernoulli[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                     5. / 66, -691. / 2730, 7. / 6};
  sp_value power = sp_neg(b, s), far = sp_plus(b, q, TERMS), far_squared = sp_square(b, far);
  sp_value tail = sp_plus(b, sp_div(b, far, sp_plus(b, s, -1)), 0.5);
  sp_value factor = sp_div(b, s, sp_times(b, far, 2));
  for (int i = 0; i < SP_LENGTH(bernoulli); i++) {
    double n = 2 * i + 2;
    tail = sp_add(b, tail, sp_times(b, factor, bernoulli[i]));
    factor = sp_mul(b, factor, sp_mul(b, sp_plus(b, s, n - 1), sp_plus(b, s, n)));
    factor = sp_div(b, factor, sp_times(b, far_squared, (n + 1) * (n + 2)));
  }
  sp_value weight = sp_binary(b, SP_FN_POW, far, power);
  sp_value sum = sp_unless(b, sp_is_zero(b, weight), sp_mul(b, weight, tail));
  for (int k = TERMS - 1; k >= 0; k--)
    sum = sp_add(b, sum, sp_binary(b, SP_FN_POW, sp_plus(b, q, k), power));
  return sum;
}

// For q < 0, s must be whole. The terms with negative bases are then a difference of two zetas.
static sp_value zeta(sp_builder *b, sp_value s, sp_value q) {
  sp_value nan = sp_number(b, s, NAN), infinity = sp_number(b, s, INFINITY);
  sp_value positive = sp_is_positive(b, q), fraction = sp_sub(b, q, sp_floor(b, q));
  sp_value right = zeta_of_positive(b, s, sp_select(b, positive, q, fraction));
  sp_value left = sp_sub(b, zeta_of_positive(b, s, sp_one_minus(b, fraction)),
                         zeta_of_positive(b, s, sp_one_minus(b, q)));
  sp_value both = sp_select(b, is_whole(b, s), sp_add(b, right, alternate(b, s, left)), nan);
  both = sp_select(b, is_whole(b, q), sp_select(b, is_even(b, s), infinity, nan), both);
  sp_value excess = sp_plus(b, s, -1);
  return sp_select(b, sp_is_positive(b, excess), sp_select(b, positive, right, both),
                   sp_select(b, sp_is_zero(b, excess), infinity, nan));
}

static void lower_zeta(sp_builder *b, sp_call *call) {
  sp_value s = sp_precise_input(b, call, 0), q = sp_precise_input(b, call, 1);
  sp_value y = zeta(b, s, q);
  if (!sp_on_host(call)) { // For XLA a pole in q has no sign even at the pole s = 1.
    sp_value pole = sp_and(b, is_whole(b, q), sp_not(b, sp_is_positive(b, q)));
    y = sp_select(b, sp_and(b, pole, sp_not(b, is_even(b, s))), sp_number(b, y, NAN), y);
  }
  sp_set_narrowed_output(b, call, 0, y);
}

static void lower_polygamma(sp_builder *b, sp_call *call) {
  sp_value n = sp_precise_input(b, call, 0), x = sp_precise_input(b, call, 1);
  sp_value s = sp_plus(b, n, 1), factorial = sp_exp(b, sp_unary(b, SP_FN_LGAMMA, s));
  sp_value y = alternate(b, s, sp_mul(b, factorial, zeta(b, s, x)));
  y = sp_select(b, sp_is_zero(b, n), digamma(b, x), y);
  sp_set_narrowed_output(b, call, 0, sp_select(b, is_whole(b, n), y, sp_number(b, y, NAN)));
}

// ---- Modified Bessel functions of order 0 or 1, times exp(-|x|) ----

// Both series reach the precision of float64 where they meet.
enum { BESSEL_CROSSOVER = 20, POWER_TERMS = 36, ASYMPTOTIC_TERMS = 20 };

static sp_value bessel_near_zero(sp_builder *b, int order, sp_value x) {
  sp_value half = sp_times(b, x, 0.5), z = sp_square(b, half), sum = sp_number(b, x, 1);
  for (int k = POWER_TERMS; k > 0; k--)
    sum = sp_plus(b, sp_times(b, sp_mul(b, sum, z), 1.0 / (k * (k + order))), 1);
  return sp_mul(b, order ? sp_mul(b, sum, half) : sum, sp_exp(b, sp_neg(b, x)));
}

static sp_value bessel_far_out(sp_builder *b, int order, sp_value x) {
  sp_value z = sp_reciprocal(b, x), sum = sp_number(b, x, 1);
  for (int k = ASYMPTOTIC_TERMS; k > 0; k--) {
    double ratio = ((2 * k - 1) * (2 * k - 1) - 4 * order * order) / (8.0 * k);
    sum = sp_plus(b, sp_times(b, sp_mul(b, sum, z), ratio), 1);
  }
  return sp_mul(b, sum, sp_rsqrt(b, sp_times(b, x, 2 * M_PI)));
}

static sp_value scaled_bessel(sp_builder *b, int order, sp_value x) {
  sp_value size = sp_abs(b, x);
  sp_value y = sp_select(b, sp_less(b, size, sp_number(b, x, BESSEL_CROSSOVER)),
                         bessel_near_zero(b, order, size), bessel_far_out(b, order, size));
  return order ? sp_mul(b, y, sp_sign(b, x)) : y;
}

static void lower_scaled_bessel(sp_builder *b, sp_call *call) {
  sp_value x = sp_precise_input(b, call, 0);
  sp_set_narrowed_output(b, call, 0, scaled_bessel(b, sp_variant(call), x));
}

static void lower_bessel(sp_builder *b, sp_call *call) {
  sp_value x = sp_precise_input(b, call, 0);
  sp_value y = sp_mul(b, sp_exp(b, sp_abs(b, x)), scaled_bessel(b, sp_variant(call), x));
  sp_set_narrowed_output(b, call, 0, y);
}

const sp_op sp_special_ops[] = {
    {"BesselI0", lower_bessel, 0},
    {"BesselI1", lower_bessel, 1},
    {"BesselI0e", lower_scaled_bessel, 0},
    {"BesselI1e", lower_scaled_bessel, 1},
    {"Digamma", lower_digamma},
    {"Polygamma", lower_polygamma},
    {"Zeta", lower_zeta},
    {0},
};
