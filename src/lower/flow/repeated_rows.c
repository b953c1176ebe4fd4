#include "lower/flow/repeated_rows.h"

static bool is_zero(sp_value x) {
  return x->op == SP_OP_CONSTANT && x->type.dtype == SP_I32 && !sp_tensor_int(x->value, 0);
}

sp_value sp_repeated_row(sp_value rows) {
  if (rows->op != SP_OP_BROADCAST) return NULL;
  sp_value row = rows->operands[0];
  if (row->type.rank != rows->type.rank - 1) return NULL;
  if (!row->type.rank) return row->type.dtype == SP_I32 && !is_zero(row) ? row : NULL;
  for (int axis = 0; axis < row->type.rank; axis++)
    if (rows->attrs.map[axis] != axis + 1 || row->type.dims[axis] != rows->type.dims[axis + 1])
      return NULL;
  return row;
}

static sp_value before_reshaping(sp_value x) { return x->op == SP_OP_RESHAPE ? x->operands[0] : x; }

// What a value of the body is outside the loop, or NULL if it may differ between trips.
static sp_value invariant_value(const sp_loop_parts *loop, sp_value x) {
  if (x->op == SP_OP_CONSTANT || x->id < loop->first_id) return x;
  int index = x->attrs.index;
  const sp_block *body = loop->body;
  bool unchanged = x->op == SP_OP_PARAMETER && index < body->parameters.count &&
                   body->parameters.items[index] == x && body->results.items[index] == x;
  return unchanged ? loop->initial[index] : NULL;
}

sp_value sp_repeat_pushed_row(sp_builder *b, const sp_loop_parts *loop, int index) {
  sp_instr *const *parameters = loop->body->parameters.items;
  sp_value update = loop->body->results.items[index];
  int64_t step;
  if (update->op != SP_OP_DYNAMIC_UPDATE_SLICE || update->operands[0] != parameters[index] ||
      !sp_step_of(loop, index - 1, &step) || step != 1 || !is_zero(loop->initial[index - 1]))
    return NULL;
  sp_value starts = update->operands[2];
  if (before_reshaping(starts->op == SP_OP_PAD ? starts->operands[0] : starts) !=
      parameters[index - 1])
    return NULL;
  sp_value value = invariant_value(loop, before_reshaping(update->operands[1]));
  if (!value) return NULL;
  sp_type row = {update->type.dtype, update->type.rank - 1};
  for (int axis = 0; axis < row.rank; axis++) row.dims[axis] = update->type.dims[axis + 1];
  return sp_broadcast_to(b, sp_reshape(b, value, &row), &update->type);
}
