// A step that is a matrix product or a convolution, with its epilogue.
#pragma once

#include "cpu/absorb.h"
#include "kernels/conv.h"
#include "kernels/matmul.h"
#include "tensor/derived.h"

// Strides are in elements.
typedef struct sp_product_axis {
  int64_t count, a, b, c;
} sp_product_axis;

typedef struct sp_product_step {
  bool is_dot;
  union {
    sp_matmul matmul;
    sp_convolution conv;
  };
  // The kernel is called for each index of these axes: lanes or batches that it cannot merge.
  int outer_rank;
  sp_product_axis outer[SP_MAX_RANK];
  int64_t calls;
  int64_t flops; // Of all calls, with padding counted.
  int64_t element_size, b_element_size;

  bool has_epilogue;
  sp_epilogue_inputs inputs;
  sp_form prepared; // Of b, which is then part of an argument or a constant; or no bytes.
} sp_product_step;

// `weights` is the tensor that holds b, if the step has a prepared form.
SP_MUST_USE sp_status *sp_run_product(const sp_product_step *step, const void *const *inputs,
                                      void *result, sp_tensor *weights, sp_pool *pool);
