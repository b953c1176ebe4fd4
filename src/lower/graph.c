// Lowering a graph node by node, with its functions inlined.
#include "lower/lower.h"
#include "lower/sharding.h"
#include "lower/taps.h"

static bool has_shards(const sp_item *items, int count) {
  for (int i = 0; i < count; i++)
    if (items[i].shards) return true;
  return false;
}

static void lower_in_place(sp_call *call) {
  if (sp_belongs_on_host(call)) sp_lower_as_host_call(call);
  else sp_run_lowering(call);
}

// In a manual region each logical core computes on its own tile, so the node is lowered for each,
// unless the partitioner will see to that.
static void lower_per_core(const sp_call *call) {
  sp_builder *b = call->builder;
  int cores = sp_shard_count(call->scope), output_count = call->node->output_count;
  sp_item *inputs = SP_SCRATCH(b, sp_item, sp_input_count(call));
  sp_call single = *call;
  single.inputs = inputs;
  single.outputs = SP_SCRATCH(b, sp_item, output_count);
  single.per_core = true;
  for (int i = 0; i < output_count; i++) call->outputs[i].shards = SP_SCRATCH(b, sp_value, cores);

  call->scope->lowered_nodes += cores;
  for (int core = 0; core < cores && !sp_failed(b); core++) {
    for (int i = 0; i < sp_input_count(call); i++) {
      const sp_item *input = &call->inputs[i];
      inputs[i] = input->shards ? (sp_item){.value = input->shards[core]} : *input;
    }
    lower_in_place(&single);
    sp_bring_to_core(&single, single.outputs, output_count);
    for (int i = 0; i < output_count && !sp_failed(b); i++) {
      const sp_item *output = &single.outputs[i];
      if (!output->value && (output->host || output->compound))
        sp_fail(b, SP_UNIMPLEMENTED, "a manual region can only hold numbers");
      else if (output->variable) call->outputs[i] = *output;
      else call->outputs[i].shards[core] = output->shards ? output->shards[core] : output->value;
    }
  }
}

void sp_lower_node(sp_call *call) {
  const sp_node *node = call->node;
  if (!(node->op->flags & SP_OP_TRANSPARENT) && !sp_belongs_on_host(call))
    sp_bring_to_core(call, (sp_item *)call->inputs, node->inputs.count);
  const int *operands = sp_tap_inputs(call);
  if (has_shards(call->inputs, node->inputs.count) && !(node->op->flags & SP_OP_SEES_SHARDS))
    lower_per_core(call);
  else lower_in_place(call);
  sp_tap_outputs(call, operands);
  sp_apply_annotation(call);
}

static void lower_node(const sp_call *caller, const sp_node *node, sp_item **outputs_by_node) {
  sp_builder *b = caller->builder;
  sp_item *inputs = SP_SCRATCH(b, sp_item, node->inputs.count);
  sp_call call = *caller;
  call.node = node;
  call.inputs = inputs;
  call.outputs = outputs_by_node[node->id] = SP_SCRATCH(b, sp_item, node->output_count);
  if (++call.scope->lowered_nodes > SP_MAX_LOWERED_NODES ||
      caller->graph->inlined_size > SP_MAX_LOWERED_NODES)
    sp_fail(b, SP_RESOURCE_EXHAUSTED, "the cluster has more than %d nodes once calls are inlined",
            SP_MAX_LOWERED_NODES);
  if (sp_failed(b)) return;
  for (int i = 0; i < node->inputs.count; i++) {
    sp_port port = node->inputs.items[i];
    inputs[i] = outputs_by_node[port.node->id][port.index];
  }

  const char *outer_origin = b->origin, *outer_op = b->origin_op;
  b->origin = node->name;
  b->origin_op = node->op_name;
  sp_observer *observer = call.scope->observer;
  if (observer) observer->lower_node(observer, &call);
  else sp_lower_node(&call);
  b->origin = outer_origin;
  b->origin_op = outer_op;
  b->status = sp_at_node(b->status, node);
}

sp_site *sp_site_of(const sp_call *call, const sp_graph *function) {
  sp_builder *b = call->builder;
  struct sp_site_key key = {call->scope->site, call->node, function};
  sp_site *site = sp_map_get(&call->scope->sites, &key, sizeof key);
  if (!site && (site = SP_SCRATCH(b, sp_site, 1))) {
    site->key = key;
    if (!sp_map_put(&call->scope->sites, &b->program->arena, &site->key, sizeof key, site))
      sp_fail_with(b, sp_out_of_memory());
  }
  return sp_failed(b) ? NULL : site;
}

void sp_lower_function(const sp_call *caller, const sp_graph *function, const sp_item *arguments,
                       int argument_count, sp_item *results, int result_count) {
  sp_builder *b = caller->builder;
  sp_require(
      b, function->parameters.count == argument_count && function->results.count == result_count,
      "function '%s' has %d arguments and %d results, but is used with %d and %d", function->name,
      function->parameters.count, function->results.count, argument_count, result_count);
  sp_item **outputs_by_node = SP_SCRATCH(b, sp_item *, function->nodes.count);
  for (int i = 0; i < argument_count && !sp_failed(b); i++) {
    const sp_node *parameter = function->parameters.items[i];
    sp_require(b, sp_item_dtype(&arguments[i]) == parameter->output_types[0],
               "argument '%s' of function '%s' must be %s, but is %s", parameter->name,
               function->name, sp_dtype_name(parameter->output_types[0]),
               sp_dtype_name(sp_item_dtype(&arguments[i])));
    outputs_by_node[parameter->id] = (sp_item *)&arguments[i];
  }
  sp_call inside = *caller;
  inside.graph = function;
  inside.marked_outside =
      caller->node && sp_is_marked_outside(caller->node, caller->marked_outside);
  const sp_site *outer = caller->scope->site;
  caller->scope->site = sp_site_of(caller, function);
  for (int i = 0; i < function->nodes.count && !sp_failed(b); i++)
    if (!outputs_by_node[i]) lower_node(&inside, function->nodes.items[i], outputs_by_node);
  caller->scope->site = outer;
  for (int i = 0; i < result_count && !sp_failed(b); i++) {
    sp_port port = function->results.items[i];
    results[i] = outputs_by_node[port.node->id][port.index];
  }
  sp_observer *observer = caller->scope->observer;
  if (observer && !sp_failed(b))
    observer->leave_function(observer, caller, function, arguments, results);
  else if (!observer && (!caller->node || !(caller->node->op->flags & SP_OP_TRANSPARENT)))
    sp_bring_to_core(caller, results, result_count);
}
