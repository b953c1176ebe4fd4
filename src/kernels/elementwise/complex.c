// Complex64. Functions compute in double precision, where no intermediate value overflows.
#include <complex.h>
#include <math.h>

#include "kernels/elementwise/span.h"

typedef float _Complex c64;
typedef double _Complex c128;

static c128 make(double real, double imaginary) { return __builtin_complex(real, imaginary); }

// Without C's recovery of infinities, as in TensorFlow.
static c128 multiply(c128 x, c128 y) {
  return make(creal(x) * creal(y) - cimag(x) * cimag(y), creal(x) * cimag(y) + cimag(x) * creal(y));
}

static c128 direction(c128 z) { return z == 0 ? 0 : z / cabs(z); }

static c128 power(c128 x, c128 y) {
  if (y == 0) return 1;
  return x == 0 && creal(y) > 0 ? 0 : cpow(x, y);
}

static c128 exp_minus_one(c128 z) {
  if (!(cabs(z) < 0.5)) return cexp(z) - 1;
  double x = creal(z), y = cimag(z), sine = sin(y / 2);
  return make(expm1(x) * cos(y) - 2 * sine * sine, exp(x) * sin(y));
}

static c128 log_one_plus(c128 z) {
  if (!(cabs(z) < 0.5)) return clog(1 + z);
  double x = creal(z), y = cimag(z);
  return make(log1p(x * (2 + x) + y * y) / 2, atan2(y, 1 + x));
}

static c128 reciprocal_root(c128 z) { return 1 / csqrt(z); }
static c128 logistic(c128 z) { return 1 / (1 + cexp(-z)); }

#define FUNCTION_ROW(X, FUNCTION, name) X(c64, FUNCTION, UNARY, c64, c64, name(x))
#define ROWS(X)                                                                                    \
  FUNCTION_ROW(X, SIGN, direction)                                                                 \
  FUNCTION_ROW(X, SQRT, csqrt)                                                                     \
  FUNCTION_ROW(X, RSQRT, reciprocal_root)                                                          \
  FUNCTION_ROW(X, EXP, cexp)                                                                       \
  FUNCTION_ROW(X, EXPM1, exp_minus_one)                                                            \
  FUNCTION_ROW(X, LOG, clog)                                                                       \
  FUNCTION_ROW(X, LOG1P, log_one_plus)                                                             \
  FUNCTION_ROW(X, LOGISTIC, logistic)                                                              \
  FUNCTION_ROW(X, SIN, csin)                                                                       \
  FUNCTION_ROW(X, COS, ccos)                                                                       \
  FUNCTION_ROW(X, TAN, ctan)                                                                       \
  FUNCTION_ROW(X, ASIN, casin)                                                                     \
  FUNCTION_ROW(X, ACOS, cacos)                                                                     \
  FUNCTION_ROW(X, ATAN, catan)                                                                     \
  FUNCTION_ROW(X, SINH, csinh)                                                                     \
  FUNCTION_ROW(X, COSH, ccosh)                                                                     \
  FUNCTION_ROW(X, TANH, ctanh)                                                                     \
  FUNCTION_ROW(X, ASINH, casinh)                                                                   \
  FUNCTION_ROW(X, ACOSH, cacosh)                                                                   \
  FUNCTION_ROW(X, ATANH, catanh)                                                                   \
  X(c64, NEG, UNARY, c64, c64, -x)                                                                 \
  X(c64, ABS, UNARY, c64, float, cabsf(x))                                                         \
  X(c64, REAL, UNARY, c64, float, crealf(x))                                                       \
  X(c64, IMAG, UNARY, c64, float, cimagf(x))                                                       \
  X(c64, ADD, BINARY, c64, c64, x + y)                                                             \
  X(c64, SUB, BINARY, c64, c64, x - y)                                                             \
  X(c64, MUL, BINARY, c64, c64, multiply(x, y))                                                    \
  X(c64, DIV, BINARY, c64, c64, (c128)x / (c128)y)                                                 \
  X(c64, POW, BINARY, c64, c64, power(x, y))                                                       \
  X(c64, EQ, BINARY, c64, uint8_t, x == y)                                                         \
  X(c64, NE, BINARY, c64, uint8_t, x != y)

ROWS(SP_DEFINE_ROW)
SP_SELECT(c64_SELECT, c64)
const sp_kernel_table sp_c64_kernels = {{ROWS(SP_LIST_ROW) SP_LIST_ROW(c64, SELECT, )}};
