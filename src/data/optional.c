#include "data/optional.h"

#include <stdlib.h>

#include "data/dataset.h"
#include "data/tables.h"

static void destroy_optional(sp_object *object) {
  sp_optional *optional = (sp_optional *)object;
  sp_tensor_release_all(optional->components, optional->width);
  free(optional);
}

const sp_object_class sp_optional_class = {"optional", destroy_optional};

sp_status *sp_optional_of(sp_tensor *const *components, int width, sp_tensor **out) {
  int depth = 1;
  for (int i = 0; i < width; i++) SP_TRY(sp_nest_around(components[i], &depth));
  sp_optional *optional = malloc(sizeof *optional + (size_t)width * sizeof(sp_tensor *));
  if (!optional) return sp_out_of_memory();
  sp_object_init(&optional->object, &sp_optional_class);
  optional->depth = depth;
  optional->width = width;
  sp_element_share(optional->components, components, width);
  return sp_tensor_of_object(SP_VARIANT, &optional->object, out);
}

static sp_status *make_optional(sp_host_call *call) {
  return sp_optional_of(call->inputs, call->node->inputs.count, &call->outputs[0]);
}

static sp_status *has_value(sp_host_call *call) {
  sp_object *object;
  SP_TRY(sp_tensor_object(call->inputs[0], &sp_optional_class, &object));
  bool present = ((sp_optional *)object)->width > 0;
  return sp_tensor_create_from(&SP_SCALAR(SP_BOOL), &present, &call->outputs[0]);
}

static sp_status *get_value(sp_host_call *call) {
  sp_object *object;
  SP_TRY(sp_tensor_object(call->inputs[0], &sp_optional_class, &object));
  const sp_optional *optional = (sp_optional *)object;
  if (!optional->width)
    return sp_error(SP_INVALID_ARGUMENT, "The given optional does not have a value");
  sp_structure declared;
  SP_TRY(sp_node_structure(call->node, &declared));
  SP_TRY(sp_check_element(&declared, optional->components, optional->width));
  sp_element_share(call->outputs, optional->components, optional->width);
  return NULL;
}

const sp_op sp_optional_ops[] = {
    {"OptionalFromValue", .run = make_optional},
    {"OptionalNone", .run = make_optional},
    {"OptionalHasValue", .run = has_value},
    {"OptionalGetValue", .run = get_value},
    {0},
};
