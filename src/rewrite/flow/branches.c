#include "rewrite/flow/branches.h"

sp_conditional *sp_find_conditional(const sp_region *outer, const sp_predicate *predicate) {
  sp_conditional *latest = sp_map_get(&outer->latest, &predicate->order, sizeof predicate->order);
  return latest && !latest->closed ? latest : NULL;
}

// What lies inside a cluster's If is part of that one member.
static void leave_cluster(const sp_region *region, sp_node *node) {
  for (; region->owner; region = region->owner->outer)
    if (region->owner->node->cluster_name) node->cluster_name = NULL;
}

sp_status *sp_open_conditional(sp_outliner *o, sp_region *outer, const sp_predicate *predicate,
                               sp_located value, sp_conditional **out) {
  static const char *const parts[] = {"else_branch", "then_branch"};
  sp_conditional *fresh = *out = SP_NEW(&o->scratch, sp_conditional, 1);
  sp_node *node = sp_add_like(o, outer->graph, predicate->first_switch, "If");
  if (!fresh || !node) return sp_out_of_memory();
  *fresh = (sp_conditional){node, outer};
  leave_cluster(outer, node);
  node->position = INT32_MAX; // That of its first member.
  for (int i = 0; i < 2; i++) {
    fresh->branches[i] = (sp_region){sp_new_body(o, node, parts[i]), fresh, outer->depth + 1};
    SP_TRY(sp_add_attr_value(o, node, parts[i], SP_ATTR_FUNC, fresh->branches[i].graph));
  }
  sp_port port;
  SP_TRY(sp_route_value(o, value, outer, &port));
  return sp_allocated(
      SP_PUSH(o->arena, &node->inputs, port) &&
      sp_map_put(&outer->latest, &o->scratch, &predicate->order, sizeof predicate->order, fresh));
}

sp_status *sp_add_to_region(sp_outliner *o, sp_region *region, sp_node *node) {
  if (!region->owner) return sp_allocated(SP_PUSH(o->arena, &region->graph->nodes, node));
  leave_cluster(region, node);
  return sp_move_into(o, region->graph, region->owner->node, node);
}

// A node of softpod's own, with one output unless `dtype` is SP_NO_DTYPE.
static sp_node *add_marker(sp_outliner *o, const sp_region *region, const char *name,
                           const char *op_name, sp_dtype dtype) {
  sp_node *node = sp_graph_add_node(region->graph, o->arena, name, op_name, 1);
  if (!node) return NULL;
  sp_become(o, node, op_name);
  node->output_types[0] = dtype;
  node->output_count = dtype != SP_NO_DTYPE;
  return node;
}

static sp_region *other_branch(const sp_region *branch) {
  return &branch->owner->branches[branch == branch->owner->branches];
}

sp_status *sp_add_choice(sp_outliner *o, sp_conditional *conditional, const sp_port ports[2],
                         sp_port *out) {
  sp_node *node = conditional->node;
  *out = (sp_port){node, node->output_count};
  for (int i = 0; i < 2; i++)
    SP_TRY(sp_allocated(SP_PUSH(o->arena, &conditional->branches[i].graph->results, ports[i])));
  SP_TRY(sp_allocated(SP_PUSH(o->arena, &conditional->output_types, sp_port_type(ports[0]))));
  node->output_types = conditional->output_types.items;
  node->output_count++;
  return NULL;
}

// Moves a value one level out.
static sp_status *export(sp_outliner *o, sp_located *value) {
  sp_region *branch = value->region;
  sp_conditional *owner = branch->owner;
  sp_port inside = value->port;
  owner->closed = true;
  *value = (sp_located){owner->outer, {owner->node, sp_port_number(&branch->exports, inside)}};
  if (value->port.index >= 0) return NULL;

  sp_port dead = {
      add_marker(o, other_branch(branch), inside.node->name, SP_DEAD_OP, sp_port_type(inside)), 0};
  if (!dead.node) return sp_out_of_memory();
  sp_port ports[2] = {dead, dead};
  ports[branch - owner->branches] = inside;
  SP_TRY(sp_add_choice(o, owner, ports, &value->port));
  return sp_number_port(o, &branch->exports, inside, value->port.index);
}

// Moves a value inwards, to a region that its own contains.
static sp_status *capture(sp_outliner *o, sp_located value, sp_region *region, sp_port *out) {
  *out = value.port;
  if (region == value.region) return NULL;
  sp_conditional *owner = region->owner;
  SP_TRY(capture(o, value, owner->outer, out));
  int index = sp_port_number(&owner->captures, *out);
  if (index < 0) {
    index = region->graph->parameters.count;
    SP_TRY(sp_number_port(o, &owner->captures, *out, index));
    SP_TRY(sp_allocated(SP_PUSH(o->arena, &owner->node->inputs, *out)));
    for (int i = 0; i < 2; i++)
      SP_TRY(sp_allocated(sp_graph_add_parameter(owner->branches[i].graph, o->arena,
                                                 out->node->name, sp_port_type(*out))));
  }
  *out = (sp_port){region->graph->parameters.items[index], 0};
  return NULL;
}

static const sp_region *common_region(const sp_region *a, const sp_region *b) {
  while (a != b) {
    if (a->depth >= b->depth) a = a->owner->outer;
    else b = b->owner->outer;
  }
  return a;
}

sp_status *sp_route_value(sp_outliner *o, sp_located value, sp_region *region, sp_port *out) {
  const sp_region *common = common_region(value.region, region);
  while (value.region != common) SP_TRY(export(o, &value));
  return capture(o, value, region, out);
}

sp_status *sp_route_control(sp_outliner *o, sp_located source, sp_region *region, sp_node *user) {
  const sp_region *common = common_region(source.region, region);
  sp_node *node = source.port.node;
  for (const sp_region *from = source.region; from != common; from = from->owner->outer) {
    SP_TRY(sp_allocated(SP_PUSH(o->arena, &from->graph->targets, node)));
    from->owner->closed = true;
    node = from->owner->node;
  }
  for (; region != common; region = region->owner->outer) user = region->owner->node;
  if (user) return sp_wait_for(o, user, node);
  return sp_allocated(SP_PUSH(o->arena, &region->graph->targets, node));
}

sp_status *sp_require_region(sp_outliner *o, const sp_region *region, const sp_node *node) {
  for (; region->owner; region = region->owner->outer) {
    const sp_region *other = other_branch(region);
    sp_node *failure = add_marker(o, other, node->name, SP_DEAD_RESULT_OP, SP_NO_DTYPE);
    SP_TRY(sp_allocated(failure && SP_PUSH(o->arena, &other->graph->targets, failure)));
  }
  return NULL;
}
