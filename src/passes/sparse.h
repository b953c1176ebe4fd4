// The gradient of an embedding lookup: some rows, added into a table of zeros.
#pragma once

#include "passes/rewriter.h"

// `scatter add zeros[N, S...], indices[X..., 1], updates[X..., S...]`, of 32 or 64-bit floats.
static inline bool sp_adds_rows_to_zeros(sp_value x) {
  if (x->op != SP_OP_SCATTER || x->attrs.function != SP_FN_ADD) return false;
  const sp_type *indices = &x->operands[1]->type;
  return (x->type.dtype == SP_F32 || x->type.dtype == SP_F64) &&
         indices->dims[indices->rank - 1] == 1 && sp_is_all_zeros(x->operands[0]);
}

// The number of its indices.
static inline int64_t sp_added_row_count(sp_value scatter) {
  return sp_type_elements(&scatter->operands[1]->type);
}

// The type of `count` rows of a table.
static inline sp_type sp_rows_type(const sp_type *table, int64_t count) {
  sp_type type = *table;
  type.dims[0] = count;
  return type;
}
