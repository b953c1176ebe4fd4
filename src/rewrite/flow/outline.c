#include "rewrite/flow/outline.h"

#include <string.h>

sp_role sp_role_of(const sp_node *node) {
  static const char *const names[] = {
      [SP_ENTER] = "Enter",
      [SP_EXIT] = "Exit",
      [SP_NEXT_ITERATION] = "NextIteration",
      [SP_LOOP_COND] = "LoopCond",
      [SP_SWITCH] = "Switch",
      [SP_MERGE] = "Merge",
      [SP_CONTROL_TRIGGER] = "ControlTrigger",
  };
  // These ops never run, so their rows have no implementation.
  if (!node->op || node->op->lower || node->op->run) return SP_ORDINARY;
  const char *name = node->op_name + (strncmp(node->op_name, "Ref", 3) ? 0 : 3);
  for (sp_role role = SP_ENTER; role <= SP_CONTROL_TRIGGER; role++)
    if (!strcmp(name, names[role])) return role;
  return SP_ORDINARY;
}

void sp_become(const sp_outliner *o, sp_node *node, const char *op_name) {
  node->op_name = op_name;
  node->op = sp_map_get_name(o->ops, op_name);
  node->signature = NULL;
}

sp_graph *sp_new_body(sp_outliner *o, const sp_node *origin, const char *part) {
  sp_graph *body = SP_NEW(o->arena, sp_graph, 1);
  const char *name = sp_arena_format(o->arena, "%s/%s", origin->name, part);
  if (!body || !name) return NULL;
  *body = (sp_graph){.name = name, .is_outlined = true};
  return body;
}

sp_node *sp_add_like(sp_outliner *o, sp_graph *graph, const sp_node *origin, const char *op_name) {
  sp_node *node = sp_graph_add_node(graph, o->arena, origin->name, op_name, 0);
  if (!node) return NULL;
  sp_become(o, node, op_name);
  node->position = origin->position;
  node->device = origin->device;
  node->cluster_name = origin->cluster_name;
  const sp_attr *mark = sp_find_attr(origin, "_xla_outside_compilation");
  return !mark || SP_PUSH(o->arena, &node->attrs, *mark) ? node : NULL;
}

sp_status *sp_add_outputs(sp_outliner *o, sp_node *node, const sp_ports *like) {
  node->output_types = SP_NEW(o->arena, sp_dtype, like->count);
  if (!node->output_types) return sp_out_of_memory();
  node->output_count = like->count;
  for (int i = 0; i < like->count; i++) node->output_types[i] = sp_port_type(like->items[i]);
  return NULL;
}

sp_status *sp_add_attr_value(sp_outliner *o, sp_node *node, const char *name, sp_attr_kind kind,
                             void *pointer) {
  void *values = pointer ? sp_arena_copy(o->arena, (void *)&pointer, 1, sizeof pointer) : NULL;
  return sp_allocated(values &&
                      SP_PUSH(o->arena, &node->attrs, (sp_attr){name, kind, 1, {values}}));
}

sp_status *sp_wait_for(sp_outliner *o, sp_node *node, sp_node *source) {
  sp_nodes *controls = &node->controls;
  if (controls->count && controls->items[controls->count - 1] == source) return NULL;
  return sp_allocated(SP_PUSH(o->arena, controls, source));
}

sp_status *sp_move_into(sp_outliner *o, sp_graph *body, sp_node *owner, sp_node *node) {
  if (node->position >= 0 && node->position < owner->position) owner->position = node->position;
  owner->stateful |= node->stateful;
  return sp_allocated(SP_PUSH(o->arena, &body->nodes, node) &&
                      (!node->stateful || SP_PUSH(o->arena, &body->targets, node)));
}

typedef struct {
  intptr_t node, index;
} port_key;

typedef struct {
  port_key key;
  int number;
} numbered_port;

int sp_port_number(const sp_map *map, sp_port port) {
  port_key key = {(intptr_t)port.node, port.index};
  const numbered_port *entry = sp_map_get(map, &key, sizeof key);
  return entry ? entry->number : -1;
}

sp_status *sp_number_port(sp_outliner *o, sp_map *map, sp_port port, int number) {
  numbered_port *entry = SP_NEW(&o->scratch, numbered_port, 1);
  if (!entry) return sp_out_of_memory();
  *entry = (numbered_port){{(intptr_t)port.node, port.index}, number};
  return sp_allocated(sp_map_put(map, &o->scratch, &entry->key, sizeof entry->key, entry));
}

sp_status *sp_too_deep_error(const sp_node *node) {
  return sp_node_error(node, SP_INVALID_ARGUMENT, "loops and conditionals nest more than %d deep",
                       SP_MAX_FLOW_NESTING);
}

static sp_status *count_nesting(sp_graph *graph, const sp_node *node) {
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    const sp_graph *body = attr->kind == SP_ATTR_FUNC && attr->count ? attr->funcs[0] : NULL;
    if (body && body->is_outlined && body->nesting >= graph->nesting)
      graph->nesting = body->nesting + 1;
  }
  return graph->nesting > SP_MAX_FLOW_NESTING ? sp_too_deep_error(node) : NULL;
}

sp_status *sp_seal(sp_outliner *o, sp_graph *graph) {
  graph->cluster_members.count = 0;
  for (int i = 0; i < graph->nodes.count; i++) {
    sp_node *node = graph->nodes.items[i];
    node->id = i;
    SP_TRY(count_nesting(graph, node));
    if (node->cluster_name) SP_TRY(sp_allocated(SP_PUSH(o->arena, &graph->cluster_members, node)));
  }
  return sp_annotate(sp_graph_finish(graph), "a loop cannot wait for its own results");
}
