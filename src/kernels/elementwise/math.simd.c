// Rounding and transcendental functions of float32.
#include <math.h>
#include <sleef.h>

#include "kernels/elementwise/span.h"
#include "kernels/elementwise/vector.h"

// `error` is SLEEF's bound in tenths of a unit in the last place, or empty for an exact function.
#if SP_LANES == 16
#define SLEEF(name, error) Sleef_##name##f16_##error##avx512f
#elif SP_LANES == 8
#define SLEEF(name, error) Sleef_##name##f8_##error##avx2
#elif defined(__x86_64__)
#define SLEEF(name, error) Sleef_##name##f4_##error##sse2
#else
#define SLEEF(name, error) Sleef_##name##f4_##error##advsimd
#endif

// A short tail is padded to a vector, so that it runs the same code as the rest.
SP_INLINE sp_floats load_tail(const float *from, int64_t count) {
  sp_floats x = sp_floats_splat(1);
  memcpy(&x, from, (size_t)count * sizeof *from);
  return x;
}

// `expression` is in terms of the vectors x and y; a unary kernel reads its operand as both.
#define VECTOR_KERNEL(name, second, expression)                                                    \
  SP_INLINE sp_floats name##_vector(sp_floats x, sp_floats y __attribute__((unused))) {            \
    return expression;                                                                             \
  }                                                                                                \
  SP_SPAN_KERNEL(name) {                                                                           \
    const float *x = a, *y = second;                                                               \
    float *result = out;                                                                           \
    for (; count >= SP_LANES; count -= SP_LANES, x += SP_LANES, y += SP_LANES, result += SP_LANES) \
      sp_floats_store(result, name##_vector(sp_floats_load(x), sp_floats_load(y)));                \
    if (!count) return;                                                                            \
    sp_floats tail = name##_vector(load_tail(x, count), load_tail(y, count));                      \
    memcpy(result, &tail, (size_t)count * sizeof *result);                                         \
  }

// Some of SLEEF's functions overflow early. Beyond `limit`, the C library answers.
SP_INLINE sp_floats within(float limit, sp_floats x, sp_floats result, float (*scalar)(float)) {
  if (!sp_mask_any(sp_floats_abs(x) > limit)) return result;
  for (int lane = 0; lane < SP_LANES; lane++)
    if (fabsf(x[lane]) > limit) result[lane] = scalar(x[lane]);
  return result;
}

SP_INLINE sp_floats logistic(sp_floats x) {
  sp_floats small = SLEEF(exp, u10)(-sp_floats_abs(x));
  return sp_floats_select(x < 0, small, sp_floats_splat(1)) / (1 + small);
}

#define ROWS(X)                                                                                    \
  X(FLOOR, a, SLEEF(floor, )(x))                                                                   \
  X(CEIL, a, SLEEF(ceil, )(x))                                                                     \
  X(ROUND, a, SLEEF(rint, )(x))                                                                    \
  X(EXP, a, SLEEF(exp, u10)(x))                                                                    \
  X(EXPM1, a, SLEEF(expm1, u10)(x))                                                                \
  X(LOG, a, SLEEF(log, u10)(x))                                                                    \
  X(LOG1P, a, within(1e38f, x, SLEEF(log1p, u10)(x), log1pf))                                      \
  X(LOGISTIC, a, logistic(x))                                                                      \
  X(SIN, a, SLEEF(sin, u10)(x))                                                                    \
  X(COS, a, SLEEF(cos, u10)(x))                                                                    \
  X(TAN, a, SLEEF(tan, u10)(x))                                                                    \
  X(ASIN, a, SLEEF(asin, u10)(x))                                                                  \
  X(ACOS, a, SLEEF(acos, u10)(x))                                                                  \
  X(ATAN, a, SLEEF(atan, u10)(x))                                                                  \
  X(SINH, a, within(88, x, SLEEF(sinh, u10)(x), sinhf))                                            \
  X(COSH, a, within(88, x, SLEEF(cosh, u10)(x), coshf))                                            \
  X(TANH, a, SLEEF(tanh, u10)(x))                                                                  \
  X(ASINH, a, within(1e18f, x, SLEEF(asinh, u10)(x), asinhf))                                      \
  X(ACOSH, a, within(1e18f, x, SLEEF(acosh, u10)(x), acoshf))                                      \
  X(ATANH, a, SLEEF(atanh, u10)(x))                                                                \
  X(ERF, a, SLEEF(erf, u10)(x))                                                                    \
  X(ERFC, a, SLEEF(erfc, u15)(x))                                                                  \
  X(POW, b, SLEEF(pow, u10)(x, y))                                                                 \
  X(ATAN2, b, SLEEF(atan2, u10)(x, y))

#define DEFINE(FUNCTION, second, expression) VECTOR_KERNEL(f32_##FUNCTION, second, expression)
#define LIST(FUNCTION, second, expression) [SP_FN_##FUNCTION] = f32_##FUNCTION,

ROWS(DEFINE)
const sp_kernel_table SP_SIMD(sp_f32_math_kernels) = {{ROWS(LIST)}};
