#include "runtime/optional.h"
#include "data/dataset.h"
#include "data/tables.h"
#include "lower/lists/lowerings.h"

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
    {"OptionalFromValue", sp_lower_make_optional, .run = make_optional},
    {"OptionalNone", sp_lower_make_optional, .run = make_optional},
    {"OptionalHasValue", sp_lower_optional_has_value, .run = has_value},
    {"OptionalGetValue", sp_lower_optional_get_value, .run = get_value},
    {0},
};
