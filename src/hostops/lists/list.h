// Lists on the host, whether they stand for a TensorList, a TensorArray or a Stack. Their elements
// may differ in shape. These functions run under an eager builder, which holds what they make; like
// its own, they record an error and return something harmless.
#pragma once

#include "hostops/lists/sequence.h"
#include "lower/call.h"

typedef struct sp_list {
  sp_dtype dtype;
  sp_shape element_shape;
  int64_t length, bound; // `bound` limits pushes, unless it is -1.
  sp_sequence elements;  // None is set from `length` on. One that is not set reads as zeros.
  int depth;             // As in sp_object.
} sp_list;

sp_list sp_host_list(sp_builder *b, sp_dtype dtype, const sp_shape *element_shape, int64_t length);
// A variant scalar.
sp_value sp_wrap_list(sp_builder *b, const sp_list *list);
// NULL for any other object.
const sp_list *sp_list_in(const sp_object *object);
// An empty list after an error.
sp_list sp_unwrap_list(sp_builder *b, const sp_object *object);

bool sp_require_in_list(sp_builder *b, const sp_list *list, int64_t index);
// Lengthens the list if need be.
void sp_list_put(sp_builder *b, sp_list *list, int64_t index, sp_value element);
void sp_list_resize(sp_builder *b, sp_list *list, int64_t length);
void sp_list_push(sp_builder *b, sp_list *list, sp_value element);
// Where these take a `hint`, it helps to give a shape to the elements that are not set.
sp_value sp_list_get(sp_builder *b, const sp_list *list, int64_t index, const sp_shape *hint);
sp_value sp_list_pop(sp_builder *b, sp_list *list, const sp_shape *hint);

// ---- Between tensors and runs of elements. The arrays are the builder's; NULL after an error.
// ----

sp_value *sp_unstack_rows(sp_builder *b, sp_value x);
sp_value *sp_split_rows(sp_builder *b, sp_value x, sp_ints lengths);
// `dtype` and `shape` are for when there are no elements.
sp_value sp_stack_elements(sp_builder *b, sp_value *elements, int64_t count, sp_dtype dtype,
                           const sp_shape *shape);
// Sets outputs 0 and 1 to the elements joined along their first axis, and to their first sizes.
// `rest` is the shape of their other axes.
void sp_output_concatenation(sp_call *call, const sp_value *elements, int64_t count, sp_dtype dtype,
                             const sp_shape *rest);

// ---- These take tensors of numbers, and of lists and optionals to any depth. ----

sp_value sp_add_elements(sp_builder *b, sp_value x, sp_value y);
sp_value sp_zeros_like_element(sp_builder *b, sp_value x);

// Takes over the reference to `tensor` if `status` is NULL.
sp_value sp_adopt_tensor(sp_builder *b, sp_status *status, sp_tensor *const *tensor);
// The object in a tensor of one element.
sp_object *sp_object_input(const sp_call *call, int index);
