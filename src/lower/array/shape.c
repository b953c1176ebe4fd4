// Ops that report, check or change a shape, and move no element.
#include <string.h>

#include "lower/array/dims.h"
#include "lower/array/tables.h"

static sp_value sizes_of(sp_builder *b, const sp_type *shape, sp_dtype dtype) {
  int64_t largest = 0;
  for (int axis = 0; axis < shape->rank; axis++) largest = sp_max_i64(largest, shape->dims[axis]);
  sp_require_room(b, dtype, largest, "a size");
  return sp_int_vector(b, dtype, shape->rank, shape->dims);
}

static void lower_shape(sp_builder *b, sp_call *call) {
  sp_dtype dtype = sp_attr_type(call->node, "out_type");
  for (int i = 0; i < sp_input_count(call); i++)
    sp_set_output(call, i, sizes_of(b, &sp_input(call, i)->type, dtype));
}

static void lower_variable_shape(sp_builder *b, sp_call *call) {
  sp_dtype dtype = sp_attr_type(call->node, "out_type");
  sp_set_output(call, 0, sizes_of(b, &sp_read_variable(call, 0)->type, dtype));
}

static void lower_size(sp_builder *b, sp_call *call) {
  sp_dtype dtype = sp_attr_type(call->node, "out_type");
  int64_t size = sp_type_elements(&sp_input(call, 0)->type);
  if (!sp_require_room(b, dtype, size, "the size")) return;
  sp_set_output(call, 0, sp_int_scalar(b, dtype, size));
}

static void lower_rank(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_int_scalar(b, SP_I32, sp_input(call, 0)->type.rank));
}

static void lower_ensure_shape(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  const sp_shape *shape = sp_attr_shape(call->node, "shape");
  if (!sp_shape_accepts(shape, &x->type))
    sp_fail(b, SP_INVALID_ARGUMENT, "the input is %s, which does not fit the expected shape %s",
            sp_type_text(&x->type).text, sp_shape_text(shape).text);
  sp_set_output(call, 0, x);
}

// The size for the one axis given as -1. Where other sizes are 0, they stand for the input's zeros.
static int64_t missing_size(const sp_type *input, const sp_type *others) {
  bool skip_zeros = sp_type_elements(others) == 0;
  int64_t have = 1, used = 1;
  for (int axis = 0; axis < input->rank; axis++) have *= sp_max_i64(input->dims[axis], skip_zeros);
  for (int axis = 0; axis < others->rank; axis++) used *= sp_max_i64(others->dims[axis], 1);
  return have / used;
}

static void lower_reshape(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (sp_input(call, 1)->type.rank > 1) sp_require_rank(b, sp_input(call, 1), 1, "the shape");
  sp_ints sizes = sp_ints_input(call, 1);
  sp_type shape = SP_SCALAR(x->type.dtype);
  int unknown = -1;
  for (int axis = 0; axis < sizes.count && !sp_failed(b); axis++) {
    if (sizes.at[axis] == -1) {
      sp_require(b, unknown < 0, "only one size may be -1, not both %d and %d", unknown, axis);
      unknown = axis;
    }
    sp_append_dim(b, &shape, axis == unknown ? 1 : sizes.at[axis]);
  }
  if (unknown >= 0) sp_set_dim(b, &shape, unknown, missing_size(&x->type, &shape));

  if (sp_type_elements(&shape) != sp_type_elements(&x->type)) {
    sp_shape wanted = sp_shape_of(&shape);
    if (unknown >= 0 && unknown < wanted.rank) wanted.dims[unknown] = -1;
    sp_fail(b, SP_INVALID_ARGUMENT, "cannot reshape %s, which has %" PRId64 " elements, to %s",
            sp_type_text(&x->type).text, sp_type_elements(&x->type), sp_shape_text(&wanted).text);
  }
  sp_set_output(call, 0, sp_reshape(b, x, &shape));
}

static void lower_squeeze(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  const sp_attr *listed = sp_attr_list(call->node, "squeeze_dims");
  sp_axes chosen = listed->count ? 0 : ~0U;
  for (int i = 0; i < listed->count; i++) {
    int axis = sp_checked_axis(b, listed->ints[i], x->type.rank);
    sp_require(b, x->type.dims[axis] == 1, "cannot squeeze axis %d, whose size is %" PRId64, axis,
               x->type.dims[axis]);
    chosen |= 1U << axis;
  }
  sp_type shape = SP_SCALAR(x->type.dtype);
  for (int axis = 0; axis < x->type.rank; axis++)
    if (x->type.dims[axis] != 1 || !(chosen >> axis & 1))
      shape.dims[shape.rank++] = x->type.dims[axis];
  sp_set_output(call, 0, sp_reshape(b, x, &shape));
}

static void lower_expand_dims(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int axis = sp_checked_axis(b, sp_int_input(call, 1), x->type.rank + 1);
  sp_set_output(call, 0, sp_insert_axis(b, x, axis));
}

// ---- Arithmetic on shapes that are given as tensors ----

static void lower_broadcast_args(sp_builder *b, sp_call *call) {
  sp_type x = sp_shape_input(call, 0, SP_BOOL), y = sp_shape_input(call, 1, SP_BOOL);
  sp_type both = sp_broadcast_types(b, &x, &y);
  sp_set_output(call, 0, sizes_of(b, &both, sp_attr_type(call->node, "T")));
}

// The axes over which the gradient of each operand of a broadcast is summed.
static void lower_broadcast_gradient_args(sp_builder *b, sp_call *call) {
  sp_type shapes[] = {sp_shape_input(call, 0, SP_BOOL), sp_shape_input(call, 1, SP_BOOL)};
  int rank = sp_broadcast_types(b, &shapes[0], &shapes[1]).rank;
  if (sp_failed(b)) return;
  bool same = sp_same_dims(&shapes[0], &shapes[1]);
  for (int i = 0; i < 2; i++) {
    int64_t axes[SP_MAX_RANK] = {0};
    int count = 0, added = rank - shapes[i].rank;
    for (int axis = 0; axis < rank && !same; axis++)
      if (axis < added || shapes[i].dims[axis - added] == 1) axes[count++] = axis;
    sp_set_output(call, i, sp_int_vector(b, sp_attr_type(call->node, "T"), count, axes));
  }
}

static void lower_concat_offset(sp_builder *b, sp_call *call) {
  if (!sp_require(b, call->node->output_count > 0, "there must be at least one shape")) return;
  sp_type expected = sp_shape_input(call, 1, SP_BOOL);
  sp_type offset = {SP_BOOL, expected.rank, {0}};
  int axis = sp_checked_axis(b, sp_int_input(call, 0), expected.rank);
  for (int i = 0; i < call->node->output_count; i++) {
    sp_type shape = sp_shape_input(call, 1 + i, SP_BOOL);
    expected.dims[axis] = shape.dims[axis];
    if (!sp_require(b, sp_same_dims(&shape, &expected),
                    "shapes 0 and %d may differ only along axis %d", i, axis))
      return;
    sp_set_output(call, i, sizes_of(b, &offset, sp_attr_type(call->node, "shape_type")));
    offset.dims[axis] = sp_saturating_add(offset.dims[axis], shape.dims[axis]);
  }
}

// ---- Data formats, such as NHWC ----

enum { MAX_FORMAT = 5 };

// Where each letter of `from` is in `to`.
static bool locate_letters(sp_builder *b, const char *from, const char *to, int64_t *places) {
  size_t length = strlen(from);
  bool valid = length <= MAX_FORMAT && strlen(to) == length;
  for (size_t i = 0; valid && i < length; i++) {
    const char *place = strchr(to, from[i]);
    valid = place && !strchr(from + i + 1, from[i]);
    if (valid) places[i] = place - to;
  }
  return sp_require(b, valid, "the formats '%s' and '%s' must order the same axes, at most %d",
                    from, to, MAX_FORMAT);
}

static void lower_data_format_dim_map(sp_builder *b, sp_call *call) {
  const char *source = sp_attr_string(call->node, "src_format");
  int64_t places[MAX_FORMAT] = {0}, rank = (int64_t)strlen(source);
  if (!locate_letters(b, source, sp_attr_string(call->node, "dst_format"), places)) return;
  sp_value x = sp_input(call, 0), count = sp_int_like(b, x, rank);
  sp_value axes = sp_binary(b, SP_FN_REM, sp_add(b, x, count), count);
  sp_value table = sp_int_vector(b, x->type.dtype, rank, places);
  sp_set_output(call, 0, sp_gather(b, table, sp_insert_axis(b, axes, x->type.rank), 0, 0));
}

// Copies a format into zeroed `letters`; without N and C if there are only `count` entries to
// order.
static void format_for(const char *format, int64_t count, char letters[MAX_FORMAT + 2]) {
  bool spatial = count + 2 == (int64_t)strlen(format);
  int length = 0;
  for (; *format && length <= MAX_FORMAT; format++)
    if (!spatial || (*format != 'N' && *format != 'C')) letters[length++] = *format;
}

static void lower_data_format_vec_permute(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  if (!sp_require_min_rank(b, x, 1, "the input")) return;
  int64_t count = x->type.dims[0], places[MAX_FORMAT] = {0};
  char source[MAX_FORMAT + 2] = {0}, target[MAX_FORMAT + 2] = {0};
  format_for(sp_attr_string(call->node, "src_format"), count, source);
  format_for(sp_attr_string(call->node, "dst_format"), count, target);
  if (!locate_letters(b, target, source, places) ||
      !sp_require(b, count == (int64_t)strlen(source),
                  "the input has %" PRId64 " entries for the format '%s'", count, source))
    return;
  sp_value order = sp_insert_axis(b, sp_int_vector(b, SP_I32, count, places), 1);
  sp_set_output(call, 0, sp_gather(b, x, order, 0, 0));
}

const sp_op sp_shape_ops[] = {
    {"Shape", lower_shape, .flags = SP_OP_FORWARDS},
    {"ShapeN", lower_shape, .flags = SP_OP_FORWARDS},
    {"VariableShape", lower_variable_shape, .flags = SP_OP_FORWARDS},
    {"Size", lower_size, .flags = SP_OP_FORWARDS},
    {"Rank", lower_rank, .flags = SP_OP_FORWARDS},
    {"EnsureShape", lower_ensure_shape},
    {"Reshape", lower_reshape},
    {"Squeeze", lower_squeeze},
    {"ExpandDims", lower_expand_dims},
    {"BroadcastArgs", lower_broadcast_args},
    {"BroadcastGradientArgs", lower_broadcast_gradient_args},
    {"ConcatOffset", lower_concat_offset},
    {"DataFormatDimMap", lower_data_format_dim_map},
    {"DataFormatVecPermute", lower_data_format_vec_permute},
    {0},
};
