// Ordering a block so that puts come early and takes late, and cutting it into legs and buckets.
//
// A *wave* is a run of crossings, in the program's order, of which none needs another's result. All
// of a wave's puts come before any of its takes, so they can share messages. An instruction's
// *depth* is the number of waves that it must await, and then the number of costly instructions
// that lead to it. Sorting by depth leaves each put right behind what computes its operand.
//
// No take comes before the put of a crossing that the program has earlier. So even replicas whose
// programs sort differently cannot wait for each other in a circle.
#include <stdlib.h>

#include "base/numbers.h"
#include "cpu/absorb.h"
#include "cpu/hosts/itinerary.h"

enum { WAVE_SHIFT = 32, MOST_OPEN_BUCKETS = 8 };

typedef struct {
  int64_t depth; // Of the deepest outer value that it uses.
  bool has_host_call, has_collective, has_crossing;
} contents;

typedef struct {
  sp_instr *instr;
  int position;
  int64_t depth, wave;
  enum { COMPUTES, WAITS, ENDS_LEG } role;
} entry;

typedef struct {
  sp_program *program;
  sp_itinerary *itinerary;
  const sp_collective *const *written;
  int written_count;
  sp_arena scratch;
  int64_t *depths; // By id; zero outside the block in hand.
  int64_t *needed; // By id: one more than the depth of its shallowest user, or 0.
} planner;

static const sp_host_port *port_of(const planner *p, const sp_instr *instr) {
  return sp_is_port(instr) ? sp_port_of(p->itinerary, instr) : NULL;
}

static sp_crossing *crossing_put_by(const planner *p, const sp_instr *instr) {
  const sp_host_port *port = port_of(p, instr);
  return port && port->kind == SP_PORT_PUT ? port->crossing : NULL;
}

// NULL for the all_reduce that combines a crossing's lanes, which only some hosts have.
static const sp_collective *local_collective(const planner *p, const sp_instr *instr) {
  return instr->id < p->written_count ? p->written[instr->id] : NULL;
}

// ---- Depths ----

static void note_uses(const planner *p, sp_instr *const *values, int count, contents *out) {
  for (int i = 0; i < count; i++) out->depth = sp_max_i64(out->depth, p->depths[values[i]->id]);
}

static void inspect(const planner *p, const sp_instr *instr, contents *out) {
  note_uses(p, instr->operands, instr->operand_count, out);
  out->has_host_call |= instr->op == SP_OP_HOST_CALL;
  out->has_crossing |= sp_is_port(instr);
  out->has_collective |= sp_is_port(instr) || local_collective(p, instr);
  for (int i = 0; i < instr->block_count; i++) {
    const sp_block *block = &instr->blocks[i];
    for (int j = 0; j < block->instrs.count; j++) inspect(p, block->instrs.items[j], out);
    note_uses(p, block->results.items, block->results.count, out);
  }
}

typedef struct {
  int64_t wave;
  int64_t barrier;   // Of the last host call, or loop or branch that waits. No port passes it.
  int64_t last_sent; // Of any put, or collective within hosts.
  int64_t next_take, last_take;
} depth_marks;

static int64_t take_depth(int64_t put, int64_t wave) {
  int64_t next = (int64_t)1 << WAVE_SHIFT;
  return sp_max_i64(put, wave << WAVE_SHIFT) + next;
}

static entry measure(const planner *p, sp_instr *instr, int position, depth_marks *marks) {
  contents inside = {0};
  inspect(p, instr, &inside);
  bool is_costly = sp_is_product(instr->op) || instr->op == SP_OP_REDUCE || instr->block_count;
  entry e = {instr, position, inside.depth + is_costly, .role = WAITS};
  bool puts = crossing_put_by(p, instr);
  if (puts) {
    e.depth = sp_max_i64(e.depth, marks->barrier);
  } else if (sp_is_port(instr)) {
    e.depth = marks->next_take;
    marks->last_take = sp_max_i64(marks->last_take, e.depth);
    return e;
  } else if (local_collective(p, instr)) {
    e.depth = sp_max_i64(e.depth, marks->last_sent);
  } else if (inside.has_host_call || inside.has_collective) {
    e.depth = marks->barrier = sp_max_i64(e.depth, sp_max_i64(marks->last_sent, marks->last_take));
    if (inside.has_collective) e.role = ENDS_LEG;
  } else {
    e.role = COMPUTES;
    return e;
  }
  marks->last_sent = sp_max_i64(marks->last_sent, e.depth);
  e.wave = marks->wave = marks->last_sent >> WAVE_SHIFT;
  if (puts) marks->next_take = take_depth(e.depth, e.wave);
  return e;
}

static void note_need(int64_t *needed, sp_instr *const *values, int count, int64_t depth) {
  for (int i = 0; i < count; i++)
    if (!needed[values[i]->id] || depth < needed[values[i]->id]) needed[values[i]->id] = depth + 1;
}

static void note_needs(int64_t *needed, const sp_instr *user, int64_t depth) {
  note_need(needed, user->operands, user->operand_count, depth);
  for (int i = 0; i < user->block_count; i++) {
    const sp_block *block = &user->blocks[i];
    for (int j = 0; j < block->instrs.count; j++) note_needs(needed, block->instrs.items[j], depth);
    note_need(needed, block->results.items, block->results.count, depth);
  }
}

// Cheap values stay beside their users, as in the program, so that they still form bands with them.
static void delay_cheap_values(const planner *p, entry *entries, int count) {
  for (int i = 0; i < count; i++) p->needed[entries[i].instr->id] = 0;
  for (int i = count - 1; i >= 0; i--) {
    const sp_instr *instr = entries[i].instr;
    if (sp_opcode_is(instr->op, SP_IS_ELEMENTWISE | SP_IS_VIEW) && p->needed[instr->id])
      entries[i].depth = p->needed[instr->id] - 1;
    note_needs(p->needed, instr, entries[i].depth);
  }
}

static int by_depth(const void *left, const void *right) {
  const entry *a = left, *b = right;
  return a->depth != b->depth ? (a->depth > b->depth) - (a->depth < b->depth)
                              : a->position - b->position;
}

// ---- Buckets ----

typedef struct {
  const sp_crossing *first;
  int64_t wave;
  int count;
  size_t bytes;
  int number; // In the order of leaving; -1 until it is known.
} draft;

static bool can_join(const draft *bucket, const sp_crossing *crossing, int64_t wave) {
  const sp_collective *a = bucket->first->collective, *b = crossing->collective;
  if (bucket->wave != wave || bucket->bytes >= SP_BUCKET_BYTES || a->function != b->function ||
      bucket->first->dtype != crossing->dtype || a->groups.size != b->groups.size)
    return false;
  for (int i = 0; i < a->groups.count * a->groups.size; i++)
    if (a->groups.members[i] != b->groups.members[i]) return false;
  return true;
}

// `open` holds the buckets that were last added to, the latest first.
static draft *choose_bucket(draft **open, draft *fresh, int64_t wave) {
  int i = 0;
  while (i < MOST_OPEN_BUCKETS && open[i] && !can_join(open[i], fresh->first, wave)) i++;
  draft *chosen = i < MOST_OPEN_BUCKETS && open[i] ? open[i] : fresh;
  for (i = i < MOST_OPEN_BUCKETS ? i : i - 1; i; i--) open[i] = open[i - 1];
  return open[0] = chosen;
}

// The entries are sorted. Buckets leave in the order of their last puts.
static sp_status *fill_buckets(planner *p, const entry *entries, int count, sp_leg *leg) {
  draft *drafts = SP_NEW(&p->scratch, draft, leg->crossings.count), *open[MOST_OPEN_BUCKETS] = {0};
  if (!drafts) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    sp_crossing *crossing = crossing_put_by(p, entries[i].instr);
    if (!crossing) continue;
    draft *bucket = &drafts[crossing->number];
    *bucket = (draft){crossing, entries[i].wave, .number = -1};
    if (crossing->collective->op == SP_OP_ALL_REDUCE && crossing->bytes < SP_BUCKET_BYTES &&
        sp_optimises(p->itinerary->settings, SP_OPT_BUCKET))
      bucket = choose_bucket(open, bucket, entries[i].wave);
    crossing->bucket = (int)(bucket - drafts);
    crossing->offset = bucket->bytes;
    bucket->bytes += crossing->bytes;
    leg->buckets.count += !bucket->count++;
  }
  int number = leg->buckets.count;
  leg->buckets.items = SP_NEW(&p->program->arena, sp_bucket, number);
  if (!leg->buckets.items) return sp_out_of_memory();
  for (int i = count - 1; i >= 0; i--) {
    sp_crossing *crossing = crossing_put_by(p, entries[i].instr);
    if (!crossing) continue;
    draft *bucket = &drafts[crossing->bucket];
    if (bucket->number < 0) bucket->number = --number;
    leg->buckets.items[bucket->number] = (sp_bucket){bucket->first, bucket->count, bucket->bytes};
    crossing->bucket = bucket->number;
  }
  return NULL;
}

// ---- Legs ----

// The entries are in the program's order.
static sp_status *list_collectives(const planner *p, const entry *entries, int count, sp_leg *leg) {
  sp_arena *arena = &p->program->arena;
  for (int i = 0; i < count; i++) {
    sp_crossing *crossing = crossing_put_by(p, entries[i].instr);
    const sp_collective *collective =
        crossing ? crossing->collective : local_collective(p, entries[i].instr);
    if (!collective) continue;
    if (crossing) crossing->number = leg->crossings.count;
    if (!SP_PUSH(arena, &leg->collectives, collective) ||
        (crossing && !SP_PUSH(arena, &leg->crossings, crossing)))
      return sp_out_of_memory();
    leg->collectives_hash = sp_mix(leg->collectives_hash, collective->hash);
  }
  return NULL;
}

static uint64_t hash_order(const planner *p, const entry *entries, int count) {
  uint64_t hash = 0;
  for (int i = 0; i < count; i++) {
    if (entries[i].role == COMPUTES) continue;
    const sp_host_port *port = port_of(p, entries[i].instr);
    hash = sp_mix(hash, port ? port->kind : (uint64_t)entries[i].instr->op << 8);
    if (port)
      hash =
          sp_mix(sp_mix(hash, (uint64_t)port->crossing->number), (uint64_t)port->crossing->bucket);
  }
  return hash;
}

// Appends a straight run to the block. Sets *leg if it is one.
static sp_status *append_run(planner *p, entry *entries, int count, sp_block *block, sp_leg **leg) {
  sp_arena *arena = &p->program->arena;
  bool crosses = false;
  for (int i = 0; i < count; i++) crosses |= sp_is_port(entries[i].instr);
  if (crosses) {
    if (!(*leg = SP_NEW(arena, sp_leg, 1))) return sp_out_of_memory();
    SP_TRY(list_collectives(p, entries, count, *leg));
    qsort(entries, (size_t)count, sizeof *entries, by_depth);
    SP_TRY(fill_buckets(p, entries, count, *leg));
    (*leg)->order_hash = hash_order(p, entries, count);
    sp_instr *enter =
        sp_create_port(p->program, p->itinerary, (sp_host_port){SP_PORT_ENTER, *leg}, NULL, NULL);
    if (!enter || !SP_PUSH(arena, &block->instrs, enter)) return sp_out_of_memory();
  }
  for (int i = 0; i < count; i++)
    if (!SP_PUSH(arena, &block->instrs, entries[i].instr)) return sp_out_of_memory();
  return NULL;
}

static sp_status *plan_block(planner *p, sp_block *block) {
  sp_instrs old = block->instrs;
  entry *entries = SP_NEW(&p->scratch, entry, old.count);
  if (!entries) return sp_out_of_memory();
  block->instrs = (sp_instrs){0};
  depth_marks marks = {0};
  for (int i = 0; i < old.count; i++) {
    entries[i] = measure(p, old.items[i], i, &marks);
    p->depths[old.items[i]->id] = entries[i].depth;
  }
  for (int i = 0; i < old.count; i++) p->depths[old.items[i]->id] = 0;
  delay_cheap_values(p, entries, old.count);

  sp_leg *last = NULL;
  for (int first = 0, end = 0; end <= old.count; end++) {
    if (end < old.count && entries[end].role != ENDS_LEG) continue;
    SP_TRY(append_run(p, entries + first, end - first, block, &last));
    if (end == old.count) break;
    contents inside = {0};
    inspect(p, old.items[end], &inside);
    if (inside.has_crossing) last = NULL;
    if (!SP_PUSH(&p->program->arena, &block->instrs, old.items[end])) return sp_out_of_memory();
    first = end + 1;
  }
  if (last) last->is_last = block == &p->program->body;
  for (int i = 0; i < old.count; i++)
    for (int j = 0; j < old.items[i]->block_count; j++)
      SP_TRY(plan_block(p, &old.items[i]->blocks[j]));
  return NULL;
}

sp_status *sp_form_legs(sp_program *program, const sp_collective *const *written, int written_count,
                        sp_itinerary *itinerary) {
  planner p = {program, itinerary, written, written_count};
  p.depths = SP_NEW(&p.scratch, int64_t, program->id_limit);
  p.needed = SP_NEW(&p.scratch, int64_t, program->id_limit);
  sp_status *status = p.depths && p.needed ? plan_block(&p, &program->body) : sp_out_of_memory();
  sp_arena_free(&p.scratch);
  return status;
}
