// The 16-bit floats, which borrow the kernels of float32 a block at a time.
#include "base/numbers.h"
#include "kernels/elementwise/span.h"

enum { BLOCK = 512 };

static void through_f32(sp_function function, sp_dtype dtype, int64_t count, void *out,
                        const uint16_t *a, const uint16_t *b) {
  sp_span_kernel *widen = sp_convert_kernel(dtype, SP_F32),
                 *narrow = sp_convert_kernel(SP_F32, dtype),
                 *kernel = sp_function_kernel(function, SP_F32);
  bool binary = sp_function_arity(function) == 2;
  bool compares = sp_function_result(function, dtype) == SP_BOOL;
  _Alignas(64) float x[BLOCK], y[BLOCK];
  for (int64_t done = 0; done < count; done += BLOCK) {
    int64_t length = sp_min_i64(BLOCK, count - done);
    widen(length, x, a + done, NULL, NULL);
    if (binary) widen(length, y, b + done, NULL, NULL);
    if (compares) {
      kernel(length, (uint8_t *)out + done, x, y, NULL);
    } else {
      kernel(length, x, x, y, NULL);
      narrow(length, (uint16_t *)out + done, x, NULL, NULL);
    }
  }
}

#define X(NAME, name, arity, types, result)                                                        \
  SP_SPAN_KERNEL(f16_##NAME) { through_f32(SP_FN_##NAME, SP_F16, count, out, a, b); }              \
  SP_SPAN_KERNEL(bf16_##NAME) { through_f32(SP_FN_##NAME, SP_BF16, count, out, a, b); }
SP_FUNCTIONS(X)
#undef X

SP_SELECT(select_half, uint16_t)

#define KERNEL(wrapper, function, types)                                                           \
  [function] = (function) == SP_FN_SELECT                           ? select_half                  \
               : ((types)&SP_FLOATS) && (function) != SP_FN_COMPLEX ? (wrapper)                    \
                                                                    : NULL,
#define F16_KERNEL(NAME, name, arity, types, result) KERNEL(f16_##NAME, SP_FN_##NAME, types)
#define BF16_KERNEL(NAME, name, arity, types, result) KERNEL(bf16_##NAME, SP_FN_##NAME, types)

const sp_kernel_table sp_f16_kernels = {{SP_FUNCTIONS(F16_KERNEL)}};
const sp_kernel_table sp_bf16_kernels = {{SP_FUNCTIONS(BF16_KERNEL)}};
