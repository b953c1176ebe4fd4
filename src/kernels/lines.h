// Kernels that work along one axis of a dense array. None is given an empty array, and the bits of
// a result do not depend on the pool, which may be NULL.
#pragma once

#include "base/pool.h"
#include "tensor/arithmetic.h"

// The array as [outer, length, inner].
typedef struct sp_lines {
  sp_dtype dtype;
  int64_t outer, length, inner;
} sp_lines;

static inline sp_lines sp_lines_along(const sp_type *type, int axis) {
  return (sp_lines){type->dtype, sp_type_span(type, 0, axis), type->dims[axis],
                    sp_type_span(type, axis + 1, type->rank)};
}

// Each element is its position in its line.
void sp_run_iota(const sp_lines *lines, void *out, sp_pool *pool);

// Each element is combine(the result before it, itself).
void sp_run_scan(const sp_lines *lines, sp_function combine, bool backwards, const void *x,
                 void *out, sp_pool *pool);

// out[outer, inner], of the integer type `index`: where each line has its first NaN, or else its
// first smallest or largest element.
void sp_run_argreduce(const sp_lines *lines, bool smallest, const void *x, sp_dtype index,
                      void *out, sp_pool *pool);

// The indices that sort each line stably, with floats in IEEE 754's total order. `inner` is 1.
// Fails only without memory.
SP_MUST_USE sp_status *sp_run_argsort(const sp_lines *lines, bool descending, const void *x,
                                      int32_t *out, sp_pool *pool);
