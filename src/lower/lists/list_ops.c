// TensorList ops in a cluster.
#include "lower/array/dims.h"
#include "lower/lists/list.h"
#include "lower/lists/lowerings.h"
#include "lower/lists/shapes.h"

static sp_item list_input(const sp_call *call, int index) {
  const sp_compound *list = call->inputs[index].compound;
  if (list && list->kind == SP_LIST) sp_require_element_dtype(call, "element_dtype", list->dtype);
  else sp_fail(call->builder, SP_INVALID_ARGUMENT, "input %d must be a list", index);
  return sp_failed(call->builder) ? (sp_item){0} : call->inputs[index];
}

// Input 0, for an op that reads it and is told the shape of its elements.
static sp_item shaped_list_input(const sp_call *call, int shape_index) {
  sp_shape hint = sp_partial_shape_input(call, shape_index);
  return sp_shape_elements(call->builder, list_input(call, 0), &hint);
}

static sp_item new_list(const sp_call *call, int shape_index, int64_t length, int64_t bound) {
  sp_shape shape = sp_partial_shape_input(call, shape_index);
  return sp_new_list(call->builder, sp_attr_type(call->node, "element_dtype"), &shape, length,
                     bound);
}

// A bound that is not known when compiling is as good as none: the loop may still have one.
void sp_lower_empty_list(sp_builder *b, sp_call *call) {
  bool known = sp_input(call, 1)->stage != SP_STAGE_RUNNING && !sp_failed(b);
  call->outputs[0] = new_list(call, 0, 0, known ? sp_int_input(call, 1) : -1);
}

void sp_lower_list_reserve(sp_builder *b, sp_call *call) {
  (void)b;
  call->outputs[0] = new_list(call, 0, sp_int_input(call, 1), -1);
}

void sp_lower_list_from_tensor(sp_builder *b, sp_call *call) {
  sp_shape declared = sp_partial_shape_input(call, 1);
  call->outputs[0] = sp_shape_elements(b, sp_list_of_rows(b, sp_input(call, 0)), &declared);
}

void sp_lower_list_split(sp_builder *b, sp_call *call) {
  call->outputs[0] = sp_list_of_pieces(b, sp_input(call, 0), sp_ints_input(call, 2));
}

static void scatter(sp_builder *b, sp_call *call, sp_item list, int first_input) {
  sp_value rows = sp_input(call, first_input), indices = sp_input(call, first_input + 1);
  call->outputs[0] =
      sp_scatter_elements(b, sp_extend_list(call, list, indices), SP_FN_REPLACE, indices, rows);
}

void sp_lower_list_scatter(sp_builder *b, sp_call *call) {
  int64_t length = sp_input_count(call) > 3 ? sp_int_input(call, 3) : -1;
  scatter(b, call, new_list(call, 2, length == -1 ? 0 : length, -1), 0);
}

void sp_lower_list_scatter_into(sp_builder *b, sp_call *call) {
  scatter(b, call, list_input(call, 0), 1);
}

void sp_lower_list_length(sp_builder *b, sp_call *call) {
  sp_item list = list_input(call, 0);
  if (list.compound) sp_set_output(call, 0, sp_length_of(b, list.compound));
}

void sp_lower_list_element_shape(sp_builder *b, sp_call *call) {
  sp_shape shape = sp_element_shape_of(list_input(call, 0));
  sp_set_output(call, 0, sp_partial_shape_value(b, &shape, sp_attr_type(call->node, "shape_type")));
}

void sp_lower_list_get(sp_builder *b, sp_call *call) {
  sp_value index = sp_one_element_input(call, 1, "index");
  call->outputs[0] = sp_get_element(b, shaped_list_input(call, 2), index);
}

void sp_lower_list_set(sp_builder *b, sp_call *call) {
  sp_item list = list_input(call, 0);
  sp_value index = sp_one_element_input(call, 1, "index");
  if (sp_attr_bool(call->node, "resize_if_index_out_of_bounds"))
    list = sp_extend_list(call, list, index);
  call->outputs[0] = sp_set_element(b, list, index, call->inputs[2]);
}

void sp_lower_list_push(sp_builder *b, sp_call *call) {
  call->outputs[0] = sp_push_element(b, list_input(call, 0), call->inputs[1]);
}

void sp_lower_list_push_batch(sp_builder *b, sp_call *call) {
  (void)call;
  sp_fail(b, SP_UNIMPLEMENTED,
          "a TPU core cannot hold a vector of lists; use this op outside the cluster");
}

void sp_lower_list_pop(sp_builder *b, sp_call *call) {
  call->outputs[0] = sp_pop_element(b, shaped_list_input(call, 1), &call->outputs[1]);
}

void sp_lower_list_gather(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_gather_elements(b, shaped_list_input(call, 2), sp_input(call, 1)));
}

void sp_lower_list_stack(sp_builder *b, sp_call *call) {
  int64_t count = sp_attr_int(call->node, "num_elements");
  sp_set_output(call, 0, sp_stack_list(b, shaped_list_input(call, 1), count));
}

sp_shape sp_concat_element_shape(const sp_call *call) {
  return sp_input_count(call) > 1 ? sp_partial_shape_input(call, 1)
                                  : *sp_attr_shape(call->node, "element_shape");
}

void sp_lower_list_concat(sp_builder *b, sp_call *call) {
  sp_item list = list_input(call, 0);
  sp_shape hint = sp_concat_element_shape(call);
  if (hint.rank > 0 && list.compound) {
    bool needs_size = sp_input_count(call) > 2 && sp_is_blank(list.compound->parts[0]);
    sp_ints leading = needs_size ? sp_ints_input(call, 2) : (sp_ints){0};
    if (leading.count) hint.dims[0] = leading.at[0];
    else if (!needs_size) hint.dims[0] = -1;
  }
  sp_value lengths;
  sp_set_output(call, 0, sp_concat_list(b, sp_shape_elements(b, list, &hint), &lengths));
  sp_set_output(call, 1, lengths);
}

void sp_lower_list_resize(sp_builder *b, sp_call *call) {
  call->outputs[0] = sp_resize_list(b, list_input(call, 0), sp_one_element_input(call, 1, "size"));
}

void sp_lower_concat_lists(sp_builder *b, sp_call *call) {
  sp_item first = list_input(call, 0), second = list_input(call, 1);
  sp_shape shapes[] = {sp_element_shape_of(first), sp_element_shape_of(second)};
  sp_value rows[] = {sp_stack_list(b, sp_shape_elements(b, first, &shapes[1]), -1),
                     sp_stack_list(b, sp_shape_elements(b, second, &shapes[0]), -1)};
  if (!first.compound || !second.compound) return;
  sp_require(b, !first.compound->length && !second.compound->length,
             "the lengths of both lists must be known when the cluster is compiled");
  call->outputs[0] = sp_list_of_rows(b, sp_concat(b, rows, 2, 0));
}
