// Rounding sizes up, so that freed memory fits the next request of about the same size.
#pragma once

#include <stddef.h>

typedef struct sp_size_class {
  int index; // Below log2(capacity) << bits.
  size_t capacity;
} sp_size_class;

// There are 2^bits classes between two powers of two. `size` must be above 2^bits.
static inline sp_size_class sp_classify_size(size_t size, int bits) {
  size_t last = size - 1;
  int shift = 63 - __builtin_clzll(last) - bits;
  return (sp_size_class){(shift << bits) + (int)(last >> shift & ((1u << bits) - 1)),
                         ((last >> shift) + 1) << shift};
}
