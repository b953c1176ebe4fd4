// Stacks of matrices, [count, rows, columns], which is how the algorithms here see any batch.
#pragma once

#include "lower/array/dims.h"
#include "lower/math/formula.h"
#include "lower/repeat.h"

enum { ROWS = 1, COLUMNS = 2 };

static inline int64_t sp_rows(sp_value m) { return m->type.dims[ROWS]; }
static inline int64_t sp_columns(sp_value m) { return m->type.dims[COLUMNS]; }

// A batch of float or complex matrices as a stack, with 16-bit floats widened.
sp_value sp_as_stack(sp_builder *b, sp_value batch);
// The same, for square matrices.
sp_value sp_as_square_stack(sp_builder *b, sp_value batch);
// Sets an output to `stack` with its first axis replaced by the batch axes of `like`.
void sp_set_batch_output(sp_call *call, int index, sp_value stack, sp_value like);

// Each element's index along ROWS or COLUMNS, as int32, with sizes of 1 on the other axes.
sp_value sp_index_along(sp_builder *b, sp_value m, int axis);
// Row or column `index`, an int32 scalar, keeping its axis.
sp_value sp_line(sp_builder *b, sp_value m, int axis, sp_value index);
sp_value sp_with_line(sp_builder *b, sp_value m, int axis, sp_value index, sp_value line);

sp_value sp_adjoint(sp_builder *b, sp_value m);
// Ones on the diagonal, in the dtype and count of `like`.
sp_value sp_identity_like(sp_builder *b, sp_value like, int64_t rows, int64_t columns);
// [count, length]: the elements (i, first_column + i).
sp_value sp_diagonal(sp_builder *b, sp_value m, int64_t first_column, int64_t length);
// A real number is its own real part.
sp_value sp_real_part(sp_builder *b, sp_value x);
