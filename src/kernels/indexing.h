// Reading and updating the rows that indices pick.
#pragma once

#include "base/pool.h"
#include "tensor/arithmetic.h"

// An array [points, depth] of integers. Each point addresses a row of an array whose leading sizes
// are the `depth` entries of `dims`.
typedef struct sp_points {
  sp_dtype dtype;
  const void *indices;
  int64_t count;
  int depth;
  const int64_t *dims;
} sp_points;

// Element `i` of an array of any integer type. A uint64 saturates.
int64_t sp_read_index(sp_dtype dtype, const void *indices, int64_t i);

// x[batch, outer, dims..., row] gives out[batch, outer, points, row], which is not empty. Each
// batch has its own points.count points, and they are clamped.
typedef struct sp_gathering {
  int64_t batch, outer, row_bytes;
  sp_points points;
  const void *x;
  void *out;
} sp_gathering;

void sp_run_gather(const sp_gathering *gather, sp_pool *pool);

// Combines updates[points, row] into x[dims..., row] in place, in order, and skips points that are
// out of range.
typedef struct sp_scattering {
  sp_dtype dtype;
  sp_function combine;
  int64_t row; // In elements.
  sp_points points;
  const void *updates;
  void *x;
} sp_scattering;

void sp_run_scatter(const sp_scattering *scatter, sp_pool *pool);
