// Random options for a product or a convolution, and what they do to its expected sums.
#pragma once

#include "kernels/product_options.h"
#include "support/sums.h"

typedef struct {
  sp_product_options options; // It points into this struct, which must stay where it is.
  sp_epilogue epilogue;
  test_operand scale, bias, addend, gate;
  int64_t count, columns; // Of the result.
} test_options;

// Half of them ask for nothing, and so do all but float32's.
void draw_options(test_random *random, sp_dtype dtype, int64_t count, int64_t columns,
                  test_options *out);
void free_options(test_options *options);

// An operand whose `values` are those that the kernel multiplies.
test_operand random_factor(test_random *random, sp_dtype dtype, int64_t count,
                           const test_options *options);
void apply_epilogue(const test_options *options, test_sum *sums);
