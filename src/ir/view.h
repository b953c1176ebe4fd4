// Where the elements of a value lie in the buffer of another.
#pragma once

#include "ir/ir.h"

// Element i is at offset + sum(i[axis] * strides[axis]), counted in elements.
typedef struct sp_view {
  int64_t offset;
  int64_t strides[SP_MAX_RANK];
} sp_view;

sp_view sp_dense_view(const sp_type *type);
// The view of an SP_IS_VIEW instruction, given that of its operand.
sp_view sp_view_through(const sp_instr *instr, const sp_view *operand);
// Whether the elements are consecutive and in row-major order.
bool sp_view_is_dense(const sp_view *view, const sp_type *type);
