// Making, reading and assigning variables. A TensorFlow 1 reference is a handle here too.
#include "hostops/core/tables.h"
#include "lower/lower.h"
#include "runtime/absent.h"
#include "runtime/variable.h"

static sp_status *run_handle(sp_host_call *call) {
  return sp_named_resource(call, &sp_variable_class, sp_make_variable);
}

static sp_status *run_read(sp_host_call *call) {
  sp_variable *variable;
  SP_TRY(sp_variable_of(call->inputs[0], &variable));
  call->outputs[0] = sp_variable_read(variable);
  if (!call->outputs[0]) return sp_uninitialised_error(variable->name);
  return sp_admit_value(call->context, call->outputs);
}

static sp_status *run_destroy(sp_host_call *call) {
  const sp_tensor *handle = call->inputs[0];
  if (sp_variable_in(handle)) sp_variable_write(sp_variable_in(handle), NULL);
  else if (sp_type_elements(&handle->type))
    sp_forget_resource(call->context->runtime, *(sp_object **)handle->data);
  return NULL;
}

static void lower_read(sp_builder *b, sp_call *call) {
  (void)b;
  sp_set_output(call, 0, sp_read_variable(call, 0));
}

static void lower_is_initialised(sp_builder *b, sp_call *call) {
  const sp_variable_slot *variable = sp_variable_input(call, 0);
  sp_set_output(call, 0, sp_scalar(b, SP_BOOL, variable && variable->value));
}

static void require_same_shape(sp_builder *b, const sp_variable_slot *variable, sp_value value) {
  if (variable && variable->value && !sp_same_dims(&variable->value->type, &value->type))
    sp_fail(b, SP_INVALID_ARGUMENT, "variable '%s' is %s, but the value is %s", variable->name,
            sp_type_text(&variable->value->type).text, sp_type_text(&value->type).text);
}

static void write_and_forward(sp_call *call, sp_value value) {
  sp_write_variable(call, 0, value);
  sp_forward_reference(call);
}

static void lower_assign(sp_builder *b, sp_call *call) {
  sp_value value = sp_input(call, 1);
  if (sp_attr_bool(call->node, "validate_shape"))
    require_same_shape(b, sp_variable_input(call, 0), value);
  write_and_forward(call, value);
}

static void lower_update(sp_builder *b, sp_call *call) {
  sp_value change = sp_input(call, 1);
  require_same_shape(b, sp_variable_input(call, 0), change);
  write_and_forward(call,
                    sp_binary(b, (sp_function)sp_variant(call), sp_read_variable(call, 0), change));
}

const sp_op sp_variable_ops[] = {
    {"VarHandleOp", .run = run_handle},
    {"_XlaAotOnlyVarHandleOp", .run = run_handle},
    {"ReadVariableOp", lower_read, .flags = SP_OP_READS_ONLY, .run = run_read},
    {"AssignVariableOp", lower_assign, .flags = SP_OP_FORWARDS},
    {"VarIsInitializedOp", lower_is_initialised, .flags = SP_OP_FORWARDS},
    {"DestroyResourceOp", .run = run_destroy},
    {"Variable", .run = run_handle},
    {"VariableV2", .run = run_handle},
    {"Assign", lower_assign, .flags = SP_OP_FORWARDS},
    {"AssignAdd", lower_update, SP_FN_ADD},
    {"AssignSub", lower_update, SP_FN_SUB},
    {"IsVariableInitialized", lower_is_initialised, .flags = SP_OP_FORWARDS},
    {0},
};
