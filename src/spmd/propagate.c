// Cuts flow along links until nothing changes. A slot only ever gains cuts, so each link is visited
// a bounded number of times.
#include "spmd/propagate.h"

#include "spmd/factors.h"

// A link is visited only when none of an earlier priority is waiting. So a gradient takes its
// weight's sharding, through the update, before the product that makes it can suggest another.
typedef enum { REQUEST, ELEMENTWISE, MOVEMENT, PRODUCT, PRIORITY_COUNT } priority;

// An instruction's tensors, or else two slots between which a value passes unchanged.
typedef struct sp_link {
  const sp_instr *instr;
  sp_slot *from, *to;
  priority priority;
  bool waiting;
  struct sp_link *next;
} link;

typedef struct {
  sp_mesh *mesh;
  sp_slot **slots;
  struct {
    link *first, *last;
  } queues[PRIORITY_COUNT];
  SP_VECTOR(sp_slot *) newly_manual;
} propagator;

static void allocated(propagator *p, bool success) {
  if (!success) sp_fail_with(p->mesh->b, sp_out_of_memory());
}

static bool failed(const propagator *p) { return sp_failed(p->mesh->b); }

static void enqueue(propagator *p, link *l) {
  if (l->waiting) return;
  l->waiting = true;
  l->next = NULL;
  if (p->queues[l->priority].first) p->queues[l->priority].last->next = l;
  else p->queues[l->priority].first = l;
  p->queues[l->priority].last = l;
}

static link *dequeue(propagator *p) {
  for (int i = 0; i < PRIORITY_COUNT; i++) {
    link *l = p->queues[i].first;
    if (!l) continue;
    p->queues[i].first = l->next;
    l->waiting = false;
    return l;
  }
  return NULL;
}

static int tensor_count(const link *l) { return l->instr ? 1 + l->instr->operand_count : 2; }

static sp_slot *slot_at(const propagator *p, const link *l, int tensor) {
  if (l->instr) return p->slots[sp_tensor_of(l->instr, tensor)->id];
  return tensor ? l->from : l->to;
}

// ---- Slots and links ----

static void make_manual(propagator *p, sp_slot *slot) {
  if (slot->manual) return;
  slot->manual = true;
  slot->spread = (sp_spread){0};
  slot->open = 0;
  allocated(p, SP_PUSH(&p->mesh->arena, &p->newly_manual, slot));
}

static link *attach(propagator *p, link model, sp_slot *slot) {
  link *l = sp_arena_copy(&p->mesh->arena, &model, 1, sizeof model);
  allocated(p, l && SP_PUSH(&p->mesh->arena, &slot->links, l));
  return l;
}

static void add_link(propagator *p, link model) {
  link *l = failed(p) ? NULL : attach(p, model, slot_at(p, &model, 0));
  if (!l) return;
  for (int tensor = 1; tensor < tensor_count(l); tensor++)
    allocated(p, SP_PUSH(&p->mesh->arena, &slot_at(p, l, tensor)->links, l));
  enqueue(p, l);
}

static sp_slot open_slot(const sp_type *type) {
  sp_slot slot = {type};
  for (int axis = 0; axis < type->rank; axis++)
    slot.open |= (sp_axes)(type->dims[axis] > 1) << axis;
  return slot;
}

// NULL tiles leave it whole.
static sp_slot *fixed_slot(propagator *p, const sp_type *type, const sp_tiles *tiles) {
  sp_slot *slot = SP_MESH_NEW(p->mesh, sp_slot, 1);
  if (!slot) return NULL;
  slot->type = type;
  if (tiles) slot->spread = sp_spread_of(p->mesh, tiles, type);
  return slot;
}

static void request(propagator *p, const sp_instr *value, const sp_tiles *tiles) {
  sp_slot *wanted = fixed_slot(p, &value->type, tiles);
  add_link(p, (link){.from = p->slots[value->id], .to = wanted, .priority = REQUEST});
}

static priority priority_of(const sp_instr *instr) {
  switch (instr->op) {
  case SP_OP_SHARD: return REQUEST;
  case SP_OP_APPLY:
  case SP_OP_CONVERT:
  case SP_OP_TRANSPOSE:
  case SP_OP_RESHAPE:
  case SP_OP_ALL_REDUCE: return ELEMENTWISE;
  case SP_OP_DOT:
  case SP_OP_CONV:
  case SP_OP_CONV_INPUT_GRAD:
  case SP_OP_CONV_FILTER_GRAD:
  case SP_OP_GATHER: return PRODUCT;
  default: return MOVEMENT;
  }
}

// Such a value is made afresh for each user, and must not pass one user's sharding to another.
static bool is_filler(const sp_instr *instr) {
  return !instr->operand_count ||
         (instr->op == SP_OP_BROADCAST && sp_type_elements(&instr->operands[0]->type) == 1);
}

static void add_instr(propagator *p, const sp_instr *instr) {
  bool is_given = instr->op == SP_OP_SHARD || instr->op == SP_OP_LEAVE_MANUAL;
  sp_tiles tiles = sp_tiles_of(instr);
  sp_slot *slot = p->slots[instr->id] = fixed_slot(p, &instr->type, is_given ? &tiles : NULL);
  if (!slot || instr->op == SP_OP_LEAVE_MANUAL) return;
  if (!is_filler(instr)) slot->open = open_slot(&instr->type).open & (is_given ? tiles.open : ~0U);
  if (instr->op == SP_OP_ENTER_MANUAL) request(p, instr->operands[0], &tiles);
  else add_link(p, (link){instr, .priority = priority_of(instr)});
  if (instr->op == SP_OP_ENTER_MANUAL || instr->attrs.of_cores) make_manual(p, slot);
}

static void add_block(propagator *p, const sp_block *block);

static void pass_on(propagator *p, sp_instr *const *values, sp_slot *slots, int count) {
  for (int i = 0; i < count && !failed(p); i++)
    add_link(p, (link){.from = p->slots[values[i]->id], &slots[i], ELEMENTWISE});
}

static void add_control(propagator *p, const sp_instr *control) {
  const sp_instrs *yields = sp_yields_of(control);
  bool is_loop = control->op == SP_OP_WHILE;
  sp_slot *slots = p->slots[control->id] = SP_MESH_NEW(p->mesh, sp_slot, yields->count);
  if (!slots) return;
  for (int i = 0; i < yields->count; i++) slots[i] = open_slot(&yields->items[i]->type);
  if (is_loop) pass_on(p, control->operands, slots, yields->count);
  for (int i = 0; i < control->block_count; i++) {
    const sp_block *block = &control->blocks[i];
    for (int j = 0; j < block->parameters.count; j++)
      p->slots[block->parameters.items[j]->id] = &slots[j];
    add_block(p, block);
    if (i || !is_loop) pass_on(p, block->results.items, slots, yields->count);
  }
  const sp_instr *decider = is_loop ? control->blocks[0].results.items[0] : control->operands[0];
  // This link is never visited, as its scalar gains no cut. It is there for manual regions.
  if (!failed(p)) attach(p, (link){control}, p->slots[decider->id]);
}

static void add_block(propagator *p, const sp_block *block) {
  for (int i = 0; i < block->instrs.count && !failed(p); i++) {
    const sp_instr *instr = block->instrs.items[i];
    if (instr->block_count) add_control(p, instr);
    else if (instr->op != SP_OP_RESULT) add_instr(p, instr);
    else p->slots[instr->id] = &p->slots[instr->operands[0]->id][instr->attrs.index];
  }
}

// ---- Manual regions ----

// The cores may take different paths through it, so nothing inside can be shared out among them.
static void make_control_manual(propagator *p, const sp_instr *control) {
  for (int i = 0; i < sp_yields_of(control)->count; i++) make_manual(p, &p->slots[control->id][i]);
  for (int i = 0; i < control->block_count; i++) {
    const sp_instrs *inner = &control->blocks[i].instrs;
    for (int j = 0; j < inner->count; j++) {
      const sp_instr *instr = inner->items[j];
      if (instr->block_count) make_control_manual(p, instr);
      else if (instr->op != SP_OP_LEAVE_MANUAL) make_manual(p, p->slots[instr->id]);
    }
  }
}

static void spread_manual_regions(propagator *p) {
  while (p->newly_manual.count && !failed(p)) {
    const sp_slot *slot = p->newly_manual.items[--p->newly_manual.count];
    for (int i = 0; i < slot->links.count; i++) {
      const link *l = slot->links.items[i];
      if (l->instr && l->instr->block_count) make_control_manual(p, l->instr);
      else make_manual(p, slot_at(p, l, 0));
    }
  }
}

// ---- Cuts ----

static bool refines(sp_mesh *mesh, const sp_cut *fine, const sp_cut *coarse) {
  return sp_parts(fine) > sp_parts(coarse) && sp_parts(fine) % sp_parts(coarse) == 0 &&
         (!coarse || sp_major(mesh, fine, coarse->parts) == coarse);
}

static void offer(propagator *p, sp_slot *slot, int axis, const sp_cut *cut) {
  if (!(slot->open >> axis & 1) || !refines(p->mesh, cut, slot->spread.axes[axis])) return;
  sp_spread others = slot->spread;
  others.axes[axis] = NULL;
  if (!sp_independent(p->mesh, sp_tile_cut(p->mesh, &others), cut)) return;
  slot->spread.axes[axis] = cut;
  for (int i = 0; i < slot->links.count; i++) enqueue(p, slot->links.items[i]);
}

static void visit_pair(propagator *p, const link *l) {
  for (int axis = 0; axis < l->to->type->rank; axis++) {
    offer(p, l->to, axis, l->from->spread.axes[axis]);
    offer(p, l->from, axis, l->to->spread.axes[axis]);
  }
}

// Where cuts conflict, the result's win, and then the earlier operand's.
static void visit_instr(propagator *p, const link *l) {
  sp_factors factors = sp_factors_of(l->instr);
  const sp_cut *cuts[SP_FACTOR_LIMIT] = {0};
  int found[SP_FACTOR_LIMIT], count = 0;
  for (int tensor = 0; tensor < tensor_count(l); tensor++) {
    const sp_slot *slot = slot_at(p, l, tensor);
    for (int axis = 0; axis < slot->type->rank; axis++) {
      int factor = sp_factors_by_axis(&factors, tensor)[axis];
      const sp_cut *cut = slot->spread.axes[axis];
      if (!sp_factor_admits(&factors, factor, cut) || !refines(p->mesh, cut, cuts[factor]))
        continue;
      if (!cuts[factor]) found[count++] = factor;
      cuts[factor] = cut;
    }
  }
  for (int i = 0; i < count; i++)
    for (int tensor = 0; tensor < tensor_count(l); tensor++)
      for (int axis = 0; axis < slot_at(p, l, tensor)->type->rank; axis++)
        if (sp_factors_by_axis(&factors, tensor)[axis] == found[i])
          offer(p, slot_at(p, l, tensor), axis, cuts[found[i]]);
}

sp_slot **sp_propagate(sp_mesh *mesh, const sp_program *program, const sp_partitioning *how) {
  const sp_block *body = &program->body;
  propagator p = {mesh, SP_MESH_NEW(mesh, sp_slot *, program->id_limit)};
  for (int i = 0; i < body->parameters.count && !failed(&p); i++) {
    const sp_instr *x = body->parameters.items[i];
    p.slots[x->id] = fixed_slot(&p, &x->type, how->parameters ? &how->parameters[i] : NULL);
  }
  add_block(&p, body);
  for (int i = 0; how->results && i < body->results.count && !failed(&p); i++)
    request(&p, body->results.items[i], &how->results[i]);
  spread_manual_regions(&p);
  for (link *l; !failed(&p) && (l = dequeue(&p));) {
    if (!l->instr) visit_pair(&p, l);
    else if (!slot_at(&p, l, 0)->manual) visit_instr(&p, l);
  }
  return p.slots;
}
