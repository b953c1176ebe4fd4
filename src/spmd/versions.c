// Keeps the shardings in which each value has been made, and makes others on demand.
#include <math.h>
#include <string.h>

#include "spmd/partitioner.h"

static const sp_spread whole;

bool sp_is_remade(const sp_instr *old) {
  // A chain of broadcasts would make sp_fetch recurse without bound.
  return old->op == SP_OP_CONSTANT || old->op == SP_OP_IOTA ||
         (old->op == SP_OP_BROADCAST && old->operands[0]->op != SP_OP_BROADCAST);
}

static void add_form(sp_partitioner *p, sp_versions *versions, const sp_tiled *form) {
  if (!SP_PUSH(&p->mesh.arena, &versions->forms, *form)) sp_fail_with(p->b, sp_out_of_memory());
}

void sp_define(sp_partitioner *p, const sp_instr *old, const sp_tiled *form) {
  add_form(p, &p->versions[old->id], form);
  sp_report_value(p, old);
}

// ---- Values that are made afresh ----

static sp_spread spread_of_source(const sp_instr *broadcast, const sp_spread *goal) {
  const sp_type *source = &broadcast->operands[0]->type;
  sp_spread spread = {0};
  for (int axis = 0; axis < source->rank; axis++)
    if (source->dims[axis] != 1) spread.axes[axis] = goal->axes[broadcast->attrs.map[axis]];
  return spread;
}

static bool is_splat(const sp_tensor *tensor) {
  size_t size = sp_dtype_size(tensor->type.dtype), bytes = sp_type_bytes(&tensor->type);
  return bytes && !memcmp(tensor->data, (const char *)tensor->data + size, bytes - size);
}

static sp_value remake_constant(sp_partitioner *p, const sp_instr *old, const sp_spread *goal,
                                const sp_type *tile) {
  if (sp_same_spread(goal, &whole)) return sp_constant(p->b, old->value);
  if (!is_splat(old->value)) return sp_reshard(p, sp_fetch(p, old, &whole), goal).tile;
  sp_value element = sp_constant_from(p->b, &SP_SCALAR(tile->dtype), old->value->data);
  return sp_broadcast_to(p->b, element, tile);
}

static sp_value remake_iota(sp_partitioner *p, int axis, const sp_cut *cut, const sp_type *tile) {
  sp_builder *b = p->b;
  if (!cut) return sp_iota(b, tile, axis);
  int64_t size = tile->dims[axis];
  sp_value row = sp_add(b, sp_iota(b, &SP_TYPE(SP_I64, size), 0), sp_part_times(p, cut, size));
  return sp_broadcast_in(b, sp_convert(b, row, tile->dtype), tile, &axis);
}

static sp_value remake(sp_partitioner *p, const sp_instr *old, const sp_spread *goal) {
  sp_type tile = sp_local_type(&old->type, goal);
  if (old->op == SP_OP_CONSTANT) return remake_constant(p, old, goal, &tile);
  if (old->op == SP_OP_IOTA)
    return remake_iota(p, old->attrs.axis, goal->axes[old->attrs.axis], &tile);
  sp_spread spread = spread_of_source(old, goal);
  return sp_broadcast_in(p->b, sp_fetch(p, old->operands[0], &spread).tile, &tile, old->attrs.map);
}

// ---- Fetching ----

static const sp_tiled *nearest_form(sp_partitioner *p, const sp_versions *versions,
                                    const sp_spread *goal, double *cost) {
  const sp_tiled *nearest = NULL;
  *cost = INFINITY;
  for (int i = 0; i < versions->forms.count; i++) {
    const sp_tiled *form = &versions->forms.items[i];
    double bytes = sp_cost_of_moves(&p->mesh, &form->whole, form->held, goal);
    if (bytes < *cost) *cost = bytes, nearest = form;
  }
  return nearest;
}

double sp_cost_of_fetch(sp_partitioner *p, const sp_instr *old, const sp_spread *goal) {
  if (sp_is_remade(old)) {
    if (old->op != SP_OP_BROADCAST) return 0;
    sp_spread spread = spread_of_source(old, goal);
    return sp_cost_of_fetch(p, old->operands[0], &spread);
  }
  double cost;
  nearest_form(p, &p->versions[old->id], goal, &cost);
  return cost;
}

// Partial results are combined once, in the name of the node that made them. An only user gets
// them just as it wants them.
static void combine_partial_results(sp_partitioner *p, const sp_instr *old, const sp_spread *goal) {
  sp_versions *versions = &p->versions[old->id];
  if (!versions->forms.count || !versions->forms.items[0].held.pending) return;
  sp_builder *b = p->b;
  const char *origin = b->origin, *origin_op = b->origin_op;
  b->origin = old->origin;
  b->origin_op = old->origin_op;
  if (p->uses[old->id] > 1) goal = &p->slots[old->id]->spread;
  versions->forms.items[0] = sp_reshard(p, versions->forms.items[0], goal);
  b->origin = origin;
  b->origin_op = origin_op;
}

static sp_tiled find_or_make(sp_partitioner *p, const sp_instr *old, const sp_spread *goal) {
  sp_versions *versions = &p->versions[old->id];
  for (int i = 0; i < versions->forms.count; i++)
    if (sp_same_spread(&versions->forms.items[i].held.spread, goal))
      return versions->forms.items[i];
  double cost;
  const sp_tiled *nearest = sp_is_remade(old) ? NULL : nearest_form(p, versions, goal, &cost);
  sp_tiled made = nearest ? sp_reshard(p, *nearest, goal)
                          : (sp_tiled){remake(p, old, goal), old->type, {*goal}};
  add_form(p, versions, &made);
  return made;
}

sp_tiled sp_fetch(sp_partitioner *p, const sp_instr *old, const sp_spread *goal) {
  if (sp_failed(p->b)) return (sp_tiled){sp_fail_with(p->b, NULL), old->type};
  sp_place user = sp_go_to(p, p->versions[old->id].place);
  combine_partial_results(p, old, goal);
  sp_tiled form = find_or_make(p, old, goal);
  sp_go_to(p, user);
  return form;
}
