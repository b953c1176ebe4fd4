#include "split/places.h"

#include <limits.h>

#include "base/numbers.h"
#include "split/loops.h"

enum { MOST_HOST_ELEMENTS = 16 };

typedef struct {
  int depth;
  const sp_instr *loop; // For a carried value.
  // The host can have it without waiting for the device's work in this pass through its block.
  bool is_early;
  bool is_wanted;  // It is early, and the host reads it.
  sp_instrs needs; // The values of its own block that it, or anything inside it, reads.
  int latest;      // The last phase in which it could run.
} facts;

typedef struct {
  bool runs_apart, failed;
  sp_arena scratch;
  sp_place *places; // By id.
  facts *of;        // The same.
  sp_instrs wanted; // Those whose sources are still to be marked.
  // By depth: the needs of the instruction or the block's end that the walk is in.
  sp_instrs *needs[SP_MAX_BLOCK_DEPTH + 1];
} placer;

static void push(placer *p, sp_instrs *list, const sp_instr *x) {
  p->failed |= !SP_PUSH(&p->scratch, list, (sp_instr *)x);
}

static sp_side side_of(const placer *p, const sp_instr *x) { return p->places[x->id].side; }

// ---- Sides ----

static bool is_small(const sp_instr *x) { return sp_type_elements(&x->type) <= MOST_HOST_ELEMENTS; }

// Floats are left to the device, whose rounding may differ from the host's.
static bool is_early(const placer *p, const sp_instr *x) {
  if (x->block_count || !is_small(x)) return false;
  if (side_of(p, x) == SP_AT_STOP || sp_is_made_anywhere(x)) return true;
  if (!sp_opcode_is(x->op, SP_IS_PURE) || !sp_dtype_in(x->type.dtype, SP_INTEGERS | SP_BOOLS))
    return false;
  for (int i = 0; i < x->operand_count; i++) {
    const facts *operand = &p->of[x->operands[i]->id];
    if (operand->depth == p->of[x->id].depth ? !operand->is_early : !is_small(x->operands[i]))
      return false;
  }
  return true;
}

// In a loop's body, a carried value is early only if its next value is.
static void find_early(placer *p, const sp_block *block, bool is_loop_body) {
  for (int i = 0; i < block->parameters.count; i++)
    p->of[block->parameters.items[i]->id].is_early = is_small(block->parameters.items[i]);
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < block->instrs.count; i++)
      p->of[block->instrs.items[i]->id].is_early = is_early(p, block->instrs.items[i]);
    for (int i = 0; is_loop_body && i < block->parameters.count; i++) {
      facts *carried = &p->of[block->parameters.items[i]->id];
      const facts *next = &p->of[block->results.items[i]->id];
      if (!carried->is_early || next->is_early || next->depth < carried->depth) continue;
      carried->is_early = false;
      changed = true;
    }
  }
}

static void want(placer *p, const sp_instr *x) {
  if (!p->of[x->id].is_early || p->of[x->id].is_wanted) return;
  p->of[x->id].is_wanted = true;
  push(p, &p->wanted, x);
}

static void choose_sides(placer *p, const sp_block *block, const sp_instr *owner, int depth) {
  const sp_instr *loop = owner && owner->op == SP_OP_WHILE ? owner : NULL;
  for (int i = 0; i < block->parameters.count; i++) {
    p->places[block->parameters.items[i]->id].side = SP_ON_HOST;
    p->of[block->parameters.items[i]->id] = (facts){depth, loop};
  }
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *x = block->instrs.items[i];
    bool is_from_stop = x->op == SP_OP_RESULT && side_of(p, x->operands[0]) == SP_AT_STOP;
    p->places[x->id].side = is_from_stop ? SP_ON_HOST : SP_ON_DEVICE;
    if (sp_needs_host(x, p->runs_apart)) p->places[x->id].side = SP_AT_STOP;
    p->of[x->id].depth = depth;
  }
  find_early(p, block, loop && block == &loop->blocks[1]);
  if (loop && block == &loop->blocks[0]) want(p, block->results.items[0]);
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *x = block->instrs.items[i];
    if (side_of(p, x) != SP_AT_STOP) continue;
    for (int j = 0; x->op != SP_OP_WHILE && j < x->operand_count; j++) want(p, x->operands[j]);
    for (int j = 0; j < x->block_count; j++) choose_sides(p, &x->blocks[j], x, depth + 1);
  }
}

static void move_wanted_to_host(placer *p) {
  while (p->wanted.count) {
    const sp_instr *x = p->wanted.items[--p->wanted.count], *loop = p->of[x->id].loop;
    if (loop) {
      const sp_instr *in_body = loop->blocks[1].parameters.items[x->attrs.index];
      if (!p->of[in_body->id].is_early) continue;
      want(p, loop->operands[x->attrs.index]);
      want(p, loop->blocks[1].results.items[x->attrs.index]);
    } else if (side_of(p, x) == SP_ON_DEVICE && !sp_is_made_anywhere(x)) {
      p->places[x->id].side = SP_ON_HOST;
      for (int i = 0; i < x->operand_count; i++) want(p, x->operands[i]);
    }
  }
}

// ---- Needs ----

bool sp_is_copied(const sp_place *places, const sp_instr *x) {
  if (places[x->id].side != SP_ON_DEVICE) return false;
  if (x->op == SP_OP_RESHAPE) x = x->operands[0];
  return places[x->id].side == SP_ON_DEVICE && (x->op == SP_OP_BROADCAST || x->op == SP_OP_IOTA);
}

static void note_needs(placer *p, sp_instr *const *values, int count, bool by_device) {
  for (int i = 0; i < count; i++) {
    const sp_instr *x = values[i];
    while (x && by_device && sp_is_copied(p->places, x))
      x = x->operand_count ? x->operands[0] : NULL;
    if (x && !sp_is_made_anywhere(x) && side_of(p, x) != SP_INSIDE_DEVICE)
      push(p, p->needs[p->of[x->id].depth], x);
  }
}

static void note_needs_inside(placer *p, const sp_instr *x) {
  note_needs(p, x->operands, x->operand_count, true);
  for (int i = 0; i < x->block_count; i++) {
    const sp_block *block = &x->blocks[i];
    for (int j = 0; j < block->instrs.count; j++) note_needs_inside(p, block->instrs.items[j]);
    note_needs(p, block->results.items, block->results.count, true);
  }
}

// ---- Phases ----

// Gives each instruction its first possible phase, and returns the block's last.
static int find_earliest(placer *p, const sp_block *block) {
  int stops = 0;
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *x = block->instrs.items[i];
    const sp_instrs *needs = &p->of[x->id].needs;
    int *phase = &p->places[x->id].phase;
    for (int j = 0; j < needs->count; j++) {
      const sp_place *need = &p->places[needs->items[j]->id];
      *phase = (int)sp_max_i64(*phase, need->phase + (need->side == SP_AT_STOP));
    }
    if (side_of(p, x) == SP_AT_STOP) *phase = stops++;
    p->of[x->id].latest = INT_MAX;
  }
  return stops;
}

static void need_by(placer *p, const sp_instrs *needs, int phase) {
  for (int i = 0; i < needs->count; i++) {
    facts *need = &p->of[needs->items[i]->id];
    need->latest = (int)sp_min_i64(need->latest, phase);
    p->places[needs->items[i]->id].is_live = true;
  }
}

static void find_latest(placer *p, const sp_block *block) {
  for (int i = block->instrs.count - 1; i >= 0; i--) {
    sp_place *place = &p->places[block->instrs.items[i]->id];
    facts *own = &p->of[block->instrs.items[i]->id];
    place->is_live |= place->side == SP_AT_STOP;
    if (place->side != SP_ON_DEVICE) own->latest = place->phase;
    if (place->is_live) need_by(p, &own->needs, own->latest);
  }
}

static bool runs_on_device(const placer *p, const sp_instr *x) {
  return side_of(p, x) == SP_ON_DEVICE && p->places[x->id].is_live;
}

// The nearest phases that have a segment; either may be the phase itself.
typedef struct {
  int before, after;
  int ready; // The first phase in which all that cannot run later than this one could run.
} neighbours;

// A phase has a segment only if something that cannot wait could not run in the segment before.
// That makes them as few as can be. NULL without memory.
static const neighbours *open_segments(placer *p, const sp_block *block, int last) {
  neighbours *phases = SP_NEW(&p->scratch, neighbours, last + 1);
  if (!phases) return NULL;
  for (int phase = 0; phase <= last; phase++) phases[phase].ready = -1;
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *x = block->instrs.items[i];
    if (!runs_on_device(p, x)) continue;
    int *ready = &phases[p->of[x->id].latest].ready;
    *ready = (int)sp_max_i64(*ready, p->places[x->id].phase);
  }
  for (int phase = 0, open = -1; phase <= last; phase++)
    open = phases[phase].before = phases[phase].ready > open ? phase : open;
  for (int phase = last, open = last; phase >= 0; phase--)
    open = phases[phase].after = phases[phase].before == phase ? phase : open;
  return phases;
}

// Work joins its users, where XLA can fuse it and an update can take its variable's memory, unless
// something larger would then have to wait in memory.
static bool runs_late(const placer *p, const sp_instr *x) {
  if (x->block_count || x->op == SP_OP_RESULT) return false;
  const sp_instrs *needs = &p->of[x->id].needs;
  for (int i = 0; i < needs->count; i++)
    if (side_of(p, needs->items[i]) == SP_ON_DEVICE &&
        sp_type_bytes(&needs->items[i]->type) > sp_type_bytes(&x->type))
      return false;
  return true;
}

static void note_reader(placer *p, const sp_instrs *needs, sp_side side, int phase) {
  need_by(p, needs, phase);
  for (int i = 0; i < needs->count; i++) {
    sp_place *need = &p->places[needs->items[i]->id];
    need->needed_until = (int)sp_max_i64(need->needed_until, phase + (side == SP_AT_STOP));
  }
}

static void choose_phases(placer *p, const sp_block *block, const sp_instrs *yielded) {
  int last = find_earliest(p, block);
  need_by(p, yielded, last);
  find_latest(p, block);
  const neighbours *phases = open_segments(p, block, last);
  p->failed |= !phases;
  if (!phases) return;
  note_reader(p, yielded, SP_AT_STOP, last);
  for (int i = block->instrs.count - 1; i >= 0; i--) {
    const sp_instr *x = block->instrs.items[i];
    sp_place *place = &p->places[x->id];
    if (!place->is_live) continue;
    if (place->side == SP_ON_DEVICE)
      place->phase =
          runs_late(p, x) ? phases[p->of[x->id].latest].before : phases[place->phase].after;
    note_reader(p, &p->of[x->id].needs, place->side, place->phase);
  }
}

static void schedule(placer *p, const sp_block *block, int depth) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *x = block->instrs.items[i];
    p->needs[depth] = &p->of[x->id].needs;
    if (side_of(p, x) == SP_ON_DEVICE) {
      note_needs_inside(p, x);
      continue;
    }
    note_needs(p, x->operands, x->operand_count, false);
    for (int j = 0; j < x->block_count; j++) schedule(p, &x->blocks[j], depth + 1);
  }
  sp_instrs yielded = {0};
  p->needs[depth] = &yielded;
  note_needs(p, block->results.items, block->results.count, false);
  p->needs[depth] = NULL;
  if (!p->failed) choose_phases(p, block, &yielded);
}

const sp_place *sp_find_places(const sp_program *program, bool runs_apart, sp_arena *arena) {
  placer p = {runs_apart, .places = SP_NEW(arena, sp_place, program->id_limit)};
  p.of = SP_NEW(&p.scratch, facts, program->id_limit);
  p.failed = !p.places || !p.of;
  if (!p.failed) {
    choose_sides(&p, &program->body, NULL, 0);
    move_wanted_to_host(&p);
    schedule(&p, &program->body, 0);
  }
  sp_arena_free(&p.scratch);
  return p.failed ? NULL : p.places;
}
