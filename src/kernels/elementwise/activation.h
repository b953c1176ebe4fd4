// The functions of float32 that networks spend time in, several times faster than SLEEF's and
// within 2 units in the last place, or 4 for erfc. The polynomials are weighted minimax fits on the
// stated ranges.
#pragma once

#include "base/numbers.h"
#include "kernels/elementwise/vector.h"

// `coefficients` start with the constant term.
SP_INLINE sp_floats sp_horner(sp_floats x, int count, const float *coefficients) {
  sp_floats sum = sp_floats_splat(coefficients[count - 1]);
  for (int i = count - 2; i >= 0; i--)
    sum = sp_floats_fma(sum, x, sp_floats_splat(coefficients[i]));
  return sum;
}

// exp(x) = fraction * 2^exponent, for |x| below 2^20.
typedef struct {
  sp_floats fraction;
  sp_words exponent;
} sp_split_exp;

// The high part of ln(2) is short enough for its multiples to be exact.
static const float sp_log2_e = 1.44269504f, sp_ln2_high = 0x1.62e4p-1f,
                   sp_ln2_low = 0x1.7f7d1cp-20f;
// Adding it rounds to a whole number, which the low bits then hold.
static const float sp_rounder = 0x1.8p23f;

// For |r| <= ln(2) / 2.
SP_INLINE sp_floats sp_floats_small_exp(sp_floats r) {
  // (exp(r) - 1 - r) / r^2
  static const float fit[] = {0.49999994f, 0.166665211f, 0.0416682698f, 0.00836868025f,
                              0.0013820437f};
  return 1 + sp_floats_fma(sp_horner(r, SP_LENGTH(fit), fit), r * r, r);
}

SP_INLINE sp_split_exp sp_floats_split_exp(sp_floats x) {
  sp_floats rounder = sp_floats_splat(sp_rounder);
  sp_floats shifted = sp_floats_fma(x, sp_floats_splat(sp_log2_e), rounder), n = shifted - rounder;
  sp_floats r = sp_floats_fma(n, sp_floats_splat(-sp_ln2_high), x);
  r = sp_floats_fma(n, sp_floats_splat(-sp_ln2_low), r);
  return (sp_split_exp){sp_floats_small_exp(r), (sp_words)shifted - (sp_words)rounder};
}

// For an x below this in magnitude, whose result is a normal number.
static const float sp_moderate_exponent = 87;
SP_INLINE sp_floats sp_floats_moderate_exp(sp_floats x) {
  sp_split_exp e = sp_floats_split_exp(x);
  return (sp_floats)((sp_words)e.fraction + (e.exponent << 23));
}

SP_INLINE sp_floats sp_floats_exp(sp_floats x) {
  // Both ways scale exactly, so a lane does not depend on its neighbours.
  if (__builtin_expect(sp_mask_all(sp_floats_abs(x) < sp_moderate_exponent), true))
    return sp_floats_moderate_exp(x);
  // Zeroing the argument as well keeps masked logits clear of slow subnormal arithmetic.
  sp_mask vanishes = x < -104;
  x = (sp_floats)((sp_mask)sp_floats_lesser(sp_floats_splat(89), x) & ~vanishes);
  sp_split_exp e = sp_floats_split_exp(x);
  // Scaling in two steps reaches the subnormal numbers and infinity.
  sp_words half = (sp_words)((sp_mask)e.exponent >> 1);
  sp_floats first = (sp_floats)((half + 127) << 23);
  sp_floats second = (sp_floats)((e.exponent - half + 127) << 23);
  return (sp_floats)((sp_mask)(e.fraction * first * second) & ~vanishes);
}

SP_INLINE sp_floats sp_floats_logistic(sp_floats x) {
  sp_floats small = sp_floats_exp(-sp_floats_abs(x));
  sp_floats top = sp_floats_select(x < 0, small, sp_floats_splat(1)), bottom = 1 + small;
  // Takes back the rounding of the sum; 1 - small / 2 is near enough to 1 / bottom.
  sp_floats lost = small - (bottom - 1),
            slope = sp_floats_fma(small, sp_floats_splat(0.5f), sp_floats_splat(-1));
  sp_floats quotient = top / bottom;
  return sp_floats_fma(quotient, lost * slope, quotient);
}

SP_INLINE sp_floats sp_floats_with_sign_of(sp_floats magnitude, sp_floats x) {
  return (sp_floats)((sp_mask)magnitude | ((sp_mask)x & INT32_MIN));
}

SP_INLINE sp_floats sp_floats_tanh(sp_floats x) {
  // (tanh(a) - a) / a^3 in a^2, for a <= 0.625.
  static const float fit[] = {-0.333332807f, 0.133314058f, -0.0537365153f, 0.0206281673f,
                              -0.0056922962f};
  sp_floats a = sp_floats_lesser(sp_floats_splat(10), sp_floats_abs(x)), square = a * a;
  sp_floats near = sp_floats_fma(sp_horner(square, SP_LENGTH(fit), fit) * square, a, a);
  sp_floats far = 1 - 2 / (sp_floats_moderate_exp(a + a) + 1);
  return sp_floats_with_sign_of(sp_floats_select(a > 0.625f, far, near), x);
}

SP_INLINE sp_floats sp_floats_erf(sp_floats x) {
  // erf(a) / a - 1 in a^2, for a <= 0.9375.
  static const float near_fit[] = {0.128379151f,   -0.376124799f, 0.112816192f,
                                   -0.0267586578f, 0.004980864f,  -0.00059261662f};
  // log(erfc(a)) / a + 1, from there to 4.
  static const float far_fit[] = {-0.128662005f,   -0.635096312f,   -0.106328048f, 0.0238407627f,
                                  -0.00367974513f, 0.000331991003f, -1.215063e-05f};
  sp_floats a = sp_floats_lesser(sp_floats_splat(4), sp_floats_abs(x));
  sp_floats near = sp_floats_fma(sp_horner(a * a, SP_LENGTH(near_fit), near_fit), a, a);
  sp_floats logarithm = sp_floats_fma(sp_horner(a, SP_LENGTH(far_fit), far_fit), a, -a);
  sp_floats far = 1 - sp_floats_moderate_exp(logarithm);
  return sp_floats_with_sign_of(sp_floats_select(a > 0.9375f, far, near), x);
}

// x - a^2, without rounding the square.
SP_INLINE sp_floats sp_floats_less_square(sp_floats x, sp_floats a) {
#if defined(__FMA__) || !defined(SP_X86)
  return sp_floats_fma(-a, a, x);
#else
  sp_floats high = (sp_floats)((sp_words)a & ~0xfffu);
  return (x - high * high) - (a - high) * (a + high);
#endif
}

SP_INLINE sp_floats sp_floats_erfc(sp_floats x) {
  // (erfc(a) * exp(a^2) * (1 + 2a) - 1) / q in q = a / (a + 2), up to where erfc rounds to 0.
  static const float fit[] = {1.74324238f,   -3.28379059f,  1.67063677f,
                              0.54400593f,   -0.444721401f, -0.0846936032f,
                              -0.420166939f, 0.609122396f,  -0.205346316f};
  sp_floats a = sp_floats_lesser(sp_floats_splat(10.1f), sp_floats_abs(x)), q = a / (a + 2);
  // Both sides of the last quotient are 2^32 times too large, so that only it can be subnormal.
  sp_floats rounder = sp_floats_splat(sp_rounder + 32);
  sp_floats shifted = sp_floats_fma(a * a, sp_floats_splat(-sp_log2_e), rounder);
  sp_floats n = shifted - rounder, r = sp_floats_less_square(n * -sp_ln2_high, a);
  r = sp_floats_fma(n, sp_floats_splat(-sp_ln2_low), r);
  sp_floats bell = (sp_floats)((sp_words)sp_floats_small_exp(r) + ((sp_words)shifted << 23));
  sp_floats tail = sp_floats_fma(sp_horner(q, SP_LENGTH(fit), fit) * q, bell, bell) /
                   sp_floats_fma(a, sp_floats_splat(0x1p33f), sp_floats_splat(0x1p32f));
  return sp_floats_select(x < 0, 2 - tail, tail);
}
