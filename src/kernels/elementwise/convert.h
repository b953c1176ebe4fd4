// A conversion reads an element as a C number, and writes that number in the other type.
#pragma once

#include "kernels/elementwise/span.h"
#include "tensor/half.h"

// Rows are (DTYPE, storage, kind), with float32 left out. The list is spelled twice because a macro
// cannot expand within itself.
#define SP_SOURCE_TYPES(X)                                                                         \
  X(BOOL, uint8_t, BOOL)                                                                           \
  X(I8, int8_t, INTEGER)                                                                           \
  X(I16, int16_t, INTEGER)                                                                         \
  X(I32, int32_t, INTEGER)                                                                         \
  X(I64, int64_t, INTEGER)                                                                         \
  X(U8, uint8_t, INTEGER)                                                                          \
  X(U16, uint16_t, INTEGER)                                                                        \
  X(U32, uint32_t, INTEGER)                                                                        \
  X(U64, uint64_t, INTEGER)                                                                        \
  X(F16, uint16_t, F16)                                                                            \
  X(BF16, uint16_t, BF16)                                                                          \
  X(F64, double, REAL)                                                                             \
  X(C64, float _Complex, COMPLEX)
#define SP_TARGET_TYPES(X, ...)                                                                    \
  X(__VA_ARGS__, BOOL, uint8_t, BOOL)                                                              \
  X(__VA_ARGS__, I8, int8_t, INTEGER)                                                              \
  X(__VA_ARGS__, I16, int16_t, INTEGER)                                                            \
  X(__VA_ARGS__, I32, int32_t, INTEGER)                                                            \
  X(__VA_ARGS__, I64, int64_t, INTEGER)                                                            \
  X(__VA_ARGS__, U8, uint8_t, INTEGER)                                                             \
  X(__VA_ARGS__, U16, uint16_t, INTEGER)                                                           \
  X(__VA_ARGS__, U32, uint32_t, INTEGER)                                                           \
  X(__VA_ARGS__, U64, uint64_t, INTEGER)                                                           \
  X(__VA_ARGS__, F16, uint16_t, F16)                                                               \
  X(__VA_ARGS__, BF16, uint16_t, BF16)                                                             \
  X(__VA_ARGS__, F64, double, REAL)                                                                \
  X(__VA_ARGS__, C64, float _Complex, COMPLEX)

// Truncates, with NaN as 0. Only a number that fits is ever cast. `end` is highest + 1.
#define SP_DEFINE_SATURATE(name, Real, T, lowest, highest)                                         \
  static inline T name(Real x) {                                                                   \
    const Real end = 2 * (Real)(((highest) >> 1) + 1);                                             \
    T inside = (T)(((x > (Real)(lowest)) & (x < end)) ? x : 0);                                    \
    inside = x <= (Real)(lowest) ? (lowest) : inside;                                              \
    return x >= end ? (highest) : inside;                                                          \
  }
#define SP_DEFINE_SATURATES(T, lowest, highest)                                                    \
  SP_DEFINE_SATURATE(sp_float_to_##T, float, T, lowest, highest)                                   \
  SP_DEFINE_SATURATE(sp_double_to_##T, double, T, lowest, highest)

SP_DEFINE_SATURATES(int8_t, INT8_MIN, INT8_MAX)
SP_DEFINE_SATURATES(int16_t, INT16_MIN, INT16_MAX)
SP_DEFINE_SATURATES(int32_t, INT32_MIN, INT32_MAX)
SP_DEFINE_SATURATES(int64_t, INT64_MIN, INT64_MAX)
SP_DEFINE_SATURATES(uint8_t, 0, UINT8_MAX)
SP_DEFINE_SATURATES(uint16_t, 0, UINT16_MAX)
SP_DEFINE_SATURATES(uint32_t, 0, UINT32_MAX)
SP_DEFINE_SATURATES(uint64_t, 0, UINT64_MAX)

#define SP_READ_BOOL(x) ((x) != 0)
#define SP_READ_INTEGER(x) (x)
#define SP_READ_REAL(x) (x)
#define SP_READ_COMPLEX(x) (x)
#define SP_READ_F16(x) sp_f16_to_f32(x)
#define SP_READ_BF16(x) sp_bf16_to_f32(x)

// C's cast of a complex number to a real type keeps the real part.
#define SP_WRITE_BOOL(T, number) ((number) != 0)
#define SP_WRITE_REAL(T, number) (number)
#define SP_WRITE_COMPLEX(T, number) (number)
#define SP_WRITE_F16(T, number) sp_f32_to_f16((float)(number))
#define SP_WRITE_BF16(T, number) sp_f32_to_bf16((float)(number))
#define SP_WRITE_INTEGER(T, number)                                                                \
  _Generic(number, float                                                                           \
           : sp_float_to_##T((float)(number)), float _Complex                                      \
           : sp_float_to_##T((float)(number)), double                                              \
           : sp_double_to_##T((double)(number)), default                                           \
           : (number))

#define SP_DEFINE_CONVERSION(FROM, Source, SOURCE_KIND, TO, Target, TARGET_KIND)                   \
  SP_UNARY(FROM##_to_##TO, Source, Target, SP_WRITE_##TARGET_KIND(Target, SP_READ_##SOURCE_KIND(x)))
#define SP_LIST_CONVERSION(FROM, Source, SOURCE_KIND, TO, Target, TARGET_KIND)                     \
  [SP_##FROM][SP_##TO] = FROM##_to_##TO,
