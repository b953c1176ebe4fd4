// The arithmetic of float32 and float64, written once.
#pragma once

#include <math.h>

#include "kernels/elementwise/span.h"

// `f` is the suffix of the type's functions in math.h. Min and max give y on a tie, as x86 does.
#define SP_REAL_ROWS(X, tag, T, f)                                                                 \
  X(tag, NEG, UNARY, T, T, -x)                                                                     \
  X(tag, ABS, UNARY, T, T, fabs##f(x))                                                             \
  X(tag, SIGN, UNARY, T, T, ((x < 0) | (x > 0)) ? copysign##f(1, x) : x)                           \
  X(tag, SQRT, UNARY, T, T, sqrt##f(x))                                                            \
  X(tag, RSQRT, UNARY, T, T, 1 / sqrt##f(x))                                                       \
  X(tag, ADD, BINARY, T, T, x + y)                                                                 \
  X(tag, SUB, BINARY, T, T, x - y)                                                                 \
  X(tag, MUL, BINARY, T, T, (x * y))                                                               \
  X(tag, DIV, BINARY, T, T, x / y)                                                                 \
  X(tag, MIN, BINARY, T, T, ((x < y) | (x != x)) ? x : y)                                          \
  X(tag, MAX, BINARY, T, T, ((x > y) | (x != x)) ? x : y)                                          \
  X(tag, EQ, BINARY, T, uint8_t, x == y)                                                           \
  X(tag, NE, BINARY, T, uint8_t, x != y)                                                           \
  X(tag, LT, BINARY, T, uint8_t, x < y)                                                            \
  X(tag, LE, BINARY, T, uint8_t, x <= y)
