// Dividing a product among threads and caches.
//
// Rows and columns may be divided in any way, since that changes no sum. How a sum is divided
// decides its rounding, so that depends on the shapes alone.
#pragma once

#include "base/numbers.h"
#include "base/pool.h"
#include "kernels/product/block.h"

enum {
  SP_BLOCK_ROWS = 16 * SP_TILE_ROWS, // The most in one table of rows.
  SP_BLOCK_DEPTH = 384,              // The most steps in a block of a convolution.
  SP_MOST_SLICES = 128,              // Twice what sp_slice_count gives, since a grid rounds up.
};

typedef struct sp_range {
  int64_t first, count;
} sp_range;

// One of `parts` nearly equal shares of `total`. Each starts at a multiple of `unit`.
static inline sp_range sp_share(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  if (parts <= 1) return (sp_range){0, total};
  int64_t units = sp_ceil_div(total, unit), each = units / parts, longer = units % parts;
  int64_t first = sp_min_i64((index * each + sp_min_i64(index, longer)) * unit, total);
  return (sp_range){first, sp_min_i64((each + (index < longer)) * unit, total - first)};
}

// Removes the fastest-changing digit, of the given base, from a flat index and returns it.
static inline int64_t sp_take_digit(int64_t *index, int64_t base) {
  if (base == 1) return 0;
  int64_t digit = *index % base;
  *index /= base;
  return digit;
}

// `copies` independent products, each of which sums `depth` terms for rows x columns results.
typedef struct sp_extents {
  int64_t copies, rows, columns, depth;
} sp_extents;

// How many tasks `work` is worth, counted in the microkernel's multiply-adds. At least 1.
int64_t sp_task_count(const sp_pool *pool, int64_t work);

typedef struct sp_division {
  int64_t tasks, row_parts, column_parts;
} sp_division;

// In the microkernel's multiply-adds.
int64_t sp_product_cost(sp_extents extents);

// Whether each part that needs some of an operand packs it anew.
typedef struct sp_sharing {
  bool repacks_a, repacks_b;
} sp_sharing;

// Columns are divided in whole panels. The first gives each thread one part, and the second a few.
sp_division sp_divide_among(int64_t threads, const sp_block_kernels *kernels, sp_extents extents,
                            sp_sharing sharing);
sp_division sp_divide(const sp_pool *pool, const sp_block_kernels *kernels, sp_extents extents);

// Into how many slices to cut the sums, when the results alone are too few to occupy many threads.
int64_t sp_slice_count(sp_extents extents);
// Adds up `slices` consecutive matrices, in order. The epilogue may be NULL.
void sp_sum_slices(const sp_block_kernels *kernels, const void *partial, int64_t slices,
                   int64_t rows, int64_t columns, const sp_epilogue *epilogue, void *total,
                   sp_pool *pool);
// For the drivers that cannot apply an epilogue as they go. It may be NULL.
void sp_finish_in_place(const sp_epilogue *epilogue, int64_t rows, int64_t columns, void *result,
                        sp_pool *pool);

// Whether so few columns, summed over contiguous runs, are quicker as dot products.
static inline bool sp_prefers_dots(const sp_block_kernels *kernels, int64_t columns, int64_t run) {
  return kernels->dot && 2 * columns <= kernels->lanes && run >= kernels->lanes;
}

// The distance between packed panels of that depth.
int64_t sp_panel_stride(const sp_block_kernels *kernels, int64_t width, int64_t depth);
// How many of `columns` to pack at once, so that they stay in the second cache. Whole panels.
int64_t sp_packed_columns(const sp_block_kernels *kernels, int64_t columns, int64_t depth);

// Packs all of an operand's columns. A width of 0 is a panel's, and a panel stride of 0 the least
// for the depth.
void sp_pack_whole(const sp_block_kernels *kernels, sp_packing packing, sp_pool *pool);
int64_t sp_whole_packed_bytes(const sp_block_kernels *kernels, int64_t depth, int64_t columns);

typedef void sp_piece(const void *context, int64_t index, void *scratch);

// Runs `count` pieces as about `tasks` tasks, and lends each piece `scratch_size` aligned bytes.
// One task with little scratch involves neither the pool nor the heap.
SP_MUST_USE sp_status *sp_run_pieces(sp_pool *pool, int64_t tasks, int64_t count,
                                     int64_t scratch_size, sp_piece *piece, const void *context);
