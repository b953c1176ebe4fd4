// The innermost loops of products, convolutions and pooling.
//
// They know nothing of shapes. Tables of offsets say where each row of the result, and each term of
// its sums, lies. So one loop serves any strides, and a convolution needs no copy of its windows.
#pragma once

#include "kernels/epilogue.h"
#include "tensor/type.h"

// In elements. For a row, `other` is an offset into c. For a step, it is an offset into b.
typedef struct sp_offsets {
  int64_t a, other;
} sp_offsets;

// For each row r and column j, a kernel combines one term for each step s, in order, and writes
// c[r.other + j]. No kernel touches a column beyond the last.
typedef struct sp_block {
  const void *a, *b;
  void *c;
  const sp_offsets *rows, *steps;
  int64_t row_count, step_count, columns;
  int64_t panel_stride; // For `multiply` and `dot`.
  int64_t run;          // For `dot`.
  bool accumulate;      // Add the result to c.
  // NULL, or for float32 `multiply`, `multiply_channels` and `sum`. Its arrays start where c does.
  const sp_epilogue *epilogue;
  // Memory that a later block will read. `multiply` may fetch it, a little at each step.
  const void *ahead;
  int64_t ahead_bytes;
  int64_t more_ahead; // How many further such runs follow, `panel_stride` apart.
  // If not zero: within steps 0 to 3, 4 to 7 and so on, how far each is from the one before.
  sp_offsets stride_in_fours;
} sp_block;

typedef void sp_block_kernel(const sp_block *block);

// Copies element (k, j) to to[j / width * panel_stride + k * width + j % width].
typedef struct sp_packing {
  const void *from;
  int64_t depth, columns, depth_stride, column_stride;
  void *to;
  int64_t width, panel_stride;
} sp_packing;

// `multiply` takes rows this many at a time, and columns a panel at a time.
enum { SP_TILE_ROWS = 6, SP_MOST_MATRIX_DEPTH = 1024 };

typedef struct sp_block_kernels {
  int64_t element_size, panel, lanes;
  int64_t matrix_depth; // The most steps in a block of a matrix product.
  int64_t packed_bytes; // How much of a packed b stays cached.
  // Sums a[r.a + s.a] * b[s.other + j / panel * panel_stride + j % panel].
  sp_block_kernel *multiply;
  // Sums a[r.a + s.a + i] * b[s.other + j * panel_stride + i], for each i below `run` too. Its
  // vectors lie along the sum, which suits few columns. NULL for a type without vector code.
  sp_block_kernel *dot;
  // Sums a[r.a + s.a + j] * b[s.other + j].
  sp_block_kernel *multiply_channels;
  // The sum and the largest of a[r.a + s.a + j]. NaN counts as the largest.
  sp_block_kernel *sum, *max;
  // The gradient of `max`: adds b[r.other + j] to c[r.a + s.a + j], for the first s that wins.
  // Without `accumulate` it stores instead, and stores zero for every other s.
  sp_block_kernel *route_to_max;
  // The width is `panel` or SP_TILE_ROWS.
  void (*pack)(const sp_packing *packing);
} sp_block_kernels;

// For any number but a 16-bit float. Complex numbers have no `max` and no `route_to_max`.
const sp_block_kernels *sp_block_kernels_for(sp_dtype dtype);
// For elements that are pairs of bfloat16, and results that are float32. They have `multiply`,
// `sum` and `pack`. NULL if this CPU is faster with floats.
const sp_block_kernels *sp_pair_kernels(void);

static inline const void *sp_source_at(const sp_block_kernels *kernels, const void *base,
                                       int64_t offset) {
  return (const char *)base + offset * kernels->element_size;
}

static inline void *sp_target_at(const sp_block_kernels *kernels, void *base, int64_t offset) {
  return (char *)base + offset * kernels->element_size;
}
