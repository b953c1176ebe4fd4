// Stacking consecutive elements into batches, with or without padding.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "data/compose.h"
#include "data/tables.h"

typedef struct {
  sp_dataset base;
  int64_t size;
  sp_tensor **cycle; // In place of `size`: one tensor of sizes that take turns.
  bool drop_remainder;
  // One of each for each component; NULL without padding. A size of -1 is that of the longest.
  sp_shape *padded_shapes;
  sp_tensor **padding_values;
} batch_dataset;

typedef struct {
  sp_cursor base;
  sp_elements rows; // Empty between calls.
  int64_t turn;
} batch_cursor;

static sp_status *create_stack(int64_t count, const sp_type *row, sp_tensor **out) {
  int64_t dims[SP_MAX_RANK + 1] = {count};
  memcpy(dims + 1, row->dims, (size_t)row->rank * sizeof *dims);
  sp_type type;
  SP_TRY(sp_type_make(row->dtype, row->rank + 1, dims, &type));
  return sp_tensor_create(&type, out);
}

static sp_status *stack(const sp_elements *rows, int component, sp_tensor **out) {
  const sp_type *type = &sp_element_at(rows, 0)[component]->type;
  SP_TRY(create_stack(rows->count, type, out));
  size_t row_bytes = sp_type_bytes(type);
  for (int64_t i = 0; i < rows->count; i++) {
    const sp_tensor *row = sp_element_at(rows, i)[component];
    if (!sp_same_type(&row->type, type)) {
      sp_tensor_disown(*out);
      return sp_error(SP_INVALID_ARGUMENT,
                      "Cannot batch tensors with different shapes in component %d: the first is %s "
                      "and element %" PRId64 " is %s; pad them with padded_batch",
                      component, sp_type_text(type).text, i, sp_type_text(&row->type).text);
    }
    memcpy((char *)(*out)->data + (size_t)i * row_bytes, row->data, row_bytes);
  }
  return sp_tensor_adopt_elements(*out);
}

// ---- Padding ----

static sp_status *padded_type(const sp_elements *rows, int component, const sp_shape *shape,
                              sp_type *out) {
  *out = (sp_type){sp_element_at(rows, 0)[component]->type.dtype, shape->rank, {0}};
  for (int64_t i = 0; i < rows->count; i++) {
    const sp_type *row = &sp_element_at(rows, i)[component]->type;
    if (row->rank != shape->rank)
      return sp_error(SP_INVALID_ARGUMENT, "component %d is %s, whose rank is not that of %s",
                      component, sp_type_text(row).text, sp_shape_text(shape).text);
    for (int axis = 0; axis < row->rank; axis++) {
      int64_t fixed = shape->dims[axis];
      if (fixed >= 0 && row->dims[axis] > fixed)
        return sp_error(SP_DATA_LOSS, "component %d is %s, which is too large to pad to %s",
                        component, sp_type_text(row).text, sp_shape_text(shape).text);
      out->dims[axis] = sp_max_i64(out->dims[axis], sp_max_i64(fixed, row->dims[axis]));
    }
  }
  return NULL;
}

static void fill(sp_tensor *tensor, const sp_tensor *value) {
  size_t total = sp_type_bytes(&tensor->type), done = sp_dtype_size(value->type.dtype);
  if (!total) return;
  char *bytes = tensor->data;
  memcpy(bytes, value->data, done);
  for (; done < total; done *= 2)
    memcpy(bytes + done, bytes, done < total - done ? done : total - done);
}

// Copies `row` into the low corner of an array of type `padded`, one innermost run at a time.
static void copy_into_corner(char *to, const sp_type *padded, const sp_tensor *row) {
  const sp_type *type = &row->type;
  if (!sp_type_elements(type)) return;
  int outer = type->rank ? type->rank - 1 : 0;
  size_t item = sp_dtype_size(type->dtype);
  size_t run = item * (size_t)sp_type_span(type, outer, type->rank);
  int64_t strides[SP_MAX_RANK];
  sp_type_strides(padded, strides);
  for (int64_t i = 0, runs = sp_type_span(type, 0, outer); i < runs; i++) {
    int64_t offset = 0, rest = i;
    for (int axis = outer; axis-- > 0; rest /= type->dims[axis])
      offset += rest % type->dims[axis] * strides[axis];
    memcpy(to + (size_t)offset * item, (const char *)row->data + (size_t)i * run, run);
  }
}

static sp_status *stack_padded(const batch_dataset *batch, const sp_elements *rows, int component,
                               sp_tensor **out) {
  sp_type type;
  SP_TRY(padded_type(rows, component, &batch->padded_shapes[component], &type));
  SP_TRY(create_stack(rows->count, &type, out));
  fill(*out, batch->padding_values[component]);
  for (int64_t i = 0; i < rows->count; i++)
    copy_into_corner((char *)(*out)->data + (size_t)i * sp_type_bytes(&type), &type,
                     sp_element_at(rows, i)[component]);
  return sp_tensor_adopt_elements(*out);
}

// ---- The dataset ----

// Unknown sizes become 0 too.
static sp_status *make_empty_batch(const sp_structure *structure, sp_tensor **element) {
  for (int i = 0; i < structure->width; i++) {
    const sp_shape *shape = &structure->shapes[i];
    sp_type type = {structure->types[i], (int)sp_max_i64(shape->rank, 1)};
    for (int axis = 1; axis < shape->rank; axis++)
      type.dims[axis] = sp_max_i64(shape->dims[axis], 0);
    SP_TRY(sp_tensor_create(&type, &element[i]));
  }
  return NULL;
}

static sp_status *gather_and_stack(sp_cursor *cursor, const sp_context *context, sp_elements *rows,
                                   sp_tensor **element) {
  const batch_dataset *batch = (batch_dataset *)cursor->dataset;
  int64_t size = batch->size;
  if (batch->cycle)
    size = sp_tensor_int(*batch->cycle, ((batch_cursor *)cursor)->turn++ %
                                            sp_type_elements(&(*batch->cycle)->type));
  if (!size && !cursor->input->ended) return make_empty_batch(&batch->base.structure, element);
  while (rows->count < size && !cursor->input->ended)
    SP_TRY(sp_cursor_append(cursor->input, context, rows));
  if (!rows->count || (rows->count < size && batch->drop_remainder)) return NULL;
  for (int i = 0; i < rows->width; i++)
    SP_TRY(batch->padded_shapes ? stack_padded(batch, rows, i, &element[i])
                                : stack(rows, i, &element[i]));
  return NULL;
}

static sp_status *next_batch(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  sp_elements *rows = &((batch_cursor *)cursor)->rows;
  rows->width = sp_cursor_width(cursor);
  sp_status *status = gather_and_stack(cursor, context, rows, element);
  sp_elements_clear(rows);
  return status;
}

static void close_batch(sp_cursor *cursor) { sp_elements_free(&((batch_cursor *)cursor)->rows); }

static const sp_dataset_kind batch_kind = {sizeof(batch_dataset), sizeof(batch_cursor),
                                           .next = next_batch, .close = close_batch};

static sp_status *output_batches(sp_host_call *call, batch_dataset **out) {
  SP_TRY(sp_dataset_derive(call, &batch_kind, out));
  batch_dataset *batch = *out;
  SP_TRY(sp_size_argument(call, "batch_size", 1, &batch->size));
  int64_t drop = false;
  int input = sp_input_range(call->node, "drop_remainder").first;
  if (input >= 0) SP_TRY(sp_int_argument(call, input, &drop));
  batch->drop_remainder = drop;

  int64_t rows = batch->base.input->cardinality;
  if (rows >= 0) rows = drop ? rows / batch->size : sp_ceil_div(rows, batch->size);
  batch->base.cardinality = rows;
  batch->base.batch_size = batch->size;
  return NULL;
}

static sp_status *set_batch_shapes(batch_dataset *batch, const sp_shape *rows) {
  sp_structure *structure = &batch->base.structure;
  SP_TRY(sp_structure_copy(&batch->base.arena, structure, structure));
  bool always_full = batch->drop_remainder || batch->base.cardinality == SP_INFINITE;
  for (int i = 0; i < structure->width; i++) {
    if (rows[i].rank < 0) continue;
    if (rows[i].rank == SP_MAX_RANK)
      return sp_error(SP_UNIMPLEMENTED, "a batch of component %d would exceed the highest rank, %d",
                      i, SP_MAX_RANK);
    sp_shape *shape = &structure->shapes[i];
    *shape = (sp_shape){rows[i].rank + 1, {always_full ? batch->size : -1}};
    memcpy(shape->dims + 1, rows[i].dims, (size_t)rows[i].rank * sizeof *shape->dims);
  }
  return NULL;
}

static sp_status *batch_op(sp_host_call *call) {
  batch_dataset *batch;
  SP_TRY(output_batches(call, &batch));
  return set_batch_shapes(batch, batch->base.input->structure.shapes);
}

static sp_status *parse_padded_shape(const sp_tensor *sizes, sp_shape *out) {
  if (sizes->type.rank != 1 || sizes->type.dims[0] > SP_MAX_RANK)
    return sp_error(SP_INVALID_ARGUMENT,
                    "a padded shape must be a vector of up to %d sizes, not %s", SP_MAX_RANK,
                    sp_type_text(&sizes->type).text);
  out->rank = (int)sizes->type.dims[0];
  for (int axis = 0; axis < out->rank; axis++) {
    out->dims[axis] = sp_tensor_int(sizes, axis);
    if (out->dims[axis] < -1)
      return sp_error(SP_INVALID_ARGUMENT, "a padded size is %" PRId64 "; the least is -1",
                      out->dims[axis]);
  }
  return NULL;
}

static sp_status *padded_batch_op(sp_host_call *call) {
  batch_dataset *batch;
  SP_TRY(output_batches(call, &batch));
  const sp_structure *rows = &batch->base.input->structure;
  sp_range shapes = sp_input_range(call->node, "padded_shapes");
  sp_range values = sp_input_range(call->node, "padding_values");
  if (shapes.count != rows->width || values.count != rows->width)
    return sp_error(SP_INVALID_ARGUMENT,
                    "%d components have %d padded_shapes and %d padding_values", rows->width,
                    shapes.count, values.count);
  SP_TRY(sp_dataset_hold_inputs(&batch->base, call, values, &batch->padding_values));
  batch->padded_shapes = SP_NEW(&batch->base.arena, sp_shape, rows->width);
  if (!batch->padded_shapes) return sp_out_of_memory();

  for (int i = 0; i < rows->width; i++) {
    const sp_type *value = &batch->padding_values[i]->type;
    if (value->rank || value->dtype != rows->types[i])
      return sp_error(SP_INVALID_ARGUMENT, "padding value %d must be a %s scalar, but is %s", i,
                      sp_dtype_name(rows->types[i]), sp_type_text(value).text);
    SP_TRY(parse_padded_shape(call->inputs[shapes.first + i], &batch->padded_shapes[i]));
  }
  return set_batch_shapes(batch, batch->padded_shapes);
}

static sp_status *batch_as_declared(sp_host_call *call) {
  batch_dataset *batch;
  SP_TRY(output_batches(call, &batch));
  return sp_dataset_declare(&batch->base, call->node);
}

static sp_status *map_and_batch_op(sp_host_call *call) {
  return sp_compose_datasets(call, sp_map_dataset, batch_as_declared);
}

static sp_status *batch_in_turns(sp_host_call *call) {
  batch_dataset *batch;
  int64_t drop, largest = 0;
  SP_TRY(sp_dataset_derive(call, &batch_kind, &batch));
  SP_TRY(sp_dataset_hold_inputs(&batch->base, call, (sp_range){1, 1}, &batch->cycle));
  SP_TRY(sp_size_argument(call, "drop_remainder", 0, &drop));
  batch->drop_remainder = drop;
  batch->base.rebatched = batch->base.input->input;
  for (int64_t i = 0; largest >= 0 && i < sp_type_elements(&call->inputs[1]->type); i++) {
    int64_t size = sp_tensor_int(call->inputs[1], i);
    largest = size < 0 ? size : sp_max_i64(largest, size);
  }
  if (largest > 0) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "batch_sizes must have a positive entry and no negative one");
}

static sp_status *rebatch_op(sp_host_call *call) {
  return sp_compose_datasets(call, sp_unbatch_dataset, batch_in_turns);
}

const sp_op sp_batch_ops[] = {
    {"MapAndBatchDataset", .run = map_and_batch_op},
    {"ExperimentalMapAndBatchDataset", .run = map_and_batch_op},
    {"RebatchDatasetV2", .run = rebatch_op},
    {"BatchDataset", .run = batch_op},
    {"BatchDatasetV2", .run = batch_op},
    {"ParallelBatchDataset", .run = batch_op},
    {"PaddedBatchDataset", .run = padded_batch_op},
    {"PaddedBatchDatasetV2", .run = padded_batch_op},
    {0},
};
