// Splitting one iteration of a loop into the two functions of a While.
//
// The header is all that does not depend on the pivot. It runs once more than the rest does, and
// the rest may use its values. A header without effects is copied into the condition, and the body
// computes again what it needs. Any other must run exactly once each time, so the loop is rotated:
//
//   h = header(x);  while (h.predicate) { x = rest(x, h);  h = header(x); }
#include "rewrite/flow/outline.h"

typedef struct {
  sp_outliner *o;
  const sp_loop *loop;
  sp_nodes nodes;   // Of the iteration, as they were.
  sp_ports results; // Likewise.
  sp_graph *header;
  sp_node **copies; // By id: the node's copy in the header, or NULL if it is not part of it.
  sp_map carried;   // When rotating: a port of the header to the parameter that carries it.
} splitter;

// ---- The header ----

static bool is_in_header(const splitter *s, const sp_node *node) {
  for (int i = 0; i < node->inputs.count; i++)
    if (!s->copies[node->inputs.items[i].node->id]) return false;
  for (int i = 0; i < node->controls.count; i++)
    if (!s->copies[node->controls.items[i]->id]) return false;
  return node != s->loop->pivot;
}

static sp_port in_header(const splitter *s, sp_port port) {
  return (sp_port){s->copies[port.node->id], port.index};
}

static sp_status *copy_to_header(splitter *s, const sp_node *node) {
  sp_arena *arena = s->o->arena;
  sp_node *copy = s->copies[node->id] = sp_arena_copy(arena, node, 1, sizeof *node);
  if (!copy) return sp_out_of_memory();
  copy->inputs = (sp_ports){0};
  copy->controls = (sp_nodes){0};
  for (int i = 0; i < node->inputs.count; i++)
    SP_TRY(sp_allocated(SP_PUSH(arena, &copy->inputs, in_header(s, node->inputs.items[i]))));
  for (int i = 0; i < node->controls.count; i++)
    SP_TRY(sp_wait_for(s->o, copy, s->copies[node->controls.items[i]->id]));
  return sp_allocated(SP_PUSH(arena, &s->header->nodes, copy));
}

// Also takes the header's targets from the iteration.
static sp_status *build_header(splitter *s) {
  sp_graph *iteration = s->loop->iteration;
  sp_arena *arena = s->o->arena;
  for (int i = 0; i < s->nodes.count; i++)
    if (is_in_header(s, s->nodes.items[i])) SP_TRY(copy_to_header(s, s->nodes.items[i]));
  for (int i = 0; i < iteration->parameters.count; i++)
    SP_TRY(sp_allocated(
        SP_PUSH(arena, &s->header->parameters, s->copies[iteration->parameters.items[i]->id])));
  int kept = 0;
  for (int i = 0; i < iteration->targets.count; i++) {
    sp_node *target = iteration->targets.items[i], *copy = s->copies[target->id];
    if (copy) SP_TRY(sp_allocated(SP_PUSH(arena, &s->header->targets, copy)));
    else iteration->targets.items[kept++] = target;
  }
  iteration->targets.count = kept;
  return NULL;
}

// Ops on reference variables are not marked stateful.
static bool has_effect(const sp_node *node) {
  if (node->cluster_name) return true;
  if (sp_role_of(node) != SP_ORDINARY || sp_node_is(node, "ReadVariableOp") ||
      sp_node_is(node, "Identity"))
    return false;
  for (int i = 0; i < node->inputs.count; i++)
    if (sp_port_type(node->inputs.items[i]) == SP_RESOURCE) return true;
  return node->stateful;
}

static sp_port exit_value(const splitter *s, int exit) {
  return s->results.items[1 + s->loop->variable_count + exit];
}

static sp_status *require_in_header(const splitter *s, sp_port port) {
  if (s->copies[port.node->id]) return NULL;
  return sp_node_error(port.node, SP_INVALID_ARGUMENT,
                       "loop '%s' needs it to decide or to end, but it is part of the loop's body",
                       s->loop->node->name);
}

static bool must_rotate(const splitter *s) {
  for (int i = 0; i < s->loop->exits.count; i++)
    if (!exit_value(s, i).node->is_parameter) return true;
  for (int i = 0; i < s->header->nodes.count; i++)
    if (has_effect(s->header->nodes.items[i])) return true;
  return false;
}

// ---- The two forms ----

// The results of the body: each variable's next value, and each invariant.
static sp_status *pass_state_on(splitter *s) {
  sp_graph *body = s->loop->iteration;
  body->results = (sp_ports){0};
  for (int i = 0; i < s->loop->node->inputs.count; i++) {
    sp_port next = i < s->loop->variable_count ? s->results.items[1 + i]
                                               : (sp_port){body->parameters.items[i], 0};
    SP_TRY(sp_allocated(SP_PUSH(s->o->arena, &body->results, next)));
  }
  return NULL;
}

// The body must read a variable again before it can write it, to see what the condition saw.
static sp_status *repeat_header(splitter *s) {
  for (int i = 0; i < s->nodes.count; i++)
    if (s->copies[i] && s->nodes.items[i]->stateful)
      SP_TRY(sp_wait_for(s->o, s->loop->pivot, s->nodes.items[i]));
  SP_TRY(
      sp_allocated(SP_PUSH(s->o->arena, &s->header->results, in_header(s, s->results.items[0]))));
  return pass_state_on(s);
}

// Makes a value of the header one of its results, and a parameter of the body.
static sp_status *carry(splitter *s, sp_port *port) {
  if (!s->copies[port->node->id]) return NULL;
  sp_graph *body = s->loop->iteration;
  int index = sp_port_number(&s->carried, *port);
  if (index < 0) {
    index = body->parameters.count;
    SP_TRY(sp_number_port(s->o, &s->carried, *port, index));
    SP_TRY(sp_allocated(
        SP_PUSH(s->o->arena, &s->header->results, in_header(s, *port)) &&
        sp_graph_add_parameter(body, s->o->arena, port->node->name, sp_port_type(*port))));
  }
  *port = (sp_port){body->parameters.items[index], 0};
  return NULL;
}

static sp_status *cut_from_header(splitter *s, sp_node *node) {
  for (int i = 0; i < node->inputs.count; i++) SP_TRY(carry(s, &node->inputs.items[i]));
  int kept = 0;
  for (int i = 0; i < node->controls.count; i++) {
    sp_node *control = node->controls.items[i], *copy = s->copies[control->id];
    if (copy) SP_TRY(sp_allocated(SP_PUSH(s->o->arena, &s->header->targets, copy)));
    else node->controls.items[kept++] = control;
  }
  node->controls.count = kept;
  return sp_allocated(SP_PUSH(s->o->arena, &s->loop->iteration->nodes, node));
}

// Calls the header on `state`, once `controls` are done, and appends its results to `state`.
static sp_status *call_header(splitter *s, sp_graph *graph, sp_ports *state,
                              const sp_nodes *controls) {
  sp_outliner *o = s->o;
  sp_node *call = sp_add_like(o, graph, s->loop->node, "StatefulPartitionedCall");
  if (!call) return sp_out_of_memory();
  if (graph == s->loop->iteration) call->cluster_name = NULL;
  SP_TRY(sp_add_attr_value(o, call, "f", SP_ATTR_FUNC, s->header));
  SP_TRY(sp_add_outputs(o, call, &s->header->results));
  for (int i = 0; i < controls->count; i++) SP_TRY(sp_wait_for(o, call, controls->items[i]));
  for (int i = 0; i < state->count; i++)
    SP_TRY(sp_allocated(SP_PUSH(o->arena, &call->inputs, state->items[i])));
  for (int i = 0; i < call->output_count; i++)
    SP_TRY(sp_allocated(SP_PUSH(o->arena, state, (sp_port){call, i})));
  return NULL;
}

static sp_status *rotate(splitter *s, sp_graph *outer) {
  sp_graph *body = s->loop->iteration;
  sp_node *node = s->loop->node;
  body->nodes = (sp_nodes){0};
  for (int i = 0; i < body->parameters.count; i++)
    SP_TRY(sp_allocated(SP_PUSH(s->o->arena, &body->nodes, body->parameters.items[i])));
  for (int i = 0; i < s->results.count; i++) SP_TRY(carry(s, &s->results.items[i]));
  for (int i = 0; i < s->nodes.count; i++)
    if (!s->copies[i]) SP_TRY(cut_from_header(s, s->nodes.items[i]));
  SP_TRY(pass_state_on(s));
  SP_TRY(call_header(s, body, &body->results, &body->targets));
  return call_header(s, outer, &node->inputs, &node->controls);
}

// The condition of a rotated loop only picks the predicate from the state.
static sp_graph *pick_predicate(splitter *s) {
  const sp_nodes *parameters = &s->loop->iteration->parameters;
  sp_graph *condition = sp_new_body(s->o, s->loop->node, "predicate");
  for (int i = 0; condition && i < parameters->count; i++) {
    const sp_node *model = parameters->items[i];
    sp_node *parameter =
        sp_graph_add_parameter(condition, s->o->arena, model->name, model->output_types[0]);
    if (!parameter || (model == s->results.items[0].node &&
                       !SP_PUSH(s->o->arena, &condition->results, (sp_port){parameter, 0})))
      return NULL;
  }
  return condition;
}

// ---- The While ----

static sp_status *number_parameters(splitter *s) {
  const sp_nodes *parameters = &s->loop->iteration->parameters;
  for (int i = 0; i < parameters->count; i++)
    SP_TRY(sp_number_port(s->o, &s->carried, (sp_port){parameters->items[i], 0}, i));
  return NULL;
}

static sp_status *wire_exits(splitter *s) {
  SP_TRY(number_parameters(s));
  for (int i = 0; i < s->loop->exits.count; i++) {
    sp_port last = {s->loop->node, sp_port_number(&s->carried, exit_value(s, i))};
    SP_TRY(sp_allocated(SP_PUSH(s->o->arena, &s->loop->exits.items[i]->inputs, last)));
  }
  return NULL;
}

static sp_status *finish_function(sp_outliner *o, sp_graph *function) {
  SP_TRY(sp_seal(o, function));
  return sp_outline_conditionals(o, function);
}

sp_status *sp_complete_loop(sp_outliner *o, sp_graph *outer, const sp_loop *loop) {
  sp_graph *body = loop->iteration;
  splitter s = {o, loop, body->nodes, body->results, sp_new_body(o, loop->node, "cond")};
  s.copies = SP_NEW(&o->scratch, sp_node *, s.nodes.count);
  if (!s.header || !s.copies) return sp_out_of_memory();
  SP_TRY(build_header(&s));
  SP_TRY(require_in_header(&s, s.results.items[0]));
  for (int i = 0; i < loop->exits.count; i++) SP_TRY(require_in_header(&s, exit_value(&s, i)));

  bool rotated = must_rotate(&s);
  if (rotated) SP_TRY(number_parameters(&s));
  SP_TRY(rotated ? rotate(&s, outer) : repeat_header(&s));
  SP_TRY(wire_exits(&s));
  SP_TRY(finish_function(o, s.header));
  SP_TRY(finish_function(o, body));
  SP_TRY(sp_add_attr_value(o, loop->node, "cond", SP_ATTR_FUNC,
                           rotated ? pick_predicate(&s) : s.header));
  SP_TRY(sp_add_attr_value(o, loop->node, "body", SP_ATTR_FUNC, body));
  return sp_add_outputs(o, loop->node, &loop->node->inputs);
}
