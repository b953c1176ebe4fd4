// What matrix products and convolutions take besides their operands.
#pragma once

#include "base/settings.h"
#include "kernels/epilogue.h"

// A zeroed struct asks for the plain product.
typedef struct sp_product_options {
  sp_settings settings;
  const sp_epilogue *epilogue; // For float32 only; may be NULL.
  bool rounds;                 // Float32 operands are rounded to bfloat16, as by a TPU.
  bool b_is_float32;           // In a bfloat16 product. It is rounded as it is read.
  // The second operand will be prepared once for many calls, which favours other methods.
  bool steady;
  // If not NULL, it is read instead of the second operand, and the result has the same bits.
  const void *prepared;
} sp_product_options;
