#include "lower/linalg/matrix.h"

sp_value sp_as_stack(sp_builder *b, sp_value batch) {
  const sp_type *type = &batch->type;
  if (!sp_require_dtype_in(b, batch, SP_FLOATS | SP_COMPLEX) ||
      !sp_require(b, type->rank >= 2, "%s is not a matrix or a batch of them",
                  sp_type_text(type).text))
    return sp_fail_with(b, NULL);
  const int64_t *last = &type->dims[type->rank - 2];
  return sp_reshape(b, sp_widen(b, batch),
                    &SP_TYPE(0, sp_type_span(type, 0, type->rank - 2), last[0], last[1]));
}

sp_value sp_as_square_stack(sp_builder *b, sp_value batch) {
  sp_value stack = sp_as_stack(b, batch);
  sp_require(b, sp_rows(stack) == sp_columns(stack), "the matrices of %s must be square",
             sp_type_text(&batch->type).text);
  return stack;
}

void sp_set_batch_output(sp_call *call, int index, sp_value stack, sp_value like) {
  sp_builder *b = call->builder;
  if (sp_failed(b)) return;
  sp_type shape = like->type;
  shape.rank -= 2;
  for (int axis = 1; axis < stack->type.rank; axis++)
    shape.dims[shape.rank++] = stack->type.dims[axis];
  sp_set_narrowed_output(b, call, index, sp_reshape(b, stack, &shape));
}

sp_value sp_index_along(sp_builder *b, sp_value m, int axis) {
  sp_type type = SP_TYPE(SP_I32, 1, 1, 1);
  type.dims[axis] = m->type.dims[axis];
  return sp_iota(b, &type, axis);
}

static sp_value start_of_line(sp_builder *b, int axis, sp_value index) {
  return sp_mul(b, index,
                sp_int_vector(b, SP_I32, 3, (int64_t[]){0, axis == ROWS, axis == COLUMNS}));
}

sp_value sp_line(sp_builder *b, sp_value m, int axis, sp_value index) {
  sp_type line = m->type;
  line.dims[axis] = 1;
  return sp_dynamic_slice(b, m, start_of_line(b, axis, index), line.dims);
}

sp_value sp_with_line(sp_builder *b, sp_value m, int axis, sp_value index, sp_value line) {
  return sp_dynamic_update_slice(b, m, line, start_of_line(b, axis, index));
}

sp_value sp_adjoint(sp_builder *b, sp_value m) {
  return sp_transpose(b, sp_conjugate(b, m), (int[]){0, COLUMNS, ROWS});
}

sp_value sp_identity_like(sp_builder *b, sp_value like, int64_t rows, int64_t columns) {
  sp_type indices = SP_TYPE(SP_I32, like->type.dims[0], rows, columns);
  return sp_convert(b, sp_equal(b, sp_iota(b, &indices, ROWS), sp_iota(b, &indices, COLUMNS)),
                    like->type.dtype);
}

sp_value sp_diagonal(sp_builder *b, sp_value m, int64_t first_column, int64_t length) {
  int64_t count = m->type.dims[0];
  sp_value flat = sp_reshape(b, m, &SP_TYPE(0, count, sp_rows(m) * sp_columns(m)));
  return sp_slice(b, flat, (int64_t[]){0, first_column}, (int64_t[]){count, length},
                  (int64_t[]){1, sp_columns(m) + 1});
}

sp_value sp_real_part(sp_builder *b, sp_value x) {
  return x->type.dtype == SP_C64 ? sp_unary(b, SP_FN_REAL, x) : x;
}
