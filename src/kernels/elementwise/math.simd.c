// Rounding and transcendental functions of float32.
#include <math.h>
#include <sleef.h>

#include "kernels/elementwise/activation.h"
#include "kernels/elementwise/span.h"

// `error` is SLEEF's bound in tenths of a unit in the last place. Its usual trigonometric functions
// pick one algorithm for the whole vector; in the STEADY ones a lane does not affect its
// neighbours.
#if SP_LANES == 16
#define SLEEF(name, error) Sleef_##name##f16_##error##avx512f
#define STEADY(name) SLEEF(finz_##name, u10)
#define TO_INTEGER(x, name, direction) _mm512_roundscale_ps(x, (direction) | _MM_FROUND_NO_EXC)
#elif SP_LANES == 8
#define SLEEF(name, error) Sleef_##name##f8_##error##avx2
#define STEADY(name) SLEEF(finz_##name, u10)
#define TO_INTEGER(x, name, direction) _mm256_round_ps(x, (direction) | _MM_FROUND_NO_EXC)
#elif defined(__x86_64__)
#define SLEEF(name, error) Sleef_##name##f4_##error##sse2
#define STEADY(name) SLEEF(cinz_##name, u10)
#define TO_INTEGER(x, name, direction) SLEEF(name, )(x)
#else
#define SLEEF(name, error) Sleef_##name##f4_##error##advsimd
#define STEADY(name) SLEEF(finz_##name, u10)
#define TO_INTEGER(x, name, direction) SLEEF(name, )(x)
#endif

typedef void vector_loop(int64_t vectors, float *out, const float *x, const float *y);

// The tail is padded to a vector, so that it runs the very same instructions as the rest.
static void run_padded(vector_loop *loop, int64_t count, float *out, const float *x,
                       const float *y) {
  int64_t rest = count % SP_LANES, whole = count - rest;
  loop(whole / SP_LANES, out, x, y);
  if (!rest) return;
  float x_tail[SP_LANES] = {0}, y_tail[SP_LANES] = {0};
  size_t bytes = (size_t)rest * sizeof(float);
  memcpy(x_tail, x + whole, bytes);
  memcpy(y_tail, y + whole, bytes);
  loop(1, x_tail, x_tail, y_tail);
  memcpy(out + whole, x_tail, bytes);
}

// `expression` is in terms of the vectors x and y; a unary kernel reads its operand as both.
#define VECTOR_KERNEL(name, second, expression)                                                    \
  __attribute__((noinline)) static void name##_loop(int64_t vectors, float *out, const float *xs,  \
                                                    const float *ys) {                             \
    for (int64_t at = 0; at < vectors * SP_LANES; at += SP_LANES) {                                \
      sp_floats x = sp_floats_load(xs + at), y __attribute__((unused)) = sp_floats_load(ys + at);  \
      sp_floats_store(out + at, expression);                                                       \
    }                                                                                              \
  }                                                                                                \
  SP_SPAN_KERNEL(name) { run_padded(name##_loop, count, out, a, second); }

// Some of SLEEF's functions overflow early. Beyond `limit`, the C library answers.
SP_INLINE sp_floats within(float limit, sp_floats x, sp_floats result, float (*scalar)(float)) {
  if (!sp_mask_any(sp_floats_abs(x) > limit)) return result;
  for (int lane = 0; lane < SP_LANES; lane++)
    if (fabsf(x[lane]) > limit) result[lane] = scalar(x[lane]);
  return result;
}

#define ROWS(X)                                                                                    \
  X(FLOOR, a, TO_INTEGER(x, floor, _MM_FROUND_TO_NEG_INF))                                         \
  X(CEIL, a, TO_INTEGER(x, ceil, _MM_FROUND_TO_POS_INF))                                           \
  X(ROUND, a, TO_INTEGER(x, rint, _MM_FROUND_TO_NEAREST_INT))                                      \
  X(EXP, a, sp_floats_exp(x))                                                                      \
  X(EXPM1, a, SLEEF(expm1, u10)(x))                                                                \
  X(LOG, a, SLEEF(log, u10)(x))                                                                    \
  X(LOG1P, a, within(1e38f, x, SLEEF(log1p, u10)(x), log1pf))                                      \
  X(LOGISTIC, a, sp_floats_logistic(x))                                                            \
  X(SIN, a, STEADY(sin)(x))                                                                        \
  X(COS, a, STEADY(cos)(x))                                                                        \
  X(TAN, a, STEADY(tan)(x))                                                                        \
  X(ASIN, a, SLEEF(asin, u10)(x))                                                                  \
  X(ACOS, a, SLEEF(acos, u10)(x))                                                                  \
  X(ATAN, a, SLEEF(atan, u10)(x))                                                                  \
  X(SINH, a, within(88, x, SLEEF(sinh, u10)(x), sinhf))                                            \
  X(COSH, a, within(88, x, SLEEF(cosh, u10)(x), coshf))                                            \
  X(TANH, a, sp_floats_tanh(x))                                                                    \
  X(ASINH, a, within(1e18f, x, SLEEF(asinh, u10)(x), asinhf))                                      \
  X(ACOSH, a, within(1e18f, x, SLEEF(acosh, u10)(x), acoshf))                                      \
  X(ATANH, a, SLEEF(atanh, u10)(x))                                                                \
  X(ERF, a, sp_floats_erf(x))                                                                      \
  X(ERFC, a, sp_floats_erfc(x))                                                                    \
  X(ATAN2, b, SLEEF(atan2, u10)(x, y))

#define DEFINE(FUNCTION, second, expression) VECTOR_KERNEL(f32_##FUNCTION, second, expression)
#define LIST(FUNCTION, second, expression) [SP_FN_##FUNCTION] = f32_##FUNCTION,

ROWS(DEFINE)
const sp_kernel_table SP_SIMD(sp_f32_math_kernels) = {{ROWS(LIST)}};
