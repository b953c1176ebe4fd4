// TensorFlow 1 loops and branches in a region. Each lane gets its own, unless there is a collective
// in one. Then all lanes share one frame or one predicate, as values cannot cross between frames.
#include "convert/clusters/region.h"

bool sp_is_flow_op(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "Enter Exit Switch Merge LoopCond NextIteration RefEnter RefExit "
                                 "RefSwitch RefMerge RefNextIteration");
}

// ---- Scopes ----

static sp_flow_scope *deeper(const sp_region *region, sp_flow_scope *scope,
                             const sp_vertex *source) {
  const sp_member *member = sp_member_in(region, source);
  return member && member->scope && member->scope->depth > scope->depth ? member->scope : scope;
}

static sp_flow_scope *scope_of_inputs(sp_region *region, const sp_vertex *vertex) {
  sp_flow_scope *scope = &region->top;
  for (int i = 0; i < vertex->inputs.count; i++)
    scope = deeper(region, scope, vertex->inputs.items[i].vertex);
  for (int i = 0; i < vertex->controls.count; i++)
    scope = deeper(region, scope, vertex->controls.items[i]);
  return scope;
}

static sp_flow_scope *add_scope(sp_editor *editor, sp_flow_scope *parent, bool is_loop) {
  sp_flow_scope *scope = SP_EDIT_NEW(editor, sp_flow_scope, 1);
  if (!scope) return parent;
  *scope = (sp_flow_scope){parent, parent->depth + 1, is_loop};
  return scope;
}

static sp_flow_scope *enter_loop(sp_editor *editor, sp_flow_scope *parent, sp_map *frames,
                                 const char *name) {
  sp_flow_scope *scope = sp_map_get_name(frames, name);
  if (scope) return scope;
  scope = add_scope(editor, parent, true);
  if (!sp_map_put_name(frames, &editor->arena, name, scope))
    sp_editor_note(editor, sp_out_of_memory());
  return scope;
}

static sp_flow_scope *enter_branch(sp_editor *editor, sp_flow_scope *parent, sp_outlet predicate) {
  sp_flow_scope *scope = sp_outlet_map_get(&parent->branches, predicate);
  if (scope) return scope;
  scope = add_scope(editor, parent, false);
  sp_outlet_map_put(&parent->branches, predicate, scope);
  return scope;
}

static bool starts_branch(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "Switch RefSwitch") && vertex->inputs.count == 2 &&
         !sp_vertex_is(vertex->inputs.items[1].vertex, "LoopCond");
}

static bool ends_scope(const sp_vertex *vertex, const sp_flow_scope *scope) {
  if (!scope->parent) return false;
  return scope->is_loop ? sp_vertex_among(vertex, "Exit RefExit")
                        : sp_vertex_among(vertex, "Merge RefMerge");
}

static void find_scope(sp_region *region, sp_vertex *vertex, sp_map *frames) {
  sp_member *member = sp_member_in(region, vertex);
  sp_flow_scope *scope = scope_of_inputs(region, vertex);
  if (sp_vertex_among(vertex, "Enter RefEnter"))
    scope = enter_loop(region->editor, scope, frames, sp_vertex_string(vertex, "frame_name"));
  else if (starts_branch(vertex))
    scope = enter_branch(region->editor, scope, sp_outlet_source(vertex->inputs.items[1]));
  else if (ends_scope(vertex, scope)) scope = scope->parent;
  // A trigger fires whichever branches were taken.
  while (sp_vertex_is(vertex, "ControlTrigger") && scope->parent && !scope->is_loop)
    scope = scope->parent;
  member->scope = scope;

  if ((member->traits & SP_TRAIT_COLLECTIVE) && region->lanes > 1)
    for (sp_flow_scope *s = scope; s && !s->is_joint; s = s->parent) s->is_joint = true;
  if (member->traits & SP_TRAIT_STATE)
    for (sp_flow_scope *s = scope; s && !s->has_state; s = s->parent) s->has_state = true;
}

// Nothing can wait for a node in a loop or a branch, so it waits for what comes out of them.
void sp_find_flow_scopes(sp_region *region) {
  sp_map frames = {0};
  for (int i = 0; i < region->members.count; i++)
    find_scope(region, region->members.items[i], &frames);
  for (int i = 0; i < region->members.count; i++) {
    sp_vertex *vertex = region->members.items[i];
    sp_member *member = sp_member_in(region, vertex);
    const sp_flow_scope *inner = scope_of_inputs(region, vertex);
    bool touches_state = inner == &region->top ? member->traits & SP_TRAIT_STATE : inner->has_state;
    member->is_awaited = member->scope == &region->top && touches_state;
  }
}

// ---- Copies ----

sp_outlet sp_agree(const sp_spot *spot, const sp_outlet *predicates, int count) {
  sp_outlet same = SP_AT(spot, "Equal", sp_spot_pack(spot, predicates, count, 0), predicates[0]);
  same = sp_spot_flatten(spot, same);
  same = SP_AT(spot, "All", same, sp_spot_int(spot, 0));
  sp_outlet complaint =
      sp_spot_string(spot, "the replicas take different paths around a collective");
  sp_vertex *check = SP_AT(spot, "Assert", same, complaint).vertex;
  sp_outlet agreed = SP_AT(spot, "Identity", predicates[0]);
  sp_vertex_add_control(agreed.vertex, check);
  return agreed;
}

// A core runs one iteration at a time, and graphs for it do not order the iterations' effects.
static void replicate_enter(const sp_member *member) {
  const char *frame = sp_vertex_string(member->copies[0], "frame_name");
  for (int lane = 0; lane < member->region->lanes; lane++) {
    sp_vertex *copy = sp_copy_of(member, lane, 0);
    if (member->scope->has_state) sp_vertex_set_int(copy, "parallel_iterations", 1);
    if (lane && !member->scope->is_joint)
      sp_vertex_set_string(copy, "frame_name",
                           sp_editor_format(member->region->editor, "replica_%d/%s", lane, frame));
  }
}

static void join_loop_conditions(const sp_member *member) {
  const sp_region *region = member->region;
  sp_spot spot = sp_spot_in(region, member->copies[0]);
  sp_outlet *predicates = SP_EDIT_NEW(region->editor, sp_outlet, region->lanes);
  if (!predicates || !sp_spot_has_inputs(&spot, 1)) return;
  sp_outlet *input = spot.vertex->inputs.items;
  for (int lane = 0; lane < region->lanes; lane++)
    predicates[lane] = sp_region_value(region, *input, lane, 0);
  *input = sp_agree(&spot, predicates, region->lanes);
}

static void join_switches(const sp_member *member) {
  const sp_region *region = member->region;
  sp_outlet *choice = &member->scope->choice;
  if (!choice->vertex) {
    sp_outlet *predicates = SP_EDIT_NEW(region->editor, sp_outlet, region->lanes);
    if (!predicates) return;
    for (int lane = 0; lane < region->lanes; lane++)
      predicates[lane] = sp_copy_of(member, lane, 0)->inputs.items[1];
    sp_spot spot = sp_spot_in(region, member->copies[0]);
    if (spot.anchor) spot.anchor = predicates[0].vertex;
    *choice = sp_agree(&spot, predicates, region->lanes);
  }
  for (int lane = 0; lane < region->lanes; lane++)
    sp_copy_of(member, lane, 0)->inputs.items[1] = *choice;
}

void sp_replicate_flow_op(const sp_member *member) {
  const sp_vertex *vertex = member->copies[0];
  if (sp_vertex_among(vertex, "Enter RefEnter")) replicate_enter(member);
  else if (!member->scope->is_joint) return;
  else if (sp_vertex_is(vertex, "LoopCond")) join_loop_conditions(member);
  else if (starts_branch(vertex)) join_switches(member);
}
