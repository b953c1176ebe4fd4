// Datasets made from numbers and tensors.
#include "data/dataset.h"
#include "data/tables.h"

typedef struct {
  sp_cursor base;
  uint64_t position;
} counting_cursor;

// ---- Range ----

typedef struct {
  sp_dataset base;
  int64_t start, step;
  uint64_t count;
} range_dataset;

static sp_status *next_in_range(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  (void)context;
  const range_dataset *range = (range_dataset *)cursor->dataset;
  counting_cursor *at = (counting_cursor *)cursor;
  if (at->position == range->count) return NULL;
  int64_t value = (int64_t)((uint64_t)range->start + at->position++ * (uint64_t)range->step);
  sp_dtype dtype = range->base.structure.types[0];
  SP_TRY(sp_tensor_create(&SP_SCALAR(dtype), &element[0]));
  sp_store_int(dtype, value, element[0]->data);
  return NULL;
}

static const sp_dataset_kind range_kind = {sizeof(range_dataset), sizeof(counting_cursor),
                                           .next = next_in_range};

// Unsigned, because the distance between the ends may not fit an int64_t.
static uint64_t count_steps(int64_t start, int64_t stop, int64_t step) {
  if (step > 0)
    return start < stop ? ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1 : 0;
  return start > stop ? ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)step + 1 : 0;
}

static sp_status *range_op(sp_host_call *call) {
  range_dataset *range;
  SP_TRY(sp_dataset_output(call, &range_kind, &range));
  int64_t stop;
  SP_TRY(sp_int_argument(call, 0, &range->start));
  SP_TRY(sp_int_argument(call, 1, &stop));
  SP_TRY(sp_int_argument(call, 2, &range->step));
  if (!range->step) return sp_error(SP_INVALID_ARGUMENT, "step must be a non-zero integer");
  range->count = count_steps(range->start, stop, range->step);
  range->base.cardinality = range->count < INT64_MAX ? (int64_t)range->count : SP_INFINITE;

  SP_TRY(sp_dataset_declare(&range->base, call->node));
  sp_structure *structure = &range->base.structure;
  if (structure->width != 1 || !sp_dtype_in(structure->types[0], SP_REALS))
    return sp_error(SP_INVALID_ARGUMENT, "output_types must be one integer or floating-point type");
  structure->shapes[0] = (sp_shape){0};
  return NULL;
}

// ---- Tensors, whole or in slices ----

typedef struct {
  sp_dataset base;
  sp_tensor **components;
  sp_type *slices; // The type of one slice of each component; NULL if they stay whole.
} tensors_dataset;

static sp_status *next_of_tensors(sp_cursor *cursor, const sp_context *context,
                                  sp_tensor **element) {
  (void)context;
  const tensors_dataset *tensors = (tensors_dataset *)cursor->dataset;
  int64_t row = (int64_t)((counting_cursor *)cursor)->position++;
  if (row == tensors->base.cardinality) return NULL;
  if (!tensors->slices) {
    sp_element_share(element, tensors->components, sp_cursor_width(cursor));
    return NULL;
  }
  for (int i = 0; i < sp_cursor_width(cursor); i++) {
    const sp_type *slice = &tensors->slices[i];
    SP_TRY(
        sp_tensor_view(tensors->components[i], row * sp_type_elements(slice), slice, &element[i]));
  }
  return NULL;
}

static const sp_dataset_kind tensors_kind = {sizeof(tensors_dataset), sizeof(counting_cursor),
                                             .next = next_of_tensors};

static sp_status *output_tensors(sp_host_call *call, tensors_dataset **out) {
  SP_TRY(sp_dataset_output(call, &tensors_kind, out));
  sp_dataset *dataset = &(*out)->base;
  int width = call->node->inputs.count;
  SP_TRY(sp_structure_create(&dataset->arena, width, &dataset->structure));
  for (int i = 0; i < width; i++) {
    dataset->structure.types[i] = call->inputs[i]->type.dtype;
    dataset->structure.shapes[i] = sp_shape_of(&call->inputs[i]->type);
  }
  dataset->cardinality = 1;
  return sp_dataset_hold_inputs(dataset, call, (sp_range){0, width}, &(*out)->components);
}

static sp_status *tensor_op(sp_host_call *call) {
  tensors_dataset *tensors;
  return output_tensors(call, &tensors);
}

static sp_status *tensor_slice_op(sp_host_call *call) {
  tensors_dataset *tensors;
  SP_TRY(output_tensors(call, &tensors));
  sp_structure *structure = &tensors->base.structure;
  tensors->slices = SP_NEW(&tensors->base.arena, sp_type, structure->width);
  if (!tensors->slices) return sp_out_of_memory();

  const sp_type *first = &call->inputs[0]->type;
  for (int i = 0; i < structure->width; i++) {
    const sp_type *whole = &call->inputs[i]->type;
    if (!whole->rank)
      return sp_error(SP_INVALID_ARGUMENT, "component %d is a scalar, which has no slices", i);
    if (whole->dims[0] != first->dims[0])
      return sp_error(SP_INVALID_ARGUMENT,
                      "all components must have the same first dimension, but got %s and %s",
                      sp_type_text(first).text, sp_type_text(whole).text);
    SP_TRY(sp_type_make(whole->dtype, whole->rank - 1, whole->dims + 1, &tensors->slices[i]));
    structure->shapes[i] = sp_shape_of(&tensors->slices[i]);
  }
  tensors->base.cardinality = first->dims[0];
  return NULL;
}

const sp_op sp_source_ops[] = {
    {"RangeDataset", .run = range_op},
    {"TensorDataset", .run = tensor_op},
    {"TensorSliceDataset", .run = tensor_slice_op},
    {0},
};
