// The functions of integers, written once for every width.
//
// Whatever can overflow is computed unsigned, where it wraps. Multiplying by 1u keeps narrow types
// from being promoted to int.
#pragma once

#include "kernels/elementwise/span.h"

static inline uint64_t sp_wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) power *= base;
  return power;
}

static inline uint64_t sp_signed_power(int64_t base, int64_t exponent) {
  if (exponent >= 0) return sp_wrapping_power((uint64_t)base, (uint64_t)exponent);
  if (base != 1 && base != -1) return 0;
  return (uint64_t)exponent & 1 ? (uint64_t)base : 1;
}

// T is the type, and U the unsigned type of its width.
#define SP_INTEGER_ROWS(X, tag, T, U)                                                              \
  X(tag, NEG, UNARY, T, T, -(U)x)                                                                  \
  X(tag, NOT, UNARY, T, T, ~x)                                                                     \
  X(tag, POPCOUNT, UNARY, T, T, __builtin_popcountll((U)x))                                        \
  X(tag, ADD, BINARY, T, T, (U)x + (U)y)                                                           \
  X(tag, SUB, BINARY, T, T, (U)x - (U)y)                                                           \
  X(tag, MUL, BINARY, T, T, 1u * (U)x * (U)y)                                                      \
  X(tag, MIN, BINARY, T, T, x < y ? x : y)                                                         \
  X(tag, MAX, BINARY, T, T, x > y ? x : y)                                                         \
  X(tag, AND, BINARY, T, T, (x & y))                                                               \
  X(tag, OR, BINARY, T, T, x | y)                                                                  \
  X(tag, XOR, BINARY, T, T, x ^ y)                                                                 \
  X(tag, SHL, BINARY, T, T, (U)y < 8 * sizeof x ? (1u * (U)x) << (U)y : 0)                         \
  X(tag, EQ, BINARY, T, uint8_t, x == y)                                                           \
  X(tag, NE, BINARY, T, uint8_t, x != y)                                                           \
  X(tag, LT, BINARY, T, uint8_t, x < y)                                                            \
  X(tag, LE, BINARY, T, uint8_t, x <= y)

#define SP_SIGNED_ROWS(X, tag, T, U)                                                               \
  SP_INTEGER_ROWS(X, tag, T, U)                                                                    \
  X(tag, ABS, UNARY, T, T, x < 0 ? -(U)x : (U)x)                                                   \
  X(tag, SIGN, UNARY, T, T, (x > 0) - (x < 0))                                                     \
  X(tag, DIV, BINARY, T, T, y == 0 ? -1 : y == -1 ? (T)(0 - (U)x) : x / y)                         \
  X(tag, REM, BINARY, T, T, y == 0 ? x : y == -1 ? 0 : x % y)                                      \
  X(tag, POW, BINARY, T, T, sp_signed_power(x, y))                                                 \
  X(tag, SHR, BINARY, T, T, x >> ((U)y < 8 * sizeof x ? (U)y : (U)(8 * sizeof x - 1)))

#define SP_UNSIGNED_ROWS(X, tag, T, U)                                                             \
  SP_INTEGER_ROWS(X, tag, T, U)                                                                    \
  X(tag, ABS, UNARY, T, T, x)                                                                      \
  X(tag, SIGN, UNARY, T, T, x != 0)                                                                \
  X(tag, DIV, BINARY, T, T, y == 0 ? (T)UINT64_MAX : x / y)                                        \
  X(tag, REM, BINARY, T, T, y == 0 ? x : x % y)                                                    \
  X(tag, POW, BINARY, T, T, sp_wrapping_power(x, y))                                               \
  X(tag, SHR, BINARY, T, T, y < 8 * sizeof x ? x >> y : 0)

#define SP_DEFINE_INTEGER_KERNELS(table, ROWS, tag, T, U)                                          \
  ROWS(SP_DEFINE_ROW, tag, T, U)                                                                   \
  SP_SELECT(tag##_SELECT, T)                                                                       \
  const sp_kernel_table table = {{ROWS(SP_LIST_ROW, tag, T, U) SP_LIST_ROW(tag, SELECT, )}}
