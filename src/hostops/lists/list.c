#include "hostops/lists/list.h"

#include <stdlib.h>

#include "lower/array/dims.h"
#include "lower/lists/shapes.h"
#include "runtime/optional.h"

typedef struct {
  sp_object object;
  sp_list list;
} list_object;

static void destroy_list(sp_object *object) {
  sp_sequence_release(((list_object *)object)->list.elements);
  free(object);
}

static const sp_object_class list_class = {"list", destroy_list};

sp_value sp_adopt_tensor(sp_builder *b, sp_status *status, sp_tensor *const *tensor) {
  if (status) return sp_fail_with(b, status);
  sp_value value = sp_constant(b, *tensor);
  sp_tensor_release(*tensor);
  return value;
}

sp_object *sp_object_input(const sp_call *call, int index) {
  sp_value x = sp_one_element_input(call, index, "a handle");
  const sp_tensor *tensor = sp_require_constant(call->builder, x, "a handle");
  return tensor ? *(sp_object **)tensor->data : NULL;
}

static bool require_length(sp_builder *b, int64_t length) {
  return sp_require(b, length >= 0 && length <= INT32_MAX,
                    "a list cannot have %" PRId64 " elements", length);
}

sp_list sp_host_list(sp_builder *b, sp_dtype dtype, const sp_shape *element_shape, int64_t length) {
  return (sp_list){dtype, *element_shape, require_length(b, length) ? length : 0, -1, .depth = 1};
}

sp_value sp_wrap_list(sp_builder *b, const sp_list *list) {
  list_object *object = sp_failed(b) ? NULL : malloc(sizeof *object);
  if (!object) return sp_fail_with(b, sp_out_of_memory());
  sp_object_init(&object->object, &list_class);
  object->object.depth = list->depth;
  object->list = *list;
  sp_sequence_retain(list->elements);
  sp_tensor *tensor = NULL;
  return sp_adopt_tensor(b, sp_tensor_of_object(SP_VARIANT, &object->object, &tensor), &tensor);
}

const sp_list *sp_list_in(const sp_object *object) {
  return object && object->class == &list_class ? &((const list_object *)object)->list : NULL;
}

sp_list sp_unwrap_list(sp_builder *b, const sp_object *object) {
  const sp_list *list = sp_list_in(object);
  if (list) return *list;
  sp_fail(b, SP_INVALID_ARGUMENT, "a list is needed, but the variant holds %s%s",
          object ? "a " : "nothing", object ? object->class->name : "");
  return (sp_list){SP_F32};
}

// ---- Elements ----

bool sp_require_in_list(sp_builder *b, const sp_list *list, int64_t index) {
  return sp_require(b, index >= 0 && index < list->length,
                    "index %" PRId64 " is out of range for a list of %" PRId64 " elements", index,
                    list->length);
}

void sp_list_put(sp_builder *b, sp_list *list, int64_t index, sp_value element) {
  if (index >= list->length) sp_list_resize(b, list, index + 1);
  if (!sp_require_in_list(b, list, index) ||
      !sp_require_element(b, list->dtype, &list->element_shape, &element->type))
    return;
  sp_tensor *tensor = sp_require_constant(b, element, "an element");
  if (tensor) sp_fail_with(b, sp_deepen(tensor, &list->depth));
  list->elements = sp_sequence_set(b, list->elements, index, tensor);
}

void sp_list_resize(sp_builder *b, sp_list *list, int64_t length) {
  if (!require_length(b, length)) return;
  for (int64_t i = length; !sp_failed(b) && (i = sp_sequence_next(list->elements, i)) >= 0;)
    list->elements = sp_sequence_set(b, list->elements, i, NULL);
  list->length = length;
}

void sp_list_push(sp_builder *b, sp_list *list, sp_value element) {
  sp_require(b, list->bound < 0 || list->length < list->bound,
             "the list is full: its maximum size is %" PRId64, list->bound);
  sp_list_put(b, list, list->length, element);
}

// The list's element shape with what `hint` adds, and else what its elements agree on.
static sp_shape list_shape(sp_builder *b, const sp_list *list, const sp_shape *hint) {
  sp_shape shape = sp_merge_shapes(b, &list->element_shape, hint);
  sp_type complete;
  if (sp_complete_type(b, &shape, list->dtype, &complete)) return shape;
  for (int64_t i = 0; (i = sp_sequence_next(list->elements, i)) >= 0; i++) {
    sp_shape own = sp_shape_of(&sp_sequence_get(list->elements, i)->type);
    shape = sp_merge_shapes(b, &shape, &own);
  }
  return shape;
}

sp_value sp_list_get(sp_builder *b, const sp_list *list, int64_t index, const sp_shape *hint) {
  if (!sp_require_in_list(b, list, index)) return sp_fail_with(b, NULL);
  sp_tensor *tensor = sp_sequence_get(list->elements, index);
  if (tensor) return sp_constant(b, tensor);
  if (list->dtype == SP_VARIANT)
    return sp_adopt_tensor(b, sp_tensor_create(&SP_SCALAR(SP_VARIANT), &tensor), &tensor);
  sp_shape shape = list_shape(b, list, hint);
  sp_type type;
  if (sp_complete_type(b, &shape, list->dtype, &type)) return sp_blank(b, &type);
  return sp_fail(b, SP_INVALID_ARGUMENT,
                 "element %" PRId64 " was never set, and its shape, %s, is not fully known; set "
                 "element_shape where the list or TensorArray is made",
                 index, sp_shape_text(&shape).text);
}

sp_value sp_list_pop(sp_builder *b, sp_list *list, const sp_shape *hint) {
  sp_require(b, list->length > 0, "the list is empty");
  sp_value last = sp_list_get(b, list, list->length - 1, hint);
  sp_list_resize(b, list, list->length - 1);
  return last;
}

// ---- Runs of elements ----

static sp_value view_of(sp_builder *b, sp_value x, int64_t first_row, const sp_type *type) {
  sp_tensor *whole = sp_require_constant(b, x, "the tensor"), *view = NULL;
  if (!whole) return x;
  int64_t first = first_row * sp_type_span(&x->type, 1, x->type.rank);
  return sp_adopt_tensor(b, sp_tensor_view(whole, first, type, &view), &view);
}

sp_value *sp_unstack_rows(sp_builder *b, sp_value x) {
  sp_type row = sp_row_type(b, x);
  if (!require_length(b, x->type.dims[0])) return NULL;
  sp_value *rows = SP_SCRATCH(b, sp_value, x->type.dims[0]);
  for (int64_t i = 0; i < x->type.dims[0] && !sp_failed(b); i++) rows[i] = view_of(b, x, i, &row);
  return sp_failed(b) ? NULL : rows;
}

sp_value *sp_split_rows(sp_builder *b, sp_value x, sp_ints lengths) {
  if (!sp_require_piece_lengths(b, x, lengths)) return NULL;
  sp_value *pieces = SP_SCRATCH(b, sp_value, lengths.count);
  sp_type piece = x->type;
  for (int64_t i = 0, row = 0; i < lengths.count && !sp_failed(b); row += lengths.at[i++]) {
    piece.dims[0] = lengths.at[i];
    pieces[i] = view_of(b, x, row, &piece);
  }
  return sp_failed(b) ? NULL : pieces;
}

static sp_value no_rows(sp_builder *b, sp_dtype dtype, const sp_shape *shape) {
  sp_type type;
  if (!sp_complete_type(b, shape, dtype, &type))
    return sp_fail(b, SP_INVALID_ARGUMENT,
                   "there are no elements, and their shape, %s, is not fully known; set "
                   "element_shape where the list or TensorArray is made",
                   sp_shape_text(shape).text);
  sp_insert_dim(b, &type, 0, 0);
  sp_tensor *tensor = NULL;
  return sp_adopt_tensor(b, sp_tensor_create(&type, &tensor), &tensor);
}

sp_value sp_stack_elements(sp_builder *b, sp_value *elements, int64_t count, sp_dtype dtype,
                           const sp_shape *shape) {
  if (sp_failed(b) || !count) return no_rows(b, dtype, shape);
  sp_type first = elements[0]->type;
  for (int64_t i = 0; i < count && sp_require_dims(b, elements[i], &first, "each element"); i++)
    elements[i] = sp_insert_axis(b, elements[i], 0);
  return sp_concat(b, elements, (int)count, 0);
}

void sp_output_concatenation(sp_call *call, const sp_value *elements, int64_t count, sp_dtype dtype,
                             const sp_shape *rest) {
  sp_builder *b = call->builder;
  int64_t *lengths = SP_SCRATCH(b, int64_t, count);
  for (int64_t i = 0; i < count && !sp_failed(b); i++) {
    sp_require(b, elements[i]->type.rank > 0, "scalars cannot be concatenated; stack them");
    lengths[i] = elements[i]->type.dims[0];
  }
  if (sp_failed(b)) return;
  sp_set_output(call, 0, count ? sp_concat(b, elements, (int)count, 0) : no_rows(b, dtype, rest));
  sp_set_output(call, 1, sp_int_vector(b, SP_I64, count, lengths));
}
