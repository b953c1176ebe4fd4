#include "lower/array/dims.h"

// Keeps the old shape if the new one is invalid.
static void replace_shape(sp_builder *b, sp_type *shape, const sp_type *changed) {
  sp_fail_with(b, sp_type_check(changed));
  if (!sp_failed(b)) *shape = *changed;
}

void sp_insert_dim(sp_builder *b, sp_type *shape, int axis, int64_t size) {
  if (!sp_require(b, shape->rank < SP_MAX_RANK, "the op needs more than the limit of %d axes",
                  SP_MAX_RANK))
    return;
  sp_type longer = *shape;
  for (int i = longer.rank++; i > axis; i--) longer.dims[i] = longer.dims[i - 1];
  longer.dims[axis] = size;
  replace_shape(b, shape, &longer);
}

void sp_append_dim(sp_builder *b, sp_type *shape, int64_t size) {
  sp_insert_dim(b, shape, shape->rank, size);
}

void sp_append_dims(sp_builder *b, sp_type *shape, const sp_type *from, int first, int end) {
  for (int axis = first; axis < end && !sp_failed(b); axis++)
    sp_append_dim(b, shape, from->dims[axis]);
}

void sp_set_dim(sp_builder *b, sp_type *shape, int axis, int64_t size) {
  if (sp_failed(b)) return;
  sp_type changed = *shape;
  changed.dims[axis] = size;
  replace_shape(b, shape, &changed);
}

sp_value sp_insert_axis(sp_builder *b, sp_value x, int axis) {
  sp_type shape = x->type;
  sp_insert_dim(b, &shape, axis, 1);
  return sp_reshape(b, x, &shape);
}

sp_value sp_remove_axis(sp_builder *b, sp_value x, int axis) {
  sp_type shape = SP_SCALAR(x->type.dtype);
  for (int i = 0; i < x->type.rank; i++)
    if (i != axis) shape.dims[shape.rank++] = x->type.dims[i];
  return sp_reshape(b, x, &shape);
}

sp_value sp_merge_leading_axes(sp_builder *b, sp_value x, int count) {
  if (sp_failed(b)) return x;
  sp_type shape = SP_TYPE(x->type.dtype, sp_type_span(&x->type, 0, count));
  sp_append_dims(b, &shape, &x->type, count, x->type.rank);
  return sp_reshape(b, x, &shape);
}

sp_value sp_move_axis(sp_builder *b, sp_value x, int from, int to) {
  if (from == to || sp_failed(b)) return x;
  int order[SP_MAX_RANK] = {0};
  for (int axis = 0, next = 0; axis < x->type.rank; axis++) {
    if (next == from) next++;
    order[axis] = axis == to ? from : next++;
  }
  return sp_transpose(b, x, order);
}

sp_value sp_spread_along(sp_builder *b, sp_value vector, const sp_type *shape, int axis) {
  return sp_broadcast_in(b, vector, shape, &axis);
}

sp_value sp_blank(sp_builder *b, const sp_type *type) {
  if (sp_dtype_in(type->dtype, SP_PLAIN)) return sp_full(b, type, 0);
  if (type->dtype != SP_STRING)
    return sp_fail(b, SP_UNIMPLEMENTED, "softpod cannot make a zero of type %s",
                   sp_dtype_name(type->dtype));
  return sp_broadcast_to(b, sp_constant_from(b, &SP_SCALAR(SP_STRING), &(sp_bytes){"", 0}), type);
}

sp_value sp_count_up(sp_builder *b, sp_dtype dtype, int64_t count) {
  return sp_iota(b, &SP_TYPE(dtype, count), 0);
}

sp_value sp_int_like(sp_builder *b, sp_value like, int64_t value) {
  return sp_int_scalar(b, like->type.dtype, value);
}

bool sp_require_min_rank(sp_builder *b, sp_value x, int rank, const char *what) {
  if (x->type.rank >= rank) return !sp_failed(b);
  sp_fail(b, SP_INVALID_ARGUMENT, "%s must have rank %d or more, but is %s", what, rank,
          sp_type_text(&x->type).text);
  return false;
}

bool sp_require_integers(sp_builder *b, sp_dtype dtype, const char *what) {
  return sp_require(b, sp_dtype_in(dtype, SP_INTEGERS), "%s must have an integer type, not %s",
                    what, sp_dtype_name(dtype));
}

bool sp_require_room(sp_builder *b, sp_dtype dtype, int64_t largest, const char *what) {
  if (!sp_require_integers(b, dtype, what)) return false;
  int bits = 8 * (int)sp_dtype_size(dtype) - sp_dtype_in(dtype, SP_SIGNED);
  return sp_require(b, bits >= 63 || largest < INT64_C(1) << bits,
                    "%s can reach %" PRId64 ", which does not fit in %s; ask for int64", what,
                    largest, sp_dtype_name(dtype));
}

sp_value sp_one_element_input(const sp_call *call, int index, const char *what) {
  sp_value x = sp_input(call, index);
  sp_type scalar = SP_SCALAR(x->type.dtype);
  if (sp_type_elements(&x->type) != 1) sp_require_dims(call->builder, x, &scalar, what);
  return sp_reshape(call->builder, x, &scalar);
}

const int64_t *sp_sized_ints_input(const sp_call *call, int index, const sp_type *shape,
                                   const char *what) {
  static const int64_t none[1];
  if (!sp_require_dims(call->builder, sp_input(call, index), shape, what)) return NULL;
  sp_ints list = sp_ints_input(call, index);
  if (sp_failed(call->builder)) return NULL;
  return list.count ? list.at : none;
}

const int64_t *sp_int_list_input(const sp_call *call, int index, int count, const char *what) {
  return sp_sized_ints_input(call, index, &SP_TYPE(SP_I64, count), what);
}
