// Finding the kernel for a function and a type.
#include <assert.h>
#include <string.h>

#include "kernels/elementwise/span.h"

#define DEFINE_MOVE(size)                                                                          \
  SP_SPAN_KERNEL(replace_##size) {                                                                 \
    (void)a;                                                                                       \
    if (count) memmove(out, b, (size_t)count *(size));                                             \
  }
DEFINE_MOVE(1)
DEFINE_MOVE(2)
DEFINE_MOVE(4)
DEFINE_MOVE(8)
DEFINE_MOVE(16)

static sp_span_kernel *replace_kernel(size_t size) {
  static sp_span_kernel *const by_size[] = {
      [1] = replace_1, [2] = replace_2, [4] = replace_4, [8] = replace_8, [16] = replace_16};
  return by_size[size];
}

static sp_span_kernel *f32_kernel(sp_function function) {
  sp_span_kernel *kernel = SP_SIMD_PICK(sp_f32_arithmetic_kernels)->of[function];
  if (!kernel) kernel = SP_SIMD_PICK(sp_f32_math_kernels)->of[function];
  return kernel ? kernel : sp_f32_scalar_kernels.of[function];
}

sp_span_kernel *sp_function_kernel(sp_function function, sp_dtype operand) {
  if (function == SP_FN_REPLACE) return replace_kernel(sp_dtype_size(operand));
  switch (operand) {
  case SP_F32: return f32_kernel(function);
  case SP_BOOL: return SP_SIMD_PICK(sp_bool_kernels)->of[function];
  case SP_I32: return SP_SIMD_PICK(sp_i32_kernels)->of[function];
  case SP_U32: return SP_SIMD_PICK(sp_u32_kernels)->of[function];
  case SP_I8: return sp_i8_kernels.of[function];
  case SP_I16: return sp_i16_kernels.of[function];
  case SP_I64: return sp_i64_kernels.of[function];
  case SP_U8: return sp_u8_kernels.of[function];
  case SP_U16: return sp_u16_kernels.of[function];
  case SP_U64: return sp_u64_kernels.of[function];
  case SP_F16: return sp_f16_kernels.of[function];
  case SP_BF16: return sp_bf16_kernels.of[function];
  case SP_F64: return sp_f64_kernels.of[function];
  case SP_C64: return sp_c64_kernels.of[function];
  case SP_STRING: return sp_string_kernels.of[function];
  default: return NULL;
  }
}

sp_span_kernel *sp_convert_kernel(sp_dtype from, sp_dtype to) {
  assert(sp_dtype_in(from, SP_PLAIN) && sp_dtype_in(to, SP_PLAIN));
  if (from == SP_F32 || to == SP_F32) return SP_SIMD_PICK(sp_f32_conversions)->between[from][to];
  return sp_other_conversions.between[from][to];
}
