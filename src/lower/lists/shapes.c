#include "lower/lists/shapes.h"

#include "lower/array/dims.h"

static const sp_shape unknown = {-1};

sp_shape sp_partial_shape_input(const sp_call *call, int index) {
  sp_builder *b = call->builder;
  sp_value input = sp_input(call, index);
  if (input->stage == SP_STAGE_RUNNING) return unknown;
  sp_ints sizes = sp_ints_input(call, index);
  if (!input->type.rank && sizes.count && sizes.at[0] == -1) return unknown;
  if (!sp_require(b, input->type.rank == 1 && sizes.count <= SP_MAX_RANK,
                  "element_shape must be -1 or a vector of at most %d sizes, but is %s",
                  SP_MAX_RANK, sp_type_text(&input->type).text))
    return unknown;
  sp_shape shape = {(int)sizes.count};
  for (int axis = 0; axis < shape.rank; axis++) {
    sp_require(b, sizes.at[axis] >= -1, "element_shape has a size of %" PRId64, sizes.at[axis]);
    shape.dims[axis] = sizes.at[axis];
  }
  return shape;
}

sp_value sp_partial_shape_value(sp_builder *b, const sp_shape *shape, sp_dtype dtype) {
  if (!sp_require_integers(b, dtype, "shape_type")) return sp_fail_with(b, NULL);
  return shape->rank < 0 ? sp_int_scalar(b, dtype, -1)
                         : sp_int_vector(b, dtype, shape->rank, shape->dims);
}

sp_shape sp_merge_shapes(sp_builder *b, const sp_shape *x, const sp_shape *y) {
  if (x->rank < 0 || y->rank < 0) return x->rank < 0 ? *y : *x;
  sp_shape merged = *x;
  if (!sp_shapes_compatible(x, y))
    sp_fail(b, SP_INVALID_ARGUMENT, "the list's elements cannot have both shape %s and shape %s",
            sp_shape_text(x).text, sp_shape_text(y).text);
  for (int axis = 0; axis < merged.rank && !sp_failed(b); axis++)
    if (merged.dims[axis] < 0) merged.dims[axis] = y->dims[axis];
  return merged;
}

sp_shape sp_concat_shapes(sp_builder *b, const sp_shape *x, const sp_shape *y) {
  if (x->rank < 0 || y->rank < 0 ||
      !sp_require(b, x->rank + y->rank <= SP_MAX_RANK, "the rank would exceed %d", SP_MAX_RANK))
    return unknown;
  sp_shape both = *x;
  for (int axis = 0; axis < y->rank; axis++) both.dims[both.rank++] = y->dims[axis];
  return both;
}

bool sp_complete_type(sp_builder *b, const sp_shape *shape, sp_dtype dtype, sp_type *out) {
  if (shape->rank < 0) return false;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] < 0) return false;
  sp_fail_with(b, sp_type_make(dtype, shape->rank, shape->dims, out));
  return !sp_failed(b);
}

sp_type sp_row_type(sp_builder *b, sp_value x) {
  sp_type row = SP_SCALAR(x->type.dtype);
  if (sp_require_min_rank(b, x, 1, "the tensor"))
    sp_append_dims(b, &row, &x->type, 1, x->type.rank);
  return row;
}

bool sp_require_element(sp_builder *b, sp_dtype dtype, const sp_shape *shape, const sp_type *type) {
  if (type->dtype != dtype || !sp_shape_accepts(shape, type))
    sp_fail(b, SP_INVALID_ARGUMENT, "a list of %s with element shape %s cannot hold %s",
            sp_dtype_name(dtype), sp_shape_text(shape).text, sp_type_text(type).text);
  return !sp_failed(b);
}

bool sp_require_element_dtype(const sp_call *call, const char *attribute, sp_dtype dtype) {
  const sp_attr *wanted = sp_find_attr(call->node, attribute);
  if (wanted && wanted->types[0] != dtype)
    sp_fail(call->builder, SP_INVALID_ARGUMENT, "%s is %s, but the elements are %s", attribute,
            sp_dtype_name(wanted->types[0]), sp_dtype_name(dtype));
  return !sp_failed(call->builder);
}

bool sp_require_index_per_row(sp_builder *b, sp_value indices, sp_value rows) {
  return sp_require_min_rank(b, rows, 1, "the tensor") &&
         sp_require_dims(b, indices, &SP_TYPE(SP_I32, rows->type.dims[0]), "indices");
}

bool sp_require_piece_lengths(sp_builder *b, sp_value x, sp_ints lengths) {
  if (!sp_require_min_rank(b, x, 1, "the tensor")) return false;
  int64_t left = x->type.dims[0];
  for (int64_t i = 0; i < lengths.count && left >= 0; i++)
    left = lengths.at[i] < 0 ? -1 : left - lengths.at[i];
  return sp_require(b, !left, "the lengths must be sizes that add up to %" PRId64, x->type.dims[0]);
}
