// Moving work on the rows of a large value up to where they are computed, so that it forms a band.
#include "cpu/band.h"
#include "passes/passes.h"

typedef struct {
  int missing; // Reads of units that have no place yet.
  bool keeps_rows, placed;
  SP_VECTOR(int) readers; // Those that keep rows, once for each read.
} unit_facts;

typedef struct {
  const sp_schedule *schedule;
  const sp_block *block;
  const sp_unit *units;
  unit_facts *facts;
  int *order, placed;
} orderer;

// The unit of this block that computes the value, or -1.
static int unit_of(const orderer *o, const sp_instr *value) {
  const sp_value_plan *plan = &o->schedule->values[value->id];
  return plan->block == o->block && value->op != SP_OP_PARAMETER ? plan->unit : -1;
}

static bool is_large(const sp_unit *unit) {
  const sp_instr *first = unit->instrs[0];
  return first->operand_count && (sp_type_bytes(&first->type) >= SP_LEAST_BAND_BYTES ||
                                  sp_type_bytes(&first->operands[0]->type) >= SP_LEAST_BAND_BYTES);
}

static bool note_reads(const orderer *o, int reader, sp_arena *arena) {
  const sp_unit *unit = &o->units[reader];
  unit_facts *own = &o->facts[reader];
  own->keeps_rows = sp_runs_in_loop(unit->instrs[0]) || sp_keeps_rows(unit->instrs[0]);
  for (int i = 0; i < unit->count && own->keeps_rows; i++)
    for (int j = 0; j < unit->instrs[i]->operand_count; j++) {
      const sp_instr *operand = unit->instrs[i]->operands[j];
      int writer = unit_of(o, operand);
      if (writer < 0 || writer == reader) continue;
      own->missing++;
      // The complement marks a read that must wait for all the rows.
      if (!SP_PUSH(arena, &o->facts[writer].readers, sp_keeps_rows(operand) ? reader : ~reader))
        return false;
    }
  return true;
}

static void place(orderer *o, int unit) {
  o->facts[unit].placed = true;
  o->order[o->placed++] = unit;
}

// Places the unit and, if it starts a band, the readers of its rows that this makes ready.
static void place_with_readers(orderer *o, int first) {
  bool pulls = o->facts[first].keeps_rows && is_large(&o->units[first]) &&
               !sp_opcode_is(o->units[first].instrs[0]->op, SP_IS_VIEW);
  int next = o->placed;
  for (place(o, first); next < o->placed; next++) {
    const unit_facts *writer = &o->facts[o->order[next]];
    for (int i = 0; i < writer->readers.count; i++) {
      int read = writer->readers.items[i], reader = read < 0 ? ~read : read;
      if (!--o->facts[reader].missing && pulls && read >= 0) place(o, reader);
    }
  }
}

sp_status *sp_order_for_bands(const sp_schedule *schedule, const sp_block *block, sp_arena *arena,
                              sp_block_schedule *out) {
  int count = out->units.count;
  orderer o = {schedule, block,
               sp_arena_copy(arena, out->units.items, (size_t)count, sizeof(sp_unit)),
               SP_NEW(arena, unit_facts, count), SP_NEW(arena, int, count)};
  if (!o.units || !o.facts || !o.order) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    if (!note_reads(&o, i, arena)) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    if (!o.facts[i].placed) place_with_readers(&o, i);
  for (int i = 0; i < count; i++) {
    const sp_unit *unit = &o.units[o.order[i]];
    out->units.items[i] = *unit;
    for (int j = 0; j < unit->count; j++) schedule->values[unit->instrs[j]->id].unit = i;
  }
  return NULL;
}
