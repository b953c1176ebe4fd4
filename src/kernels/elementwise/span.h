// Turning a scalar expression into a span kernel, and the tables that hold the kernels.
#pragma once

#include "kernels/elementwise.h"
#include "kernels/isa.h"

// A span overlaps another only exactly, so no iteration depends on an earlier one.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" // Not every function has a vector form.
#define SP_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define SP_INDEPENDENT _Pragma("GCC ivdep")
#endif

#define SP_SPAN_KERNEL(name)                                                                       \
  static void name(int64_t count, void *out, const void *a, const void *b __attribute__((unused)), \
                   const void *c __attribute__((unused)))

// `expression` is in terms of x, or of x and y.
#define SP_UNARY(name, operand, result, expression)                                                \
  SP_SPAN_KERNEL(name) {                                                                           \
    SP_INDEPENDENT for (int64_t i = 0; i < count; i++) {                                           \
      operand x = ((const operand *)a)[i];                                                         \
      ((result *)out)[i] = (result)(expression);                                                   \
    }                                                                                              \
  }
#define SP_BINARY(name, operand, result, expression)                                               \
  SP_SPAN_KERNEL(name) {                                                                           \
    SP_INDEPENDENT for (int64_t i = 0; i < count; i++) {                                           \
      operand x = ((const operand *)a)[i], y = ((const operand *)b)[i];                            \
      ((result *)out)[i] = (result)(expression);                                                   \
    }                                                                                              \
  }
#define SP_SELECT(name, type)                                                                      \
  SP_SPAN_KERNEL(name) {                                                                           \
    SP_INDEPENDENT for (int64_t i = 0; i < count; i++) {                                           \
      type yes = ((const type *)b)[i], no = ((const type *)c)[i];                                  \
      ((type *)out)[i] = ((const uint8_t *)a)[i] ? yes : no;                                       \
    }                                                                                              \
  }

// A family of kernels is a list of rows (FUNCTION, UNARY or BINARY, operand, result, expression),
// each led by a tag that keeps the names of one type's kernels apart from another's.
#define SP_DEFINE_ROW(tag, FUNCTION, ARITY, ...) SP_##ARITY(tag##_##FUNCTION, __VA_ARGS__)
#define SP_LIST_ROW(tag, FUNCTION, ...) [SP_FN_##FUNCTION] = tag##_##FUNCTION,

// The kernels for one type of operand.
typedef struct sp_kernel_table {
  sp_span_kernel *of[SP_FUNCTION_COUNT];
} sp_kernel_table;

typedef struct sp_conversion_table {
  sp_span_kernel *between[SP_DTYPE_LIMIT][SP_DTYPE_LIMIT];
} sp_conversion_table;

extern const sp_kernel_table sp_i8_kernels, sp_i16_kernels, sp_i64_kernels, sp_u8_kernels,
    sp_u16_kernels, sp_u64_kernels, sp_f16_kernels, sp_bf16_kernels, sp_f64_kernels, sp_c64_kernels,
    sp_string_kernels;
SP_SIMD_DECLARE(const sp_kernel_table, sp_bool_kernels);
SP_SIMD_DECLARE(const sp_kernel_table, sp_i32_kernels);
SP_SIMD_DECLARE(const sp_kernel_table, sp_u32_kernels);

// Each function of float32 is in one of these three.
SP_SIMD_DECLARE(const sp_kernel_table, sp_f32_arithmetic_kernels);
SP_SIMD_DECLARE(const sp_kernel_table, sp_f32_math_kernels);
extern const sp_kernel_table sp_f32_scalar_kernels;

// Each pair of plain types is in one of these two.
SP_SIMD_DECLARE(const sp_conversion_table, sp_f32_conversions);
extern const sp_conversion_table sp_other_conversions;
