// Float64, and the functions of float32 that have no vector form.
#include "kernels/elementwise/real.h"

static double logistic(double x) {
  double small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

static double log_add_exp(double x, double y) {
  if (x == y) return x + M_LN2; // Equal infinities have no difference.
  return (x > y ? x : y) + log1p(exp(-fabs(x - y)));
}

// lgamma itself writes to the global signgam.
static double log_gamma(double x) {
  int sign;
  return lgamma_r(x, &sign);
}

// Winitzki's estimate is good to 0.2%, and each of Halley's steps triples the digits.
static double inverse_erf(double x, int steps) {
  double p = fabs(x);
  if (p == 1) return copysign(INFINITY, x);
  if (!(p < 1)) return NAN;
  const double a = 0.147, half_root_pi = 1 / M_2_SQRTPI;
  double logarithm = log((1 - p) * (1 + p)), middle = 2 / (M_PI * a) + logarithm / 2;
  double y = p < 0.01 ? half_root_pi * p : sqrt(sqrt(middle * middle - logarithm / a) - middle);
  for (int i = 0; i < steps; i++) {
    double excess = p < 0.5 ? erf(y) - p : (1 - p) - erfc(y);
    double newton = excess * half_root_pi * exp(y * y);
    y -= newton / (1 + y * newton);
  }
  return copysign(y, x);
}

#define SCALAR_ROWS(X, tag, T)                                                                     \
  X(tag, ERFINV, UNARY, T, T, inverse_erf(x, sizeof x == sizeof(float) ? 2 : 3))                   \
  X(tag, LGAMMA, UNARY, T, T, log_gamma(x))                                                        \
  X(tag, REM, BINARY, T, T, fmod((double)x, (double)y))                                            \
  X(tag, LOGADDEXP, BINARY, T, T, log_add_exp(x, y))

#define LIBRARY_ROW(X, FUNCTION, name) X(f64, FUNCTION, UNARY, double, double, name(x))
#define F64_ROWS(X)                                                                                \
  SP_REAL_ROWS(X, f64, double, )                                                                   \
  SCALAR_ROWS(X, f64, double)                                                                      \
  LIBRARY_ROW(X, FLOOR, floor)                                                                     \
  LIBRARY_ROW(X, CEIL, ceil)                                                                       \
  LIBRARY_ROW(X, ROUND, rint)                                                                      \
  LIBRARY_ROW(X, EXP, exp)                                                                         \
  LIBRARY_ROW(X, EXPM1, expm1)                                                                     \
  LIBRARY_ROW(X, LOG, log)                                                                         \
  LIBRARY_ROW(X, LOG1P, log1p)                                                                     \
  LIBRARY_ROW(X, LOGISTIC, logistic)                                                               \
  LIBRARY_ROW(X, SIN, sin)                                                                         \
  LIBRARY_ROW(X, COS, cos)                                                                         \
  LIBRARY_ROW(X, TAN, tan)                                                                         \
  LIBRARY_ROW(X, ASIN, asin)                                                                       \
  LIBRARY_ROW(X, ACOS, acos)                                                                       \
  LIBRARY_ROW(X, ATAN, atan)                                                                       \
  LIBRARY_ROW(X, SINH, sinh)                                                                       \
  LIBRARY_ROW(X, COSH, cosh)                                                                       \
  LIBRARY_ROW(X, TANH, tanh)                                                                       \
  LIBRARY_ROW(X, ASINH, asinh)                                                                     \
  LIBRARY_ROW(X, ACOSH, acosh)                                                                     \
  LIBRARY_ROW(X, ATANH, atanh)                                                                     \
  LIBRARY_ROW(X, ERF, erf)                                                                         \
  LIBRARY_ROW(X, ERFC, erfc)                                                                       \
  X(f64, POW, BINARY, double, double, pow(x, y))                                                   \
  X(f64, ATAN2, BINARY, double, double, atan2(x, y))

F64_ROWS(SP_DEFINE_ROW)
SP_SELECT(f64_SELECT, double)
const sp_kernel_table sp_f64_kernels = {{F64_ROWS(SP_LIST_ROW) SP_LIST_ROW(f64, SELECT, )}};

// SLEEF's pow is often one unit off, which Adam's 1 - beta^t magnifies a thousand times.
#define F32_ROWS(X)                                                                                \
  SCALAR_ROWS(X, f32, float)                                                                       \
  X(f32, POW, BINARY, float, float, powf(x, y))                                                    \
  X(f32, COMPLEX, BINARY, float, float _Complex, __builtin_complex(x, y))

F32_ROWS(SP_DEFINE_ROW)
const sp_kernel_table sp_f32_scalar_kernels = {{F32_ROWS(SP_LIST_ROW)}};
