// Running a kernel for 4-byte elements on 16-bit floats, or on float32 at a TPU's precision.
#pragma once

#include "base/pool.h"
#include "kernels/product/block.h"

static inline bool sp_is_half(sp_dtype dtype) { return dtype == SP_F16 || dtype == SP_BF16; }

// The form in which a kernel gets its operands. A float32 that is recoded is rounded to bfloat16.
typedef enum sp_coding {
  SP_AS_GIVEN,
  SP_AS_FLOATS,
  // Two bfloat16 that are neighbours in a sum share 4 bytes. The sum is then half as long, and
  // only the microkernel knows that its elements are not floats.
  SP_AS_PAIRS,
  SP_CODING_COUNT,
} sp_coding;

sp_coding sp_choose_coding(sp_dtype dtype, bool rounds, bool can_pair);
const sp_block_kernels *sp_kernels_for_coding(sp_dtype dtype, sp_coding coding);

// Three nested axes, outermost first, which are recoded into a dense array. Strides in elements.
typedef struct sp_operand {
  const void *data;
  int64_t dims[3], strides[3];
  int summed_axis; // 1 or 2. Pairs halve it, and an odd length gains a zero.
  bool is_float32; // Whatever the call's dtype.
} sp_operand;

static inline sp_operand sp_dense_operand(const void *data, int64_t count) {
  return (sp_operand){data, {1, 1, count}, {0, 0, 1}, 2};
}

// `axis` of the recoded array.
static inline int64_t sp_recoded_size(const sp_operand *x, sp_coding coding, int axis) {
  return coding == SP_AS_PAIRS && axis == x->summed_axis ? (x->dims[axis] + 1) / 2 : x->dims[axis];
}

typedef sp_status *sp_recoded_kernel(const void *context, const void *a, const void *b,
                                     void *result, sp_pool *pool);

typedef struct sp_recoded_call {
  sp_dtype dtype;
  sp_coding coding;
  sp_operand a, b; // Either may be empty.
  void *result;
  int64_t count; // Of results that the kernel gives as float32, to be rounded to a 16-bit dtype.
  sp_recoded_kernel *kernel;
  const void *context;
} sp_recoded_call;

SP_MUST_USE sp_status *sp_run_recoded(const sp_recoded_call *call, sp_pool *pool);
