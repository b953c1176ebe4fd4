// Calls, loops and branches on the host, each a nested run of a function.
#include "lower/flow/control.h"

#include <stdlib.h>

#include "hostops/core/control.h"
#include "hostops/core/tables.h"
#include "lower/compound.h"

static sp_status *check_result_count(const sp_graph *function, int wanted) {
  if (function->results.count == wanted) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "function '%s' has %d results, but %d are needed",
                  function->name, function->results.count, wanted);
}

sp_status *sp_call_for_outputs(const sp_context *context, sp_host_call *call,
                               const sp_graph *function, sp_range arguments) {
  SP_TRY(check_result_count(function, call->node->output_count));
  return sp_run_graph_unfetched(context, function, call->inputs + arguments.first, arguments.count,
                                call->outputs);
}

static sp_status *call_with_inputs_from(sp_host_call *call, const sp_graph *function, int first) {
  return sp_call_for_outputs(call->context, call, function,
                             (sp_range){first, call->node->inputs.count - first});
}

static sp_status *run_call(sp_host_call *call) {
  return call_with_inputs_from(call, sp_attr_func(call->node, "f"), 0);
}

// As sp_truth_of.
static sp_status *read_truth(const sp_tensor *tensor, bool *out) {
  sp_dtype dtype = tensor->type.dtype;
  if (tensor->type.rank) *out = sp_type_elements(&tensor->type) > 0;
  else if (dtype == SP_STRING) *out = ((const sp_bytes *)tensor->data)->size > 0;
  else if (sp_dtype_in(dtype, SP_REALS | SP_BOOLS)) *out = sp_tensor_real(tensor, 0) != 0;
  else return sp_error(SP_INVALID_ARGUMENT, "a %s cannot be a condition", sp_dtype_name(dtype));
  return NULL;
}

static sp_status *run_if(sp_host_call *call) {
  bool holds = false;
  sp_tensor *condition;
  SP_TRY(sp_tensor_fetch(call->inputs[0], &condition));
  sp_status *status = read_truth(condition, &holds);
  sp_tensor_release(condition);
  if (status) return status;
  return call_with_inputs_from(call,
                               sp_attr_func(call->node, holds ? "then_branch" : "else_branch"), 1);
}

static sp_status *run_case(sp_host_call *call) {
  const sp_attr *branches = sp_attr_list(call->node, "branches");
  if (!branches->count) return sp_error(SP_INVALID_ARGUMENT, "it has no branches");
  int64_t index;
  SP_TRY(sp_int_argument(call, 0, &index));
  if (index < 0 || index >= branches->count) index = branches->count - 1;
  return call_with_inputs_from(call, branches->funcs[index], 1);
}

// The node's outputs hold the loop's values as it goes.
static sp_status *iterate(sp_host_call *call, const sp_graph *condition, const sp_graph *body,
                          sp_tensor **next) {
  int count = call->node->output_count;
  sp_host_trip trip = {call->context->trip, call->node};
  sp_context context = *call->context;
  for (context.trip = &trip;; trip.index++) {
    bool holds = false;
    SP_TRY(sp_run_graph(&context, condition, call->outputs, count, next));
    sp_status *status = read_truth(next[0], &holds);
    sp_tensor_release(next[0]);
    if (status || !holds) return status;
    SP_TRY(sp_run_graph_unfetched(&context, body, call->outputs, count, next));
    sp_tensor_release_all(call->outputs, count);
    for (int i = 0; i < count; i++) call->outputs[i] = next[i];
  }
}

static sp_status *run_while(sp_host_call *call) {
  const sp_graph *condition = sp_attr_func(call->node, "cond"),
                 *body = sp_attr_func(call->node, "body");
  int count = call->node->output_count;
  SP_TRY(check_result_count(condition, 1));
  SP_TRY(check_result_count(body, count));
  sp_tensor **next = calloc((size_t)count + 1, sizeof(sp_tensor *));
  if (!next) return sp_out_of_memory();
  for (int i = 0; i < count; i++) call->outputs[i] = sp_tensor_retain(call->inputs[i]);
  sp_status *status = iterate(call, condition, body, next);
  free(next);
  return status;
}

static void lower_to_bool(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_truth_of(b, sp_input(call, 0)));
}

static sp_status *run_dead(sp_host_call *call) {
  return sp_tensor_create(&(sp_type){.dtype = call->node->output_types[0], .rank = 1},
                          call->outputs);
}

static void lower_dead(sp_builder *b, sp_call *call) {
  sp_dtype dtype = call->node->output_types[0];
  if (dtype == SP_VARIANT) {
    call->outputs[0] = sp_nothing();
  } else if (dtype == SP_RESOURCE) {
    sp_variable_slot *slot = call->outputs[0].variable = SP_SCRATCH(b, sp_variable_slot, 1);
    if (slot) *slot = (sp_variable_slot){call->node->name, .lists = sp_nothing().compound};
  } else {
    sp_set_output(call, 0, sp_full(b, &SP_SCALAR(dtype), 0));
  }
}

static sp_status *run_dead_result(sp_host_call *call) {
  (void)call;
  return sp_error(SP_INVALID_ARGUMENT, "it has no value, because its branch was not taken; use "
                                       "the conditional's Merge instead");
}

static void lower_dead_result(sp_builder *b, sp_call *call) {
  (void)call;
  sp_fail(b, SP_INVALID_ARGUMENT,
          "it has a value in only one branch; use the conditional's Merge instead");
}

enum {
  CONTROL_FLAGS = SP_OP_SLOW | SP_OP_FORWARDS,
  CALL_FLAGS = CONTROL_FLAGS | SP_OP_SEES_SHARDS | SP_OP_TRANSPARENT,
};

const sp_op sp_control_ops[] = {
    {"PartitionedCall", sp_lower_call, .flags = CALL_FLAGS, .run = run_call},
    {"StatefulPartitionedCall", sp_lower_call, .flags = CALL_FLAGS, .run = run_call},
    {"If", sp_lower_if, .flags = CONTROL_FLAGS, .run = run_if},
    {"StatelessIf", sp_lower_if, .flags = CONTROL_FLAGS, .run = run_if},
    {"Case", sp_lower_case, .flags = CONTROL_FLAGS, .run = run_case},
    {"StatelessCase", sp_lower_case, .flags = CONTROL_FLAGS, .run = run_case},
    {"While", sp_lower_while, .flags = CONTROL_FLAGS, .run = run_while},
    {"StatelessWhile", sp_lower_while, .flags = CONTROL_FLAGS, .run = run_while},
    {"XlaIf", sp_lower_if, .flags = CONTROL_FLAGS, .run = run_if},
    {"XlaWhile", sp_lower_while, .flags = CONTROL_FLAGS, .run = run_while},
    {"ToBool", lower_to_bool},
    {SP_DEAD_OP, lower_dead, .run = run_dead},
    {SP_DEAD_RESULT_OP, lower_dead_result, .run = run_dead_result},
    // TensorFlow 1's control flow becomes While and If as it is imported.
    {"Enter"},
    {"RefEnter"},
    {"Exit"},
    {"RefExit"},
    {"NextIteration"},
    {"RefNextIteration"},
    {"Switch"},
    {"RefSwitch"},
    {"Merge"},
    {"RefMerge"},
    {"LoopCond"},
    {"ControlTrigger"},
    {0},
};
