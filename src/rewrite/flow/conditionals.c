// Turning Switch and Merge into If nodes, in a graph without loop frames.
//
// Each node goes into the branch that its guard names. A Switch becomes a NoOp outside that branch,
// whose users read its input directly, and a Merge becomes an identity of an If's output.
#include "rewrite/flow/branches.h"

// An output of one of the graph's own nodes.
typedef struct {
  const sp_guard *guard;
  sp_located at;
  sp_conditional *merged_by; // To be closed by the first use, so that it can take more Merges.
  sp_located gate;           // The Switch that it came through, if any.
  sp_port origin;            // The same tensor, before any Identity or Switch.
} value;

typedef struct {
  value self;     // With output 0.
  value *outputs; // For a Switch.
  bool index_is_used;
} fate;

typedef struct {
  sp_outliner *o;
  sp_region root;
  fate *fates; // By node id.
  sp_guard_table guards;
  sp_map predicates;                        // By port and cluster.
  SP_VECTOR(sp_conditional *) conditionals; // Outer before inner.
} builder;

static value control_from(const builder *b, const sp_node *node) { return b->fates[node->id].self; }

static value value_of(const builder *b, sp_port port) {
  const fate *source = &b->fates[port.node->id];
  if (source->outputs) return source->outputs[port.index];
  value v = source->self;
  v.at.port.index = port.index;
  if (!v.origin.node) v.origin = port;
  return v;
}

static void close_merge(const value *v) {
  if (v->merged_by) v->merged_by->closed = true;
}

static sp_status *check_guard(const sp_guard *guard, const sp_node *node) {
  if (!guard) return sp_out_of_memory();
  return guard->depth > SP_MAX_FLOW_NESTING ? sp_too_deep_error(node) : NULL;
}

// ---- Regions and edges ----

static sp_status *conditional_in(builder *b, sp_region *outer, const sp_predicate *predicate,
                                 sp_conditional **out) {
  *out = sp_find_conditional(outer, predicate);
  if (*out) return NULL;
  SP_TRY(sp_open_conditional(b->o, outer, predicate, value_of(b, predicate->port).at, out));
  return sp_allocated(SP_PUSH(&b->o->scratch, &b->conditionals, *out));
}

static sp_status *region_for(builder *b, const sp_guard *guard, sp_region **out) {
  *out = &b->root;
  if (guard == &sp_always) return NULL;
  sp_conditional *conditional;
  SP_TRY(region_for(b, guard->outer, out));
  SP_TRY(conditional_in(b, *out, guard->predicate, &conditional));
  *out = &conditional->branches[guard->value];
  return NULL;
}

static void release_tensor(void *tensor) { sp_tensor_release(tensor); }

// An int32 or a bool for `user`.
static sp_status *add_constant(builder *b, const sp_node *user, const sp_guard *guard,
                               sp_dtype dtype, int number, value *out) {
  sp_outliner *o = b->o;
  sp_tensor *tensor;
  SP_TRY(sp_tensor_create(&SP_SCALAR(dtype), &tensor));
  if (dtype == SP_BOOL) *(bool *)tensor->data = number;
  else *(int32_t *)tensor->data = number;
  if (!sp_arena_defer(o->arena, release_tensor, tensor)) return sp_out_of_memory();
  sp_node *node = sp_add_like(o, &(sp_graph){0}, user, "Const");
  if (!node || !(node->output_types = sp_arena_copy(o->arena, &dtype, 1, sizeof dtype)))
    return sp_out_of_memory();
  node->output_count = 1;
  *out = (value){guard, {.port = {node, 0}}};
  SP_TRY(sp_add_attr_value(o, node, "value", SP_ATTR_TENSOR, tensor));
  SP_TRY(region_for(b, guard, &out->at.region));
  return sp_add_to_region(o, out->at.region, node);
}

static sp_status *use_value(builder *b, const value *v, sp_region *region, sp_node *user,
                            sp_port *out) {
  if (v->gate.region) SP_TRY(sp_route_control(b->o, v->gate, region, user));
  return sp_route_value(b->o, v->at, region, out);
}

// Only a Merge or a ControlTrigger can wait for a node that never runs.
static sp_status *wire_controls(builder *b, const sp_nodes *controls, sp_region *region,
                                sp_node *user) {
  for (int i = 0; i < controls->count; i++) {
    value source = control_from(b, controls->items[i]);
    if (source.guard != &sp_never) SP_TRY(sp_route_control(b->o, source.at, region, user));
  }
  return NULL;
}

static void close_merges_before(const builder *b, const sp_node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    value input = value_of(b, node->inputs.items[i]);
    close_merge(&input);
  }
  for (int i = 0; i < node->controls.count; i++)
    close_merge(&b->fates[node->controls.items[i]->id].self);
}

// Puts the node in its region and routes its controls there.
static sp_status *settle(builder *b, sp_node *node, const sp_guard *guard) {
  value *self = &b->fates[node->id].self;
  SP_TRY(check_guard(guard, node));
  self->guard = guard;
  self->at.port.node = node;
  if (guard == &sp_never) return NULL;
  SP_TRY(region_for(b, guard, &self->at.region));
  sp_nodes controls = node->controls;
  node->controls = (sp_nodes){0};
  SP_TRY(wire_controls(b, &controls, self->at.region, node));
  return sp_add_to_region(b->o, self->at.region, node);
}

static sp_status *find_guard(builder *b, const sp_node *node, const sp_guard **out) {
  *out = &sp_always;
  for (int edge = 0; edge < sp_edge_count(node); edge++) {
    value source = edge < node->inputs.count
                       ? value_of(b, node->inputs.items[edge])
                       : control_from(b, node->controls.items[edge - node->inputs.count]);
    *out = sp_guard_both(&b->guards, *out, source.guard);
    SP_TRY(check_guard(*out, node));
  }
  return NULL;
}

// The gradient of a loop in a branch tests that branch's predicate again in every iteration. As a
// constant, it lets a cluster see that the loop's variables always have values.
static sp_status *assume_predicates(builder *b, const sp_node *loop, const sp_guard *guard,
                                    value *input) {
  for (const sp_guard *known = guard; known->predicate; known = known->outer) {
    sp_port port = known->predicate->port;
    if (port.node == input->origin.node && port.index == input->origin.index)
      return add_constant(b, loop, guard, SP_BOOL, (int)known->value, input);
  }
  return NULL;
}

static sp_status *place_ordinary(builder *b, sp_node *node) {
  value *self = &b->fates[node->id].self;
  const sp_guard *guard;
  SP_TRY(find_guard(b, node, &guard));
  SP_TRY(settle(b, node, guard));
  if (guard == &sp_never) return NULL;
  if (node->op && sp_node_is(node, "Identity") && node->inputs.count)
    self->origin = value_of(b, node->inputs.items[0]).origin;
  for (int i = 0; i < node->inputs.count; i++) {
    value input = value_of(b, node->inputs.items[i]);
    if (sp_node_is(node, "While")) SP_TRY(assume_predicates(b, node, guard, &input));
    SP_TRY(use_value(b, &input, self->at.region, node, &node->inputs.items[i]));
  }
  return NULL;
}

// ---- Switch ----

// The host and each cluster have their own Ifs, even on one tensor.
static sp_status *find_predicate(builder *b, const sp_node *node, const sp_predicate **out) {
  sp_arena *scratch = &b->o->scratch;
  sp_port port = value_of(b, node->inputs.items[1]).origin;
  const char *key = sp_arena_format(scratch, "%d:%d %s", port.node->id, port.index,
                                    node->cluster_name ? node->cluster_name : "");
  if (!key) return sp_out_of_memory();
  *out = sp_map_get_name(&b->predicates, key);
  if (*out) return NULL;
  sp_predicate *fresh = SP_NEW(scratch, sp_predicate, 1);
  const sp_node *original = sp_arena_copy(scratch, node, 1, sizeof *node);
  if (!fresh || !original) return sp_out_of_memory();
  *fresh = (sp_predicate){node->id, port, original};
  *out = fresh;
  return sp_allocated(sp_map_put_name(&b->predicates, scratch, key, fresh));
}

static sp_status *place_switch(builder *b, sp_node *node) {
  fate *own = &b->fates[node->id];
  const sp_guard *guard;
  const sp_predicate *predicate;
  SP_TRY(find_guard(b, node, &guard));
  SP_TRY(find_predicate(b, node, &predicate));
  value data = value_of(b, node->inputs.items[0]);
  for (int i = 0; i < 2; i++) SP_TRY(sp_wait_for(b->o, node, node->inputs.items[i].node));
  node->inputs.count = node->output_count = 0;
  sp_become(b->o, node, "NoOp");
  SP_TRY(settle(b, node, guard));

  own->outputs = SP_NEW(&b->o->scratch, value, 2);
  if (!own->outputs) return sp_out_of_memory();
  for (int i = 0; i < 2; i++) {
    const sp_guard *taken = sp_guard_both(&b->guards, guard, sp_guard_on(&b->guards, predicate, i));
    SP_TRY(check_guard(taken, node));
    own->outputs[i] = (value){taken, data.at, .gate = own->self.at, .origin = data.origin};
  }
  return NULL;
}

// ---- Merge ----

// Some inputs of a Merge as one: whichever of them is alive, and its index.
typedef struct {
  value outputs[2];
} choice;

// Replaces *first by a choice between it and `second`, whose guards part at `fork`.
static sp_status *choose(builder *b, const sp_node *merge, const sp_guard *fork, choice *first,
                         const choice *second) {
  const sp_guard *guard = sp_guard_without(&b->guards, first->outputs[0].guard, fork->predicate);
  SP_TRY(check_guard(guard, merge));
  close_merge(&first->outputs[0]);
  close_merge(&second->outputs[0]);
  sp_region *region;
  sp_conditional *conditional;
  SP_TRY(region_for(b, guard, &region));
  SP_TRY(conditional_in(b, region, fork->predicate, &conditional));
  if (merge->position < conditional->node->position) conditional->node->position = merge->position;

  for (int output = 0; output < merge->output_count; output++) {
    sp_port ports[2], chosen;
    for (int side = 0; side < 2; side++)
      SP_TRY(use_value(b, &(side == fork->value ? first : second)->outputs[output],
                       &conditional->branches[side], NULL, &ports[side]));
    SP_TRY(sp_add_choice(b->o, conditional, ports, &chosen));
    first->outputs[output] = (value){guard, {region, chosen}, conditional};
  }
  return NULL;
}

// Joins the last two choices for as long as that is possible. Where one is alive whenever the other
// is, TensorFlow may take either.
static sp_status *reduce(builder *b, const sp_node *merge, choice *stack, int *count) {
  for (; *count > 1; --*count) {
    choice *first = &stack[*count - 2], *second = &stack[*count - 1];
    const sp_guard *a = first->outputs[0].guard, *other = second->outputs[0].guard;
    const sp_guard *both = sp_guard_both(&b->guards, a, other), *fork = sp_guard_fork(a, other);
    if (!both) return sp_out_of_memory();
    if (fork) SP_TRY(choose(b, merge, fork, first, second));
    else if (both == a && both != other) *first = *second;
    else if (both != other) break;
  }
  return NULL;
}

static sp_status *place_merge(builder *b, sp_node *node) {
  fate *own = &b->fates[node->id];
  choice *stack = SP_NEW(&b->o->scratch, choice, node->inputs.count);
  if (!stack) return sp_out_of_memory();
  int count = 0;
  node->output_count = own->index_is_used ? 2 : 1;
  for (int i = 0; i < node->inputs.count; i++) {
    value input = value_of(b, node->inputs.items[i]);
    if (input.guard == &sp_never) continue;
    stack[count].outputs[0] = input;
    if (own->index_is_used)
      SP_TRY(add_constant(b, node, input.guard, SP_I32, i, &stack[count].outputs[1]));
    count++;
    SP_TRY(reduce(b, node, stack, &count));
  }
  if (count > 1)
    return sp_node_error(node, SP_UNIMPLEMENTED,
                         "its inputs must come from opposite outputs of Switches on the same "
                         "predicates, as tf.cond builds them");
  SP_TRY(settle(b, node, count ? stack->outputs[0].guard : &sp_never));
  if (!count) return NULL;

  sp_become(b->o, node, "IdentityN");
  own->self.merged_by = stack->outputs[0].merged_by;
  node->inputs.count = 0;
  for (int i = 0; i < node->output_count; i++) {
    sp_port port;
    SP_TRY(use_value(b, &stack->outputs[i], own->self.at.region, node, &port));
    SP_TRY(sp_allocated(SP_PUSH(b->o->arena, &node->inputs, port)));
  }
  return NULL;
}

// ---- The graph ----

static sp_status *place(builder *b, sp_node *node) {
  close_merges_before(b, node);
  switch (sp_role_of(node)) {
  case SP_SWITCH: return place_switch(b, node);
  case SP_MERGE: return place_merge(b, node);
  case SP_CONTROL_TRIGGER: sp_become(b->o, node, "NoOp"); return settle(b, node, &sp_always);
  default: return place_ordinary(b, node);
  }
}

static sp_status *wire_result(builder *b, sp_port *port) {
  value result = value_of(b, *port);
  if (result.guard == &sp_never)
    return sp_node_error(port->node, SP_INVALID_ARGUMENT,
                         "it never has a value: it needs both branches of one predicate");
  close_merge(&result);
  sp_region *region;
  SP_TRY(region_for(b, result.guard, &region));
  SP_TRY(sp_require_region(b->o, region, port->node));
  SP_TRY(use_value(b, &result, region, NULL, port));
  return sp_route_value(b->o, (sp_located){region, *port}, &b->root, port);
}

static sp_status *seal_conditional(builder *b, const sp_conditional *conditional) {
  sp_node *node = conditional->node;
  const sp_region *outer = conditional->outer;
  for (int i = 0; i < 2; i++) SP_TRY(sp_seal(b->o, conditional->branches[i].graph));
  if (!outer->owner) return NULL;
  sp_node *owner = outer->owner->node;
  if (node->position < owner->position) owner->position = node->position;
  owner->stateful |= node->stateful;
  return sp_allocated(!node->stateful || SP_PUSH(b->o->arena, &outer->graph->targets, node));
}

static void note_index_uses(builder *b, const sp_ports *ports) {
  for (int i = 0; i < ports->count; i++)
    b->fates[ports->items[i].node->id].index_is_used |= ports->items[i].index == 1;
}

sp_status *sp_outline_conditionals(sp_outliner *o, sp_graph *graph) {
  const sp_nodes nodes = graph->nodes, targets = graph->targets;
  bool has_work = false;
  for (int i = 0; i < nodes.count && !has_work; i++)
    has_work = sp_role_of(nodes.items[i]) != SP_ORDINARY;
  if (!has_work) return NULL;

  builder b = {o, {graph}, SP_NEW(&o->scratch, fate, nodes.count), {&o->scratch}};
  if (!b.fates) return sp_out_of_memory();
  for (int i = 0; i < nodes.count; i++) note_index_uses(&b, &nodes.items[i]->inputs);
  note_index_uses(&b, &graph->results);

  graph->nodes = graph->targets = (sp_nodes){0};
  for (int i = 0; i < nodes.count; i++) SP_TRY(place(&b, nodes.items[i]));
  for (int i = 0; i < graph->results.count; i++) SP_TRY(wire_result(&b, &graph->results.items[i]));
  SP_TRY(wire_controls(&b, &targets, &b.root, NULL));
  for (int i = b.conditionals.count - 1; i >= 0; i--)
    SP_TRY(seal_conditional(&b, b.conditionals.items[i]));
  return sp_seal(o, graph);
}
