// The records behind --explain-sharding.
#include "spmd/partitioner.h"

#define RECORD(p, list, ...)                                                                       \
  do {                                                                                             \
    if (!SP_PUSH(&(p)->b->program->arena, &(p)->report->list, __VA_ARGS__))                        \
      sp_fail_with((p)->b, sp_out_of_memory());                                                    \
  } while (0)

static bool is_wanted(const sp_partitioner *p) { return p->report && !sp_failed(p->b); }

void sp_report_value(sp_partitioner *p, const sp_instr *old) {
  if (!is_wanted(p)) return;
  const sp_slot *slot = p->slots[old->id];
  bool is_argument = old->op == SP_OP_PARAMETER && !p->place.block;
  if (!is_argument && (slot->manual || (int64_t)sp_type_bytes(&old->type) < p->least_bytes)) return;
  sp_sharded_value value = {old->origin, old->origin_op, is_argument ? old->attrs.index : -1,
                            old->type, sp_tiles_of_spread(&p->mesh, &slot->spread)};
  RECORD(p, values, value);
}

void sp_report_exchange(sp_partitioner *p, sp_value collective, bool requested) {
  if (!is_wanted(p)) return;
  sp_exchange exchange = {
      .origin = collective->origin,
      .origin_op = collective->origin_op,
      .op = collective->op,
      .group_size = collective->attrs.groups.size,
      .bytes = sp_max_i64((int64_t)sp_type_bytes(&collective->type),
                          (int64_t)sp_type_bytes(&collective->operands[0]->type)),
      .requested = requested,
      .in_loop = p->place.in_loop,
  };
  RECORD(p, exchanges, exchange);
}

void sp_report_fallback(sp_partitioner *p, const sp_instr *old, const sp_type *operand, int axis) {
  if (!is_wanted(p)) return;
  sp_fallback fallback = {old->origin, old->origin_op, sp_instr_name(old), *operand, axis};
  RECORD(p, fallbacks, fallback);
}
