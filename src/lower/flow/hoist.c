#include "lower/flow/hoist.h"

typedef struct {
  sp_value buffer; // NULL if the branches share none.
  sp_value update; // Any branch's; NULL if none has one.
  int slice_index; // Of the slice among the yields. Its starts come next.
} column;

static bool is_update(sp_value x) { return x->op == SP_OP_DYNAMIC_UPDATE_SLICE; }

// Each branch makes its own zeros for a gradient.
static bool is_fill(sp_value x) {
  return x->op == SP_OP_BROADCAST && x->operands[0]->op == SP_OP_CONSTANT &&
         !x->operands[0]->type.rank;
}

static bool same_buffer(sp_value x, sp_value y, int first_id) {
  if (is_fill(x) && is_fill(y))
    return sp_tensor_equal(x->operands[0]->value, y->operands[0]->value);
  return x == y && x->id < first_id;
}

static bool same_extent(sp_value x, sp_value y) {
  return sp_same_type(&x->operands[1]->type, &y->operands[1]->type) &&
         sp_same_type(&x->operands[2]->type, &y->operands[2]->type);
}

static bool updates_in_branch(sp_value x, int first_id) {
  return is_update(x) && x->id >= first_id;
}

static column survey(const sp_block *branches, int count, int index, int first_id) {
  column c = {0};
  for (int i = 0; i < count; i++) {
    sp_value x = branches[i].results.items[index];
    if (updates_in_branch(x, first_id)) {
      if (c.update && !same_extent(c.update, x)) return (column){0};
      c.update = x;
      x = x->operands[0];
    }
    if (!c.buffer) c.buffer = x;
    if (!same_buffer(c.buffer, x, first_id)) return (column){0};
  }
  return c.update ? c : (column){0};
}

// A branch that changes nothing writes the first slice back.
static void yield_slice(sp_builder *b, const column *c, sp_value x, int first_id) {
  if (updates_in_branch(x, first_id)) {
    sp_yield(b, x->operands[1]);
    sp_yield(b, x->operands[2]);
    return;
  }
  const sp_type *slice = &c->update->operands[1]->type;
  sp_value origin = sp_full_like(b, c->update->operands[2], 0);
  sp_yield(b, is_fill(x) ? sp_broadcast_to(b, x->operands[0], slice)
                         : sp_dynamic_slice(b, x, origin, slice->dims));
  sp_yield(b, origin);
}

static sp_value update_outside(sp_builder *b, const column *c, sp_value choice) {
  sp_value buffer = c->buffer;
  if (is_fill(buffer)) buffer = sp_broadcast_to(b, buffer->operands[0], &buffer->type);
  sp_value slice = sp_result(b, choice, c->slice_index);
  return sp_dynamic_update_slice(b, buffer, slice, sp_result(b, choice, c->slice_index + 1));
}

sp_value *sp_finish_case(sp_builder *b, sp_value index, sp_block *branches, int count,
                         int first_id) {
  int width = branches[0].results.count;
  column *columns = SP_SCRATCH(b, column, width);
  sp_value *results = SP_SCRATCH(b, sp_value, width);
  for (int i = 0; i < width && !sp_failed(b); i++) {
    columns[i] = survey(branches, count, i, first_id);
    columns[i].slice_index = branches[0].results.count;
    for (int branch = 0; columns[i].buffer && branch < count; branch++) {
      sp_block *outer = sp_enter_block(b, &branches[branch]);
      yield_slice(b, &columns[i], branches[branch].results.items[i], first_id);
      sp_leave_block(b, outer);
    }
  }
  sp_value choice = sp_case(b, index, branches, count);
  for (int i = 0; i < width && !sp_failed(b); i++)
    results[i] =
        columns[i].buffer ? update_outside(b, &columns[i], choice) : sp_result(b, choice, i);
  return sp_failed(b) ? NULL : results;
}
