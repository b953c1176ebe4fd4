// Running a float32 kernel on 16-bit floats.
#pragma once

#include "base/pool.h"
#include "tensor/type.h"

static inline bool sp_is_half(sp_dtype dtype) { return dtype == SP_F16 || dtype == SP_BF16; }

// Three nested axes, outermost first, which are widened into a dense array. Strides in elements.
typedef struct sp_half_operand {
  const void *data;
  int64_t dims[3], strides[3];
} sp_half_operand;

static inline sp_half_operand sp_dense_halves(const void *data, int64_t count) {
  return (sp_half_operand){data, {1, 1, count}, {0, 0, 1}};
}

typedef sp_status *sp_wide_kernel(const void *context, const void *a, const void *b, void *result,
                                  sp_pool *pool);

// Widens both operands, runs the kernel, and rounds its `count` results.
SP_MUST_USE sp_status *sp_run_widened(sp_dtype dtype, sp_half_operand a, sp_half_operand b,
                                      void *result, int64_t count, sp_wide_kernel *kernel,
                                      const void *context, sp_pool *pool);
