// Ops that join tensors along an axis, or cut one apart.
#include "lower/array/dims.h"
#include "lower/array/tables.h"

// The `values` inputs; NULL after an error.
static sp_value *parts_input(sp_builder *b, const sp_call *call, int *count) {
  sp_range range = sp_input_range(call->node, "values");
  *count = range.count;
  if (!sp_require(b, range.count > 0, "there is nothing to join")) return NULL;
  return sp_inputs(call, range.first, range.count);
}

enum { AXIS_FIRST, AXIS_LAST };

static void lower_concat(sp_builder *b, sp_call *call) {
  int count;
  sp_value *parts = parts_input(b, call, &count);
  if (!parts) return;
  int64_t listed = sp_int_input(call, sp_variant(call) == AXIS_FIRST ? 0 : count);
  int axis = sp_checked_axis(b, listed, parts[0]->type.rank);
  sp_set_output(call, 0, sp_concat(b, parts, count, axis));
}

static void lower_pack(sp_builder *b, sp_call *call) {
  int count;
  sp_value *parts = parts_input(b, call, &count);
  if (!parts) return;
  sp_type shape = parts[0]->type;
  int axis = sp_checked_axis(b, sp_attr_int(call->node, "axis"), shape.rank + 1);
  for (int i = 0; i < count; i++) {
    if (!sp_require_dims(b, parts[i], &shape, "each value, like the first,")) return;
    parts[i] = sp_insert_axis(b, parts[i], axis);
  }
  sp_set_output(call, 0, sp_concat(b, parts, count, axis));
}

static void lower_unpack(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int axis = sp_checked_axis(b, sp_attr_int(call->node, "axis"), x->type.rank);
  int count = call->node->output_count;
  if (!sp_require(b, x->type.dims[axis] == count, "axis %d has size %" PRId64 ", but num is %d",
                  axis, x->type.dims[axis], count))
    return;
  for (int i = 0; i < count; i++)
    sp_set_output(call, i, sp_remove_axis(b, sp_slice_axis(b, x, axis, i, 1), axis));
}

static void lower_split(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 1);
  int axis = sp_checked_axis(b, sp_int_input(call, 0), x->type.rank);
  int count = call->node->output_count;
  int64_t total = x->type.dims[axis], size = count ? total / count : 0;
  if (!sp_require(b, count && size * count == total,
                  "axis %d has size %" PRId64 ", which does not split evenly in %d", axis, total,
                  count))
    return;
  for (int i = 0; i < count; i++) sp_set_output(call, i, sp_slice_axis(b, x, axis, i * size, size));
}

static void lower_split_v(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  int count = call->node->output_count;
  const int64_t *sizes = sp_int_list_input(call, 1, count, "size_splits");
  int axis = sp_checked_axis(b, sp_int_input(call, 2), x->type.rank);
  if (!sizes) return;

  int64_t rest = x->type.dims[axis];
  int open = -1; // The part that takes the rest.
  for (int i = 0; i < count; i++) {
    if (sizes[i] == -1 && open < 0) open = i;
    else if (sp_require(b, sizes[i] >= 0 && sizes[i] <= rest,
                        "size_splits[%d] is %" PRId64 ", with %" PRId64 " left along axis %d", i,
                        sizes[i], rest, axis))
      rest -= sizes[i];
  }
  if (!sp_require(b, open >= 0 || rest == 0, "size_splits leaves %" PRId64 " over along axis %d",
                  rest, axis))
    return;

  int64_t start = 0;
  for (int i = 0; i < count; i++) {
    int64_t size = i == open ? rest : sizes[i];
    sp_set_output(call, i, sp_slice_axis(b, x, axis, start, size));
    start += size;
  }
}

const sp_op sp_join_ops[] = {
    {"Concat", lower_concat, AXIS_FIRST},
    {"ConcatV2", lower_concat, AXIS_LAST},
    {"Pack", lower_pack},
    {"Unpack", lower_unpack},
    {"Split", lower_split},
    {"SplitV", lower_split_v},
    {0},
};
