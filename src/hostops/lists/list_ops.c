// TensorList ops on the host.
#include "hostops/lists/list.h"
#include "hostops/lists/tables.h"
#include "lower/array/dims.h"
#include "lower/lists/lowerings.h"
#include "lower/lists/shapes.h"

static sp_list checked_list(const sp_call *call, const sp_object *object) {
  sp_list list = sp_unwrap_list(call->builder, object);
  sp_require_element_dtype(call, "element_dtype", list.dtype);
  return list;
}

static sp_list list_input(const sp_call *call) {
  return checked_list(call, sp_object_input(call, 0));
}

static sp_list new_list(const sp_call *call, int shape_index, int64_t length) {
  sp_shape shape = sp_partial_shape_input(call, shape_index);
  return sp_host_list(call->builder, sp_attr_type(call->node, "element_dtype"), &shape, length);
}

static void output_list(sp_call *call, const sp_list *list) {
  sp_set_output(call, 0, sp_wrap_list(call->builder, list));
}

// ---- Making lists ----

static void empty_list(sp_builder *b, sp_call *call) {
  (void)b;
  sp_list list = new_list(call, 0, 0);
  list.bound = sp_int_input(call, 1);
  output_list(call, &list);
}

static void reserve(sp_builder *b, sp_call *call) {
  (void)b;
  sp_list list = new_list(call, 0, sp_int_input(call, 1));
  output_list(call, &list);
}

static void output_elements(sp_builder *b, sp_call *call, const sp_value *elements, int64_t count) {
  sp_list list = new_list(call, 1, 0);
  for (int64_t i = 0; i < count && !sp_failed(b); i++) sp_list_push(b, &list, elements[i]);
  output_list(call, &list);
}

static void from_tensor(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  output_elements(b, call, sp_unstack_rows(b, x), x->type.dims[0]);
}

static void split(sp_builder *b, sp_call *call) {
  sp_ints lengths = sp_ints_input(call, 2);
  output_elements(b, call, sp_split_rows(b, sp_input(call, 0), lengths), lengths.count);
}

static void output_scattered(sp_builder *b, sp_call *call, sp_list list, int first_input) {
  sp_value x = sp_input(call, first_input);
  if (!sp_require_index_per_row(b, sp_input(call, first_input + 1), x)) return;
  sp_ints indices = sp_ints_input(call, first_input + 1);
  const sp_value *rows = sp_unstack_rows(b, x);
  for (int64_t i = 0; i < indices.count && !sp_failed(b); i++)
    sp_list_put(b, &list, indices.at[i], rows[i]);
  output_list(call, &list);
}

static void scatter(sp_builder *b, sp_call *call) {
  int64_t length = sp_input_count(call) > 3 ? sp_int_input(call, 3) : -1;
  sp_list list = new_list(call, 2, length == -1 ? 0 : length);
  sp_ints indices = sp_ints_input(call, 1);
  for (int64_t i = 0; length != -1 && i < indices.count; i++)
    sp_require_in_list(b, &list, indices.at[i]);
  output_scattered(b, call, list, 0);
}

// ---- Changing lists ----

static void scatter_into(sp_builder *b, sp_call *call) {
  output_scattered(b, call, list_input(call), 1);
}

static void set_item(sp_builder *b, sp_call *call) {
  sp_list list = list_input(call);
  int64_t index = sp_int_input(call, 1);
  if (!sp_attr_bool(call->node, "resize_if_index_out_of_bounds"))
    sp_require_in_list(b, &list, index);
  sp_list_put(b, &list, index, sp_input(call, 2));
  output_list(call, &list);
}

static void push_back(sp_builder *b, sp_call *call) {
  sp_list list = list_input(call);
  sp_list_push(b, &list, sp_input(call, 1));
  output_list(call, &list);
}

static void pop_back(sp_builder *b, sp_call *call) {
  sp_list list = list_input(call);
  sp_shape hint = sp_partial_shape_input(call, 1);
  sp_set_output(call, 1, sp_list_pop(b, &list, &hint));
  output_list(call, &list);
}

static void resize(sp_builder *b, sp_call *call) {
  sp_list list = list_input(call);
  sp_list_resize(b, &list, sp_int_input(call, 1));
  output_list(call, &list);
}

// ---- Tensors of lists ----

static sp_list list_at(const sp_call *call, int input, int64_t index) {
  const sp_tensor *lists = sp_require_constant(call->builder, sp_input(call, input), "the lists");
  return checked_list(call, lists ? ((sp_object **)lists->data)[index] : NULL);
}

typedef void list_editor(sp_builder *b, sp_call *call, int64_t index, sp_list *list);

static void edit_each_list(sp_builder *b, sp_call *call, list_editor *edit) {
  const sp_type *type = &sp_input(call, 0)->type;
  int64_t count = sp_type_elements(type);
  sp_object **edited = SP_SCRATCH(b, sp_object *, count);
  for (int64_t i = 0; i < count && !sp_failed(b); i++) {
    sp_list list = list_at(call, 0, i);
    edit(b, call, i, &list);
    const sp_tensor *wrapped = sp_require_constant(b, sp_wrap_list(b, &list), "a list");
    if (wrapped) edited[i] = *(sp_object **)wrapped->data;
  }
  if (!sp_failed(b)) sp_set_output(call, 0, sp_constant_from(b, type, (const void *)edited));
}

static void push_own_row(sp_builder *b, sp_call *call, int64_t index, sp_list *list) {
  sp_value row = sp_slice_axis(b, sp_input(call, 1), 0, index, 1);
  if (!sp_failed(b)) sp_list_push(b, list, sp_remove_axis(b, row, 0));
}

static void push_back_batch(sp_builder *b, sp_call *call) {
  sp_value rows = sp_input(call, 1);
  if (sp_require_min_rank(b, rows, 1, "tensor") &&
      sp_require_dims(b, sp_input(call, 0), &SP_TYPE(SP_VARIANT, rows->type.dims[0]), "the lists"))
    edit_each_list(b, call, push_own_row);
}

static void append_own_list(sp_builder *b, sp_call *call, int64_t index, sp_list *list) {
  sp_list tail = list_at(call, 1, index);
  int64_t start = list->length;
  list->element_shape = sp_merge_shapes(b, &list->element_shape, &tail.element_shape);
  sp_list_resize(b, list, start + tail.length);
  for (int64_t i = 0; !sp_failed(b) && (i = sp_sequence_next(tail.elements, i)) >= 0; i++)
    sp_list_put(b, list, start + i, sp_constant(b, sp_sequence_get(tail.elements, i)));
}

static void concat_lists(sp_builder *b, sp_call *call) {
  if (sp_require_dims(b, sp_input(call, 1), &sp_input(call, 0)->type, "input_b"))
    edit_each_list(b, call, append_own_list);
}

// ---- Reading lists ----

static void length(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_int_scalar(b, SP_I32, list_input(call).length));
}

static void element_shape(sp_builder *b, sp_call *call) {
  sp_shape shape = list_input(call).element_shape;
  sp_set_output(call, 0, sp_partial_shape_value(b, &shape, sp_attr_type(call->node, "shape_type")));
}

static void get_item(sp_builder *b, sp_call *call) {
  sp_list list = list_input(call);
  sp_shape hint = sp_partial_shape_input(call, 2);
  sp_set_output(call, 0, sp_list_get(b, &list, sp_int_input(call, 1), &hint));
}

// Without `indices.at`, it takes the first `indices.count` elements.
static void output_stack(sp_builder *b, sp_call *call, const sp_list *list, sp_ints indices,
                         int shape_index) {
  sp_shape hint = sp_partial_shape_input(call, shape_index);
  sp_shape shape = sp_merge_shapes(b, &list->element_shape, &hint);
  sp_value *elements = SP_SCRATCH(b, sp_value, indices.count);
  // Those that are set come first, to give their shape to the others.
  for (int set = 1; set >= 0; set--)
    for (int64_t i = 0; i < indices.count && !sp_failed(b); i++) {
      int64_t index = indices.at ? indices.at[i] : i;
      if (!sp_require_in_list(b, list, index) ||
          (sp_sequence_get(list->elements, index) != NULL) != set)
        continue;
      elements[i] = sp_list_get(b, list, index, &shape);
      sp_shape own = sp_shape_of(&elements[i]->type);
      shape = sp_merge_shapes(b, &shape, &own);
    }
  sp_set_output(call, 0, sp_stack_elements(b, elements, indices.count, list->dtype, &shape));
}

static void gather(sp_builder *b, sp_call *call) {
  sp_list list = list_input(call);
  output_stack(b, call, &list, sp_ints_input(call, 1), 2);
}

static void stack(sp_builder *b, sp_call *call) {
  sp_list list = list_input(call);
  int64_t wanted = sp_attr_int(call->node, "num_elements");
  sp_require(b, wanted == -1 || wanted == list.length,
             "%" PRId64 " elements are wanted, but the list has %" PRId64, wanted, list.length);
  output_stack(b, call, &list, (sp_ints){list.length}, 1);
}

static sp_shape without_first_axis(const sp_shape *shape) {
  sp_shape rest = {shape->rank > 0 ? shape->rank - 1 : -1};
  for (int axis = 0; axis < rest.rank; axis++) rest.dims[axis] = shape->dims[axis + 1];
  return rest;
}

static void concat(sp_builder *b, sp_call *call) {
  sp_list list = list_input(call);
  sp_shape shape = sp_concat_element_shape(call);
  int64_t hinted_rows = shape.rank > 0 ? shape.dims[0] : -1;
  if (shape.rank > 0) shape.dims[0] = -1;
  shape = sp_merge_shapes(b, &shape, &list.element_shape);
  sp_shape rest = without_first_axis(&shape);
  int64_t first_set = sp_sequence_next(list.elements, 0);
  if (first_set >= 0) {
    sp_shape own = sp_shape_of(&sp_sequence_get(list.elements, first_set)->type);
    own = without_first_axis(&own);
    rest = sp_merge_shapes(b, &rest, &own);
  }

  // An element that is not set takes its first size from leading_dims.
  sp_ints leading = sp_input_count(call) > 2 ? sp_ints_input(call, 2) : (sp_ints){0};
  sp_value *elements = SP_SCRATCH(b, sp_value, list.length);
  for (int64_t i = 0; i < list.length && !sp_failed(b); i++) {
    sp_shape rows = {1, {i < leading.count ? leading.at[i] : hinted_rows}};
    sp_shape hint = sp_concat_shapes(b, &rows, &rest);
    elements[i] = sp_list_get(b, &list, i, &hint);
  }
  sp_output_concatenation(call, elements, list.length, list.dtype, &rest);
}

const sp_op sp_list_ops[] = {
    {"EmptyTensorList", sp_lower_empty_list, .evaluate = empty_list},
    {"TensorListConcat", sp_lower_list_concat, .evaluate = concat},
    {"TensorListConcatLists", sp_lower_concat_lists, .evaluate = concat_lists},
    {"TensorListConcatV2", sp_lower_list_concat, .evaluate = concat},
    {"TensorListElementShape", sp_lower_list_element_shape, .evaluate = element_shape},
    {"TensorListFromTensor", sp_lower_list_from_tensor, .evaluate = from_tensor},
    {"TensorListGather", sp_lower_list_gather, .evaluate = gather},
    {"TensorListGetItem", sp_lower_list_get, .evaluate = get_item},
    {"TensorListLength", sp_lower_list_length, .evaluate = length},
    {"TensorListPopBack", sp_lower_list_pop, .evaluate = pop_back},
    {"TensorListPushBack", sp_lower_list_push, .evaluate = push_back},
    {"TensorListPushBackBatch", sp_lower_list_push_batch, .evaluate = push_back_batch},
    {"TensorListReserve", sp_lower_list_reserve, .evaluate = reserve},
    {"TensorListResize", sp_lower_list_resize, .evaluate = resize},
    {"TensorListScatter", sp_lower_list_scatter, .evaluate = scatter},
    {"TensorListScatterIntoExistingList", sp_lower_list_scatter_into, .evaluate = scatter_into},
    {"TensorListScatterV2", sp_lower_list_scatter, .evaluate = scatter},
    {"TensorListSetItem", sp_lower_list_set, .evaluate = set_item},
    {"TensorListSplit", sp_lower_list_split, .evaluate = split},
    {"TensorListStack", sp_lower_list_stack, .evaluate = stack},
    {0},
};
