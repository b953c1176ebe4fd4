// Replicas that would each make a sparse gradient dense, only to sum them, exchange the rows.
#include "passes/passes.h"
#include "passes/sparse.h"

static sp_value gather_rows(sp_builder *b, sp_value scatter, sp_groups groups) {
  int64_t count = sp_added_row_count(scatter);
  sp_type rows = sp_rows_type(&scatter->type, count);
  sp_value indices = sp_reshape(b, scatter->operands[1], &SP_TYPE(SP_I32, count, 1));
  sp_value updates = sp_reshape(b, scatter->operands[2], &rows);
  indices = sp_all_gather(b, indices, 0, groups);
  updates = sp_all_gather(b, updates, 0, groups);
  return sp_scatter(b, SP_FN_ADD, scatter->operands[0], indices, updates);
}

// A mean over the replicas scales each gradient before the sum.
static sp_value scale_rows(sp_builder *b, sp_value x) {
  bool multiplies = sp_applies(x, SP_FN_MUL);
  if (!multiplies && !sp_applies(x, SP_FN_DIV)) return x;
  double factor;
  sp_value scatter = x->operands[multiplies && sp_is_filled_with(x->operands[0], &factor)];
  sp_value scale = x->operands[scatter == x->operands[0]];
  if (!sp_adds_rows_to_zeros(scatter) || !sp_is_filled_with(scale, &factor) ||
      !__builtin_isnormal(factor))
    return x;
  sp_value updates = scatter->operands[2];
  updates = sp_binary(b, x->attrs.function, updates, sp_full_like(b, updates, factor));
  return sp_scatter(b, SP_FN_ADD, scatter->operands[0], scatter->operands[1], updates);
}

static sp_value exchange_rows(sp_builder *b, sp_instr *sum, void *context) {
  (void)context;
  if (sum->op != SP_OP_ALL_REDUCE || sum->attrs.function != SP_FN_ADD) return NULL;
  sp_value scatter = scale_rows(b, sum->operands[0]);
  if (!sp_adds_rows_to_zeros(scatter) || sp_added_row_count(scatter) >= scatter->type.dims[0] ||
      sp_type_elements(&scatter->operands[2]->type) > SP_MAX_ELEMENTS / sum->attrs.groups.size ||
      sp_added_row_count(scatter) > SP_MAX_ELEMENTS / sum->attrs.groups.size)
    return NULL;
  return gather_rows(b, scatter, sum->attrs.groups);
}

sp_status *sp_exchange_sparse_rows(sp_program *program) {
  return sp_rewrite_program(program, exchange_rows, NULL);
}
