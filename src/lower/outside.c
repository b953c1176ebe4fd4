#include "lower/outside.h"

#include <string.h>

#include "lower/lower.h"
#include "lower/sharding.h"

enum { MOST_REHEARSED_IN_A_CHAIN = 1024 };

static bool hold(sp_builder *b, sp_tensor *tensor) {
  if (!sp_arena_hold_tensor(&b->program->arena, tensor)) sp_fail_with(b, sp_out_of_memory());
  return !sp_failed(b);
}

sp_host_value *sp_host_argument(sp_builder *b, int argument, sp_tensor *value) {
  sp_host_value *host = SP_SCRATCH(b, sp_host_value, 1);
  if (!host || !hold(b, sp_tensor_retain(value))) return NULL;
  *host = (sp_host_value){value->type.dtype, argument, .sample = value};
  return host;
}

static bool is_only_on_host(const sp_item *item) {
  if (item->host) return !sp_dtype_in(item->host->dtype, SP_PLAIN);
  return item->value && item->value->type.dtype == SP_STRING;
}

static bool has_functions(const sp_node *node) {
  for (int i = 0; i < node->attrs.count; i++)
    if (node->attrs.items[i].kind == SP_ATTR_FUNC) return true;
  return false;
}

static bool reads_what_the_core_holds(const sp_call *call) {
  return sp_node_is(call->node, "ReadVariableOp") && call->inputs[0].variable &&
         (call->inputs[0].variable->written || call->scope->lends_variables);
}

bool sp_belongs_on_host(const sp_call *call) {
  const sp_node *node = call->node;
  if (reads_what_the_core_holds(call)) return false;
  if (sp_runs_outside(node, call->marked_outside, call->scope->soft_placement)) return true;
  // Only there can it supply the shape that its input needs to reach the core.
  if (sp_node_is(node, "EnsureShape") && call->inputs[0].host) return true;
  // A loop or branch can hand a string on, and an Assert on a core ignores its inputs.
  if (!call->scope->soft_placement ||
      (node->op->flags & (SP_OP_TRANSPARENT | SP_OP_CLUSTER_ONLY)) || has_functions(node) ||
      sp_node_is(node, "Assert"))
    return false;
  for (int i = 0; i < node->inputs.count; i++)
    if (is_only_on_host(&call->inputs[i])) return true;
  return false;
}

// ---- Calls ----

static sp_host_site *add_site(const sp_call *call, int input_count) {
  sp_builder *b = call->builder;
  if (call->per_core) sp_refuse_in_shared_region(call, "a host call");
  sp_host_site *site = SP_SCRATCH(b, sp_host_site, 1);
  sp_host_input *inputs = SP_SCRATCH(b, sp_host_input, input_count);
  if (sp_failed(b)) return NULL;
  site->inputs = inputs;
  if (SP_PUSH(&b->program->arena, &call->scope->host.sites, site)) return site;
  sp_fail_with(b, sp_out_of_memory());
  return NULL;
}

static sp_host_input route_input(const sp_call *call, int index) {
  sp_builder *b = call->builder;
  const sp_item *item = &call->inputs[index];
  if (item->variable && item->variable->value && call->scope->lends_variables) {
    const char *name = sp_arena_format(&b->program->arena, "%s", item->variable->name);
    if (!name) sp_fail_with(b, sp_out_of_memory());
    return (sp_host_input){.sent = item->variable->value, .lent_variable = name};
  }
  if (item->variable) {
    item->variable->used_by_host = true;
    call->scope->needs_to_lend |= !item->variable->handle;
    sp_require(b, item->variable->handle, "the host cannot use the partitioned variable '%s'",
               item->variable->name);
    return (sp_host_input){.host = item->variable->handle};
  }
  if (item->host && !item->value) return (sp_host_input){.host = item->host};
  sp_value value = sp_input(call, index);
  if (!sp_is_constant(value)) return (sp_host_input){.sent = value};
  return (sp_host_input){.constant = sp_require_constant(b, value, "a constant")};
}

void sp_lower_as_host_call(sp_call *call) {
  sp_builder *b = call->builder;
  const sp_node *node = call->node;
  sp_host_work *work = &call->scope->host;
  int input_count = node->inputs.count, operand_count = 0;
  sp_value *operands = SP_SCRATCH(b, sp_value, input_count);
  sp_host_value *outputs = SP_SCRATCH(b, sp_host_value, node->output_count);
  sp_host_site *site = add_site(call, input_count);
  if (!site) return;
  site->node = node;
  site->graph = call->graph;
  site->outputs = outputs;
  for (int i = 0; i < input_count; i++) {
    site->inputs[i] = route_input(call, i);
    if (site->inputs[i].sent) operands[operand_count++] = site->inputs[i].sent;
  }
  for (int i = 0; i < input_count; i++)
    if (site->inputs[i].host && site->inputs[i].host->token)
      operands[operand_count++] = site->inputs[i].host->token;

  sp_value token = sp_call_host(b, work->sites.count - 1, node->stateful, operands, operand_count,
                                &SP_TYPE(SP_BOOL, 0));
  for (int i = 0; i < node->output_count; i++) {
    outputs[i] = (sp_host_value){node->output_types[i], work->register_count++, site, token};
    call->outputs[i] = (sp_item){.host = &outputs[i]};
  }
}

void sp_require_at_run_time(const sp_call *call, sp_value holds, const char *complaint) {
  sp_builder *b = call->builder;
  sp_host_site *site = add_site(call, 0);
  if (!site || !holds) return;
  site->node = call->node;
  site->complaint = complaint;
  sp_value all = sp_reduce(b, SP_FN_AND, holds, (1U << holds->type.rank) - 1);
  sp_call_host(b, call->scope->host.sites.count - 1, true, &all, 1, &SP_TYPE(SP_BOOL, 0));
}

// ---- Shapes ----

// Zeros or ones; strings are empty.
static sp_tensor *filled(sp_builder *b, const sp_type *type, int value) {
  sp_tensor *tensor = NULL;
  sp_fail_with(b, sp_tensor_create(type, &tensor));
  if (!tensor || !hold(b, tensor)) return NULL;
  size_t size = sp_dtype_size(type->dtype);
  for (int64_t i = 0; sp_dtype_in(type->dtype, SP_PLAIN) && i < sp_type_elements(type); i++)
    sp_store_int(type->dtype, value, (char *)tensor->data + (size_t)i * size);
  return tensor;
}

static bool find_declared_type(const sp_host_value *value, sp_type *out) {
  const sp_node *node = value->site->node;
  const sp_attr *shapes = sp_find_attr(node, "output_shapes");
  if (!shapes && ((node->op->flags & SP_OP_CALLS_HOST) || sp_node_is(node, "EnsureShape")))
    shapes =
        sp_find_attr(node, "shapes") ? sp_find_attr(node, "shapes") : sp_find_attr(node, "shape");
  if (!shapes || shapes->count != node->output_count || sp_dtype_in(value->dtype, SP_OBJECTS))
    return false;
  const sp_shape *shape = &shapes->shapes[value - value->site->outputs];
  *out = (sp_type){value->dtype, shape->rank};
  memcpy(out->dims, shape->dims, sizeof out->dims);
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] < 0) return false;
  return shape->rank >= 0;
}

static bool can_rehearse(const sp_node *node) {
  bool is_arithmetic = node->op->lower && !node->op->run;
  return !node->stateful || is_arithmetic || (node->op->flags & SP_OP_READS_ONLY);
}

static sp_tensor *sample_of(const sp_call *call, sp_host_value *value, int depth);

static sp_status *rehearse(const sp_call *call, sp_host_site *site, int fill, int depth) {
  sp_builder *b = call->builder;
  const sp_node *node = site->node;
  sp_tensor **inputs = SP_SCRATCH(b, sp_tensor *, node->inputs.count + node->output_count);
  for (int i = 0; i < node->inputs.count && !sp_failed(b); i++) {
    const sp_host_input *input = &site->inputs[i];
    if (input->sent) inputs[i] = filled(b, &input->sent->type, fill);
    else inputs[i] = input->host ? sample_of(call, input->host, depth + 1) : input->constant;
  }
  if (sp_failed(b)) return NULL;
  const sp_rehearser *rehearser = call->scope->host.rehearser;
  sp_tensor **outputs = inputs + node->inputs.count;
  sp_status *status = rehearser->run(rehearser->context, site, inputs, outputs);
  for (int i = 0; i < node->output_count; i++)
    if (hold(b, outputs[i]) && !status) site->outputs[i].sample = outputs[i];
  return status;
}

static sp_tensor *sample_of(const sp_call *call, sp_host_value *value, int depth) {
  sp_builder *b = call->builder;
  sp_type declared;
  if (value->sample) return value->sample;
  if (find_declared_type(value, &declared)) return value->sample = filled(b, &declared, 0);
  const sp_node *node = value->site->node;
  if (!can_rehearse(node) || depth > MOST_REHEARSED_IN_A_CHAIN) {
    sp_fail(b, SP_INVALID_ARGUMENT,
            "the shape that node '%s' (%s) gives on the host is not known when the cluster is "
            "compiled; pass its result through tf.ensure_shape",
            node->name, node->op_name);
    return NULL;
  }
  // Zeros suit an index, and ones a divisor.
  sp_status *status = rehearse(call, value->site, 0, depth);
  if (status) {
    sp_status_free(status);
    status = rehearse(call, value->site, 1, depth);
  }
  sp_fail_with(
      b, sp_annotate(status,
                     "finding the shapes of a host computation by running it on dummy values"));
  return value->sample;
}

void sp_bring_to_core(const sp_call *call, sp_item *items, int count) {
  sp_builder *b = call->builder;
  for (int i = 0; i < count && !sp_failed(b); i++) {
    sp_host_value *host = items[i].host;
    if (!host || !sp_dtype_in(host->dtype, SP_PLAIN)) continue;
    const sp_tensor *sample = sample_of(call, host, 0);
    sp_host_site *site = add_site(call, 1);
    if (!sample || !site) return;
    site->inputs[0].host = host;
    items[i] = (sp_item){
        sp_call_host(b, call->scope->host.sites.count - 1, false, &host->token, 1, &sample->type)};
  }
}
