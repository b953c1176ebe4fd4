// TensorArrays and Stacks in a cluster. A slot holds the list and those of its gradients together,
// so that a loop which is given the handle also carries any gradient that its body asks for.
#include <string.h>

#include "lower/array/dims.h"
#include "lower/lists/list.h"
#include "lower/lists/lowerings.h"
#include "lower/lists/shapes.h"

enum { MOST_LISTS = 64 };

// Part 0 is the array itself. Each other part is a gradient of an earlier one.
typedef struct sp_list_resource {
  bool dynamic_size;
  int count;
  struct {
    int of;
    const char *source;
  } parts[MOST_LISTS];
} sp_list_resource;

static void set_new_resource(sp_call *call, sp_item list, bool dynamic_size) {
  sp_builder *b = call->builder;
  sp_variable_slot *slot = SP_SCRATCH(b, sp_variable_slot, 1);
  sp_list_resource *resource = SP_SCRATCH(b, sp_list_resource, 1);
  if (sp_failed(b)) return;
  *resource = (sp_list_resource){dynamic_size, 1};
  *slot = (sp_variable_slot){
      call->node->name, .resource = resource,
      .lists = sp_make_compound(b, &(sp_compound){SP_OPTIONAL, 1, &list}).compound};
  call->outputs[0] = (sp_item){.variable = slot};
}

static sp_item stored_list(const sp_item *handle) {
  const sp_compound *lists = handle->variable->lists;
  return handle->part < lists->part_count ? lists->parts[handle->part] : (sp_item){0};
}

static void store_list(sp_builder *b, const sp_item *handle, sp_item list) {
  if (sp_failed(b)) return;
  sp_variable_slot *slot = handle->variable;
  sp_item parts[MOST_LISTS] = {0};
  memcpy(parts, slot->lists->parts, (size_t)slot->lists->part_count * sizeof *parts);
  parts[handle->part] = list;
  sp_item lists = sp_make_compound(b, &(sp_compound){SP_OPTIONAL, slot->resource->count, parts});
  if (!lists.compound) return;
  slot->lists = lists.compound;
  slot->written = true;
}

// `attribute` is the one that gives the type of the elements, if the op has it.
static sp_item list_input(const sp_call *call, const char *attribute) {
  const sp_item *handle = &call->inputs[0];
  sp_item list = handle->variable && handle->variable->lists ? stored_list(handle) : (sp_item){0};
  if (list.compound) sp_require_element_dtype(call, attribute, list.compound->dtype);
  else
    sp_fail(call->builder, SP_INVALID_ARGUMENT,
            "input 0 must be a TensorArray or Stack that was made in this cluster");
  return sp_failed(call->builder) ? (sp_item){0} : list;
}

static bool is_gradient(const sp_call *call) { return call->inputs[0].part > 0; }

// A flow only orders the nodes, which their lowerings have done by now.
static void set_flow(sp_call *call, int index) {
  sp_set_output(call, index, sp_scalar(call->builder, SP_F32, 0));
}

void sp_lower_close(sp_builder *b, sp_call *call) { (void)b, (void)call; }

// ---- TensorArrays ----

void sp_lower_new_array(sp_builder *b, sp_call *call) {
  const sp_node *node = call->node;
  int64_t size = sp_int_input(call, 0);
  sp_item list =
      sp_new_list(b, sp_attr_type(node, "dtype"), sp_attr_shape(node, "element_shape"), size, size);
  set_new_resource(call, list, sp_attr_bool(node, "dynamic_size"));
  set_flow(call, 1);
}

static int find_gradient(sp_builder *b, sp_list_resource *resource, int of, const char *source) {
  for (int i = 1; i < resource->count; i++)
    if (resource->parts[i].of == of && !strcmp(resource->parts[i].source, source)) return i;
  if (!sp_require(b, resource->count < MOST_LISTS, "a TensorArray can have at most %d gradients",
                  MOST_LISTS - 1))
    return 0;
  resource->parts[resource->count].of = of;
  resource->parts[resource->count].source = source;
  return resource->count++;
}

void sp_lower_array_gradient(sp_builder *b, sp_call *call) {
  sp_item forward = list_input(call, "dtype"), handle = call->inputs[0];
  if (!forward.compound) return;
  handle.part = find_gradient(b, handle.variable->resource, handle.part,
                              sp_attr_string(call->node, "source"));
  if (sp_is_blank(stored_list(&handle))) {
    sp_shape shape = sp_element_shape_of(forward);
    if (sp_input_count(call) > 2) {
      sp_shape prefix = sp_partial_shape_input(call, 2);
      shape = sp_concat_shapes(b, &prefix, &shape);
    }
    const sp_compound *array = forward.compound;
    int64_t size = array->length ? array->capacity : array->known_length;
    store_list(b, &handle, sp_new_list(b, array->dtype, &shape, size, size));
  }
  call->outputs[0] = handle;
  set_flow(call, 1);
}

void sp_lower_array_size(sp_builder *b, sp_call *call) {
  sp_item list = list_input(call, "dtype");
  if (list.compound) sp_set_output(call, 0, sp_length_of(b, list.compound));
}

void sp_lower_array_read(sp_builder *b, sp_call *call) {
  sp_value index = sp_one_element_input(call, 1, "index");
  call->outputs[0] = sp_get_element(b, list_input(call, "dtype"), index);
}

static sp_item writable_input(const sp_call *call, sp_value indices) {
  sp_item list = list_input(call, "T");
  bool grows = list.compound && call->inputs[0].variable->resource->dynamic_size;
  return grows && !is_gradient(call) ? sp_extend_list(call, list, indices) : list;
}

// A gradient adds up what is written to it.
void sp_lower_array_write(sp_builder *b, sp_call *call) {
  sp_value index = sp_one_element_input(call, 1, "index");
  sp_item list = writable_input(call, index);
  sp_item target = is_gradient(call) ? sp_zeros_like_compound(b, list) : list;
  sp_item written = sp_set_element(b, target, index, call->inputs[2]);
  store_list(b, &call->inputs[0], is_gradient(call) ? sp_add_compounds(b, list, written) : written);
  set_flow(call, 0);
}

static void write_rows(sp_builder *b, sp_call *call, sp_value indices, sp_value rows) {
  sp_function combine = is_gradient(call) ? SP_FN_ADD : SP_FN_REPLACE;
  store_list(b, &call->inputs[0],
             sp_scatter_elements(b, writable_input(call, indices), combine, indices, rows));
  set_flow(call, 0);
}

void sp_lower_array_scatter(sp_builder *b, sp_call *call) {
  write_rows(b, call, sp_input(call, 1), sp_input(call, 2));
}

void sp_lower_array_split(sp_builder *b, sp_call *call) {
  sp_ints lengths = sp_ints_input(call, 2);
  sp_value rows = sp_rows_of(b, sp_list_of_pieces(b, sp_input(call, 1), lengths));
  write_rows(b, call, sp_count_up(b, SP_I32, lengths.count), rows);
}

void sp_lower_array_gather(sp_builder *b, sp_call *call) {
  sp_item list =
      sp_shape_elements(b, list_input(call, "dtype"), sp_attr_shape(call->node, "element_shape"));
  sp_set_output(call, 0, sp_gather_elements(b, list, sp_input(call, 1)));
}

void sp_lower_array_concat(sp_builder *b, sp_call *call) {
  sp_value lengths;
  sp_set_output(call, 0, sp_concat_list(b, list_input(call, "dtype"), &lengths));
  sp_set_output(call, 1, lengths);
}

// ---- Stacks ----

void sp_lower_new_stack(sp_builder *b, sp_call *call) {
  int64_t bound = sp_input(call, 0)->stage == SP_STAGE_RUNNING ? -1 : sp_int_input(call, 0);
  sp_dtype dtype = sp_attr_type(call->node, "elem_type");
  set_new_resource(call, sp_new_list(b, dtype, &(sp_shape){-1}, 0, bound), false);
}

void sp_lower_stack_push(sp_builder *b, sp_call *call) {
  store_list(b, &call->inputs[0], sp_push_element(b, list_input(call, "T"), call->inputs[1]));
  call->outputs[0] = call->inputs[1];
}

void sp_lower_stack_pop(sp_builder *b, sp_call *call) {
  store_list(b, &call->inputs[0],
             sp_pop_element(b, list_input(call, "elem_type"), &call->outputs[0]));
}
