// Fusion by levels.
//
// An edge is fusible if an elementwise value feeds a loop instruction over the same space. Any
// other edge puts its user on a later level. Instructions take the earliest level they can; then
// elementwise ones move to the latest, which is next to their first user. Within a level only
// fusible edges are left, so any grouping there is free of cycles, and neighbours that share a
// value become one loop.
//
// An update runs as late as it can, after the other reads of its operand, so that it needs no copy.
#include <limits.h>
#include <stdlib.h>

#include "cpu/band.h"
#include "kernels/loop.h"

// An instruction adds at most itself and three loads to a loop.
enum { MOST_MEMBERS = SP_LOOP_MAX_VALUES / 4, REMEMBERED_READERS = 4 };

// One for each instruction of the block, in its order.
typedef struct {
  sp_instr *instr;
  int position, level;
  int latest; // The last level that its users allow.
  int leader; // Of its group, in a union-find forest.
  // The positions, plus one, of loop instructions on different levels that read it from memory.
  int readers[REMEMBERED_READERS];
} member;

typedef struct {
  sp_value_plan *values;
  const sp_block *block;
  member *members;
  bool fuses, in_lockstep;
} fuser;

// While a block is fused, `unit` holds each value's position in it.
static member *member_of(const fuser *f, const sp_instr *instr) {
  const sp_value_plan *plan = &f->values[instr->id];
  return plan->block == f->block && instr->op != SP_OP_PARAMETER ? &f->members[plan->unit] : NULL;
}

static bool is_fusible(const fuser *f, const sp_instr *producer, const sp_instr *user) {
  return f->fuses && sp_opcode_is(producer->op, SP_IS_ELEMENTWISE) && sp_runs_in_loop(user) &&
         f->values[producer->id].varying == f->values[user->id].varying;
}

static int input_count(const fuser *f, const sp_instr *instr) {
  return instr->operand_count + f->values[instr->id].captures.count;
}

static const sp_instr *input_of(const fuser *f, const sp_instr *instr, int i) {
  return i < instr->operand_count ? instr->operands[i]
                                  : f->values[instr->id].captures.items[i - instr->operand_count];
}

static bool may_wait_for_others(const fuser *f, const sp_instr *instr) {
  return instr->block_count || instr->op == SP_OP_HOST_CALL ||
         (sp_opcode_is(instr->op, SP_IS_COLLECTIVE) && !f->in_lockstep);
}

// Puts wait for nothing and may share a level, so that many of them hold no work back.
static int levels_after_last_wait(const sp_instr *instr) {
  return !sp_is_port(instr) || !instr->operand_count;
}

static void assign_earliest_levels(const fuser *f, bool keep_waits_in_order) {
  int last_waiting_level = -1;
  for (int position = 0; position < f->block->instrs.count; position++) {
    sp_instr *instr = f->block->instrs.items[position];
    int level = 0;
    for (int i = 0; i < input_count(f, instr); i++) {
      const member *input = member_of(f, input_of(f, instr, i));
      int earliest = input ? input->level + !is_fusible(f, input->instr, instr) : 0;
      if (earliest > level) level = earliest;
    }
    if (keep_waits_in_order && may_wait_for_others(f, instr)) {
      if (level <= last_waiting_level) level = last_waiting_level + levels_after_last_wait(instr);
      last_waiting_level = level;
    }
    f->values[instr->id].unit = position;
    f->members[position] = (member){instr, position, level, INT_MAX, position};
  }
}

static void lower_latest(member *input, int latest) {
  if (input && latest < input->latest) input->latest = latest;
}

static void delay_elementwise(const fuser *f) {
  for (int position = f->block->instrs.count - 1; position >= 0; position--) {
    member *user = &f->members[position];
    if (sp_opcode_is(user->instr->op, SP_IS_ELEMENTWISE) && user->latest != INT_MAX)
      user->level = user->latest;
    for (int i = 0; i < input_count(f, user->instr); i++) {
      member *input = member_of(f, input_of(f, user->instr, i));
      if (input) lower_latest(input, user->level - !is_fusible(f, input->instr, user->instr));
    }
  }
}

static bool is_update(const sp_instr *instr) {
  return instr->op == SP_OP_DYNAMIC_UPDATE_SLICE || instr->op == SP_OP_SCATTER;
}

// The updates' operands keep their levels, and so stay in the loops that they are in.
static void delay_updates(const fuser *f) {
  for (int position = 0; position < f->block->instrs.count; position++)
    f->members[position].latest = INT_MAX;
  for (int position = f->block->instrs.count - 1; position >= 0; position--) {
    member *user = &f->members[position];
    if (is_update(user->instr)) user->level = user->latest;
    for (int i = 0; i < input_count(f, user->instr); i++)
      lower_latest(member_of(f, input_of(f, user->instr, i)), user->level - 1);
  }
}

static int leader_of(const fuser *f, int position) {
  member *members = f->members;
  while (members[position].leader != position)
    position = members[position].leader = members[members[position].leader].leader;
  return position;
}

// The earlier leader leads, so groups keep the order of their first members.
static void unite(const fuser *f, const member *a, const member *b) {
  if (a->level != b->level || f->values[a->instr->id].varying != f->values[b->instr->id].varying)
    return;
  int first = leader_of(f, a->position), second = leader_of(f, b->position);
  f->members[first > second ? first : second].leader = first < second ? first : second;
}

static void join_other_readers(const fuser *f, member *input, const member *user) {
  int *reader = input->readers, *last = reader + REMEMBERED_READERS - 1;
  while (reader < last && *reader && f->members[*reader - 1].level != user->level) reader++;
  if (*reader) unite(f, &f->members[*reader - 1], user);
  *reader = user->position + 1;
}

static void form_groups(const fuser *f) {
  for (int position = 0; position < f->block->instrs.count; position++) {
    const member *user = &f->members[position];
    for (int i = 0; i < user->instr->operand_count && sp_runs_in_loop(user->instr); i++) {
      member *input = member_of(f, user->instr->operands[i]);
      if (!input) continue;
      if (input->level == user->level) {
        unite(f, input, user);
      } else if (input->instr->op != SP_OP_BROADCAST) { // Sharing a broadcast saves no reading.
        join_other_readers(f, input, user);
      }
    }
  }
  for (int position = 0; position < f->block->instrs.count; position++)
    f->members[position].leader = leader_of(f, position);
}

static int by_level_and_group(const void *left, const void *right) {
  const member *a = left, *b = right;
  if (a->level != b->level) return a->level - b->level;
  if (is_update(a->instr) != is_update(b->instr)) return is_update(a->instr) ? 1 : -1;
  return a->leader != b->leader ? a->leader - b->leader : a->position - b->position;
}

// A group is cut where it grows too long, and where a reduction has other axes than an earlier one.
static sp_status *cut_into_units(const fuser *f, sp_arena *arena, sp_block_schedule *out) {
  sp_instr **order = SP_NEW(arena, sp_instr *, f->block->instrs.count);
  if (!order) return sp_out_of_memory();
  const sp_instr *reduction = NULL;
  for (int i = 0; i < f->block->instrs.count; i++) {
    sp_instr *instr = order[i] = f->members[i].instr;
    bool reduces = instr->op == SP_OP_REDUCE;
    bool joins = i && f->members[i].leader == f->members[i - 1].leader &&
                 out->units.items[out->units.count - 1].count < MOST_MEMBERS &&
                 !(reduces && reduction && reduction->attrs.axes != instr->attrs.axes);
    if (!joins) {
      reduction = NULL;
      if (!SP_PUSH(arena, &out->units, (sp_unit){&order[i], 0})) return sp_out_of_memory();
    }
    if (reduces) reduction = instr;
    out->units.items[out->units.count - 1].count++;
    f->values[instr->id].unit = out->units.count - 1;
  }
  return NULL;
}

sp_status *sp_fuse_block(const sp_schedule *schedule, const sp_block *block,
                         bool keep_waits_in_order, sp_arena *arena, sp_block_schedule *out) {
  fuser f = {schedule->values, block, SP_NEW(arena, member, block->instrs.count),
             sp_optimises(schedule->settings, SP_OPT_FUSE), schedule->lanes > 1};
  if (!f.members) return sp_out_of_memory();
  assign_earliest_levels(&f, keep_waits_in_order);
  delay_elementwise(&f);
  delay_updates(&f);
  if (f.fuses) form_groups(&f);
  qsort(f.members, (size_t)block->instrs.count, sizeof(member), by_level_and_group);
  SP_TRY(cut_into_units(&f, arena, out));
  if (!sp_optimises(schedule->settings, SP_OPT_BAND)) return NULL;
  return sp_order_for_bands(schedule, block, arena, out);
}
