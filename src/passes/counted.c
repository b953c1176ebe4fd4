#include "passes/counted.h"

#include "passes/rewriter.h"

int64_t sp_exact_trips(const sp_instr *loop) {
  sp_loop_parts parts = sp_parts_of_loop(loop);
  sp_trips trips = sp_count_trips(&(sp_builder){0}, &parts, false);
  return trips.exact ? trips.most : -1;
}

// The scalar i in starts = [i, 0, ...], or NULL.
static sp_value first_start(sp_value starts) {
  if (starts->op == SP_OP_PAD && !starts->attrs.lattice.start[0] &&
      sp_type_elements(&starts->operands[0]->type) == 1)
    starts = starts->operands[0];
  return starts->op == SP_OP_RESHAPE ? starts->operands[0] : NULL;
}

int sp_direction_through_rows(const sp_instr *loop, int64_t trips, const sp_instr *access) {
  sp_type row = access->operands[0]->type;
  const sp_instr *slice = access->op == SP_OP_DYNAMIC_SLICE ? access : access->operands[1];
  if (!row.rank || row.dims[0] != trips) return 0;
  row.dims[0] = 1;
  // The other starts do not matter: a whole row clamps them to zero.
  sp_value index = first_start(access->operands[access->operand_count - 1]);
  sp_loop_parts parts = sp_parts_of_loop(loop);
  sp_progression rows;
  if (!sp_same_dims(&slice->type, &row) || !index || !sp_progression_in_body(&parts, index, &rows))
    return 0;
  if (rows.step == 1) return rows.start == 0;
  return -(rows.step == -1 && rows.start == trips - 1);
}
