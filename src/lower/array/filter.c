// Ops that keep some of the elements, so that values decide the shape of the result. In a cluster
// those values must be known when it is compiled.
#include "base/map.h"
#include "lower/array/indices.h"
#include "lower/array/tables.h"

static const sp_tensor *deciding_values(sp_builder *b, sp_value x) {
  return sp_require_constant(b, x, "the input, which decides the size of the result,");
}

static sp_value take_listed(sp_builder *b, sp_value x, int axis, int64_t count,
                            const int64_t *places) {
  return sp_take(b, x, sp_int_vector(b, SP_I64, count, places), axis, 0);
}

static void lower_where(sp_builder *b, sp_call *call) {
  const sp_tensor *known = deciding_values(b, sp_convert(b, sp_input(call, 0), SP_BOOL));
  if (!known) return;
  const sp_type *shape = &known->type;
  const uint8_t *flags = known->data;
  int64_t size = sp_type_elements(shape), count = 0;
  for (int64_t i = 0; i < size; i++) count += flags[i] != 0;

  int64_t *points = SP_SCRATCH(b, int64_t, count * shape->rank), *point = points;
  if (!points) return;
  for (int64_t i = 0; i < size; i++) {
    if (!flags[i]) continue;
    for (int64_t axis = shape->rank - 1, rest = i; axis >= 0; rest /= shape->dims[axis--])
      point[axis] = rest % shape->dims[axis];
    point += shape->rank;
  }
  sp_set_output(call, 0, sp_constant_from(b, &SP_TYPE(SP_I64, count, shape->rank), points));
}

static void lower_dynamic_partition(sp_builder *b, sp_call *call) {
  sp_value data = sp_input(call, 0), parts = sp_input(call, 1);
  int count = call->node->output_count, rank = parts->type.rank;
  sp_type expected = parts->type;
  sp_append_dims(b, &expected, &data->type, rank, data->type.rank);
  if (!sp_require_dims(b, data, &expected, "the data for these partitions")) return;
  data = sp_merge_leading_axes(b, data, rank);
  parts = sp_merge_leading_axes(b, parts, rank);
  sp_check_indices(call, parts, 0, count, "partitions");

  const sp_tensor *known = deciding_values(b, parts);
  int64_t *sizes = SP_SCRATCH(b, int64_t, count), start = 0;
  if (!known || !sizes) return;
  for (int64_t i = 0; i < parts->type.dims[0]; i++) {
    int64_t part = sp_tensor_int(known, i);
    if (part < 0) start++;
    else if (part < count) sizes[part]++;
  }
  sp_value order = sp_argsort(b, parts, false);
  for (int i = 0; i < count; start += sizes[i++])
    sp_set_output(call, i, sp_take(b, data, sp_slice_axis(b, order, 0, start, sizes[i]), 0, 0));
}

// ---- Equal rows ----

// Rows that are equal share a group. Groups are numbered in the order of their first rows.
typedef struct {
  int64_t count;
  int64_t *of_row, *first_row;
} grouping;

// Key i is `width` bytes of `data`, or with a width of STRINGS element i of an array of strings.
#define STRINGS SIZE_MAX

static grouping group_keys(sp_builder *b, const void *data, size_t width, int64_t rows) {
  grouping groups = {0, SP_SCRATCH(b, int64_t, rows), SP_SCRATCH(b, int64_t, rows)};
  sp_map seen = {0};
  for (int64_t row = 0; row < rows && groups.of_row && groups.first_row; row++) {
    sp_bytes key = width == STRINGS ? ((const sp_bytes *)data)[row]
                                    : (sp_bytes){(const char *)data + (size_t)row * width, width};
    int64_t *first = sp_map_get(&seen, key.data, key.size);
    if (!first) {
      first = &groups.first_row[groups.count++];
      *first = row;
      if (!sp_map_put(&seen, &b->program->arena, key.data, key.size, first)) {
        sp_fail_with(b, sp_out_of_memory());
        break;
      }
    }
    groups.of_row[row] = first - groups.first_row;
  }
  return groups;
}

// Integers that are equal exactly where the numbers are: zeros are alike, and no two NaNs are.
static sp_value float_labels(sp_builder *b, sp_value x) {
  sp_type flat = SP_TYPE(SP_I64, sp_type_elements(&x->type));
  x = sp_convert(b, sp_reshape(b, x, &flat), SP_F64);
  sp_value zero = sp_scalar(b, SP_F64, 0);
  sp_value bits = sp_bitcast(b, sp_select(b, sp_equal(b, x, zero), zero, x), &flat);
  sp_value own_nan = sp_sub(b, sp_int_scalar(b, SP_I64, INT64_MAX), sp_iota(b, &flat, 0));
  return sp_select(b, sp_equal(b, x, x), bits, own_nan);
}

// Groups the slices along the first axis. Nothing in the result is of use after an error.
static grouping group_rows(sp_builder *b, sp_value x) {
  int64_t rows = x->type.dims[0], width = sp_type_span(&x->type, 1, x->type.rank);
  sp_dtype dtype = x->type.dtype;
  sp_require(b, sp_dtype_in(dtype, SP_REALS | SP_BOOLS | SP_STRINGS),
             "cannot compare elements of type %s", sp_dtype_name(dtype));
  const sp_tensor *known =
      deciding_values(b, sp_dtype_in(dtype, SP_FLOATS) ? float_labels(b, x) : x);
  if (!known) return (grouping){0};
  if (dtype != SP_STRING)
    return group_keys(b, known->data, (size_t)width * sp_dtype_size(known->type.dtype), rows);
  grouping words = group_keys(b, known->data, STRINGS, rows * width);
  if (width == 1 || sp_failed(b)) return words;
  return group_keys(b, words.of_row, (size_t)width * sizeof(int64_t), rows);
}

// Without an axis, the input is a vector.
static int unique_axis(sp_builder *b, const sp_call *call, sp_value x) {
  sp_ints listed = sp_input_count(call) > 1 ? sp_ints_input(call, 1) : (sp_ints){0};
  sp_require(b, listed.count <= 1, "at most one axis can be given");
  if (listed.count) return sp_checked_axis(b, listed.at[0], x->type.rank);
  sp_require_rank(b, x, 1, "the input");
  return 0;
}

static void lower_unique(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_dtype index = sp_attr_type(call->node, "out_idx");
  int axis = unique_axis(b, call, x);
  int64_t rows = x->type.dims[axis];
  if (!sp_require_room(b, index, rows, "an index")) return;
  grouping groups = group_rows(b, sp_move_axis(b, x, axis, 0));
  if (sp_failed(b)) return;
  sp_value labels = sp_int_vector(b, index, rows, groups.of_row);
  sp_set_output(call, 0, take_listed(b, x, axis, groups.count, groups.first_row));
  sp_set_output(call, 1, labels);
  if (call->node->output_count > 2)
    sp_set_output(call, 2,
                  sp_put(b, SP_FN_ADD, sp_blank(b, &SP_TYPE(index, groups.count)), labels,
                         sp_full_like(b, labels, 1)));
}

static void lower_list_diff(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), y = sp_input(call, 1);
  sp_dtype index = sp_attr_type(call->node, "out_idx");
  if (!sp_require_rank(b, x, 1, "x") || !sp_require_rank(b, y, 1, "y") ||
      !sp_require_room(b, index, x->type.dims[0], "an index"))
    return;
  grouping groups = group_rows(b, sp_concat(b, (sp_value[]){y, x}, 2, 0));
  int64_t *kept = SP_SCRATCH(b, int64_t, x->type.dims[0]), count = 0, removed = y->type.dims[0];
  if (!kept || !groups.of_row || sp_failed(b)) return;
  for (int64_t i = 0; i < x->type.dims[0]; i++)
    if (groups.first_row[groups.of_row[removed + i]] >= removed) kept[count++] = i;
  sp_set_output(call, 0, take_listed(b, x, 0, count, kept));
  sp_set_output(call, 1, sp_int_vector(b, index, count, kept));
}

const sp_op sp_filter_ops[] = {
    {"Where", lower_where},
    {"DynamicPartition", lower_dynamic_partition},
    {"Unique", lower_unique},
    {"UniqueV2", lower_unique},
    {"UniqueWithCounts", lower_unique},
    {"UniqueWithCountsV2", lower_unique},
    {"ListDiff", lower_list_diff},
    {0},
};
