// The innermost loops of a product whose left operand is mostly zeros.
//
// A row of results is the sum, over the nonzero elements of one row, of that element times a row of
// the other operand. Each multiply-add then needs a load, so those rows are kept in the first
// cache: a *panel* of them at a time.
#pragma once

#include "kernels/epilogue.h"
#include "kernels/isa.h"

enum {
  SP_CELL_ROWS = 32,
  SP_MOST_CELL_DEPTH = 96,
  // A panel's width, in vectors. Fewer could not hide the latency of their sums.
  SP_LEAST_PANEL_VECTORS = 8,
  SP_MOST_PANEL_VECTORS = 10,
};

// The nonzero elements of a few rows over a short stretch of the sum, row after row.
typedef struct sp_cell {
  uint8_t counts[SP_CELL_ROWS];
  uint8_t indices[SP_CELL_ROWS * SP_MOST_CELL_DEPTH + 32]; // Writing may run over.
  float values[SP_CELL_ROWS * SP_MOST_CELL_DEPTH + 16];
} sp_cell;

// `runs` stretches of memory, to be prefetched a few cache lines at a time.
typedef struct sp_fetcher {
  uintptr_t run;
  int64_t position, run_bytes, stride, runs;
  int64_t lines_per_row;
  const struct sp_fetcher *then; // What to fetch afterwards, or NULL.
} sp_fetcher;

typedef struct sp_cell_product {
  const sp_cell *cell;
  int64_t rows;
  const float *panel; // [depth][vectors * lanes], aligned.
  int64_t vectors;
  // [rows][vectors * lanes], aligned. The sums start from it, or from zero, and end in it or in c.
  float *partial;
  bool starts;
  float *c; // May be NULL.
  int64_t c_stride;
  bool accumulate;
  const sp_epilogue *epilogue; // May be NULL. Its arrays start where c does.
  sp_fetcher *ahead;
} sp_cell_product;

// Element (i, j) is data[i * row_stride + j * column_stride], and one of the strides is 1. Or it is
// packed: columns are adjacent within groups of `group`, which are `group_stride` apart.
typedef struct sp_strided {
  const float *data;
  int64_t row_stride, column_stride;
  int64_t group, group_stride;
} sp_strided;

typedef struct sp_sparse_kernels {
  int64_t lanes;
  void (*compress)(const sp_strided *from, int64_t rows, int64_t depth, sp_cell *to);
  // Copies `columns` from `first_column` on, and zeros up to `width`. False if one is not finite.
  bool (*fill_panel)(const sp_strided *from, int64_t depth, int64_t first_column, int64_t columns,
                     int64_t width, float *to);
  void (*multiply)(const sp_cell_product *product);
  // to[j * to_stride + i] = from[i * from_stride + j]
  void (*transpose)(const float *from, int64_t from_stride, int64_t rows, int64_t columns,
                    float *to, int64_t to_stride);
} sp_sparse_kernels;

// Zeroed for the sets that have too few loads for each multiply-add to gain.
SP_SIMD_DECLARE(const sp_sparse_kernels, sp_f32_sparse_kernels);
