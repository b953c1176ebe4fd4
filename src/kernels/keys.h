// Real numbers of any type as integers in the same order, so that one search and one sort serve
// all.
#pragma once

#include "kernels/isa.h"
#include "tensor/type.h"

typedef struct sp_key_kernels {
  // Keys in IEEE 754's total order, or its reverse. They fit a signed integer of the dtype's width.
  void (*sorting_keys)(sp_dtype dtype, const void *x, int64_t count, bool reverse, int64_t *keys);
  // The same, except that the two zeros are equal and any NaN is INT64_MAX, whatever `reverse` is.
  void (*searching_keys)(sp_dtype dtype, const void *x, int64_t count, bool reverse, int64_t *keys);
  int64_t (*largest)(const int64_t *keys, int64_t count);
  // Where a key exceeds `best`, it replaces that, and `position` replaces `where`.
  void (*keep_larger)(const int64_t *keys, int64_t count, int64_t position, int64_t *best,
                      int64_t *where);
} sp_key_kernels;

SP_SIMD_DECLARE(const sp_key_kernels, sp_keys);
