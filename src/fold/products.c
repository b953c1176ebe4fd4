// The lanes' products as one, and sums over the lanes that become part of an instruction.
#include "fold/folding.h"
#include "passes/rewriter.h"

// The axis of a dot's operand that it keeps, or else the one that it sums over.
static int axis_of(const sp_instr *dot, int operand, bool is_kept) {
  bool keeps_last = operand ? !dot->attrs.transpose_b : dot->attrs.transpose_a;
  return dot->type.rank - 2 + (keeps_last == is_kept);
}

static sp_value stack_dot(const sp_folding *f, const sp_instr *dot) {
  const sp_instr *x = dot->operands[0], *y = dot->operands[1];
  if (!sp_is_shared(f, x) && !sp_is_shared(f, y)) {
    if (dot->type.rank > 2)
      return sp_emit_like(f->b, dot, sp_rows_type_of(f, &dot->type),
                          (sp_value[]){sp_as_rows(f, x), sp_as_rows(f, y)});
    return sp_emit_like(f->b, dot, sp_type_by_lane(f, &dot->type),
                        (sp_value[]){sp_by_lane(f, x), sp_by_lane(f, y)});
  }
  int own = sp_is_shared(f, x), axis = dot->type.rank - 2 + own;
  sp_value operands[2];
  operands[own] = sp_joined_along(f, dot->operands[own], axis_of(dot, own, true));
  operands[!own] = sp_lane_of(f, dot->operands[!own], 0);
  sp_type type = dot->type;
  type.dims[axis] *= f->lanes;
  return sp_stack_parts(f, sp_emit_like(f->b, dot, type, operands), &dot->type, axis);
}

// Each lane gets feature groups of its own.
static sp_value stack_channels(const sp_folding *f, const sp_instr *conv) {
  int channels = conv->type.rank - 1;
  sp_instr model = *conv;
  model.type.dims[channels] *= f->lanes;
  model.attrs.feature_groups *= f->lanes;
  model.operands = (sp_value[]){sp_joined_along(f, conv->operands[0], channels),
                                sp_joined_along(f, conv->operands[1], channels)};
  return sp_stack_parts(f, sp_emit(f->b, &model), &conv->type, channels);
}

sp_value sp_stack_product(const sp_folding *f, const sp_instr *instr) {
  if (instr->op == SP_OP_DOT) return stack_dot(f, instr);
  if (!sp_has_shared_weight(f->forms, instr))
    return f->lanes > SP_FEW_LANES ? stack_channels(f, instr) : NULL;
  return sp_emit_like(
      f->b, instr, sp_rows_type_of(f, &instr->type),
      (sp_value[]){sp_as_rows(f, instr->operands[0]), sp_lane_of(f, instr->operands[1], 0)});
}

// ---- Sums over the lanes ----

static bool is_gradient_product(const sp_instr *x, const bool *varying) {
  return (x->op == SP_OP_DOT || x->op == SP_OP_CONV_FILTER_GRAD) && varying[x->operands[0]->id] &&
         varying[x->operands[1]->id];
}

bool sp_can_sum_lanes(const sp_instr *x, const bool *varying) {
  if (!varying[x->id] || !sp_can_stack(x)) return false;
  // Adding up 16-bit floats may round at each step, where an all_reduce does not.
  bool adds = x->attrs.function == SP_FN_ADD && x->type.dtype != SP_F16 && x->type.dtype != SP_BF16;
  switch (x->op) {
  case SP_OP_REDUCE: return adds;
  case SP_OP_SCATTER:
    return adds && x->operands[1]->type.rank > 1 && sp_is_all_zeros(x->operands[0]);
  case SP_OP_CONVERT: // A float32 weight's gradient, in mixed precision.
    return x->type.dtype == SP_F32 && x->operands[0]->type.dtype == SP_BF16 &&
           is_gradient_product(x->operands[0], varying);
  default: return is_gradient_product(x, varying);
  }
}

static sp_value sum_products(const sp_folding *f, const sp_instr *product, bool is_final) {
  sp_instr model = *product;
  // The same multiplications, but the sum is not yet rounded.
  if (product->type.dtype == SP_BF16 && !is_final) {
    model.type.dtype = SP_F32;
    model.attrs.rounds = true;
  }
  sp_value operands[2];
  for (int i = 0; i < 2; i++) {
    int axis = product->op == SP_OP_DOT ? axis_of(product, i, false) : 0;
    operands[i] =
        sp_convert(f->b, sp_joined_along(f, product->operands[i], axis), model.type.dtype);
  }
  model.operands = operands;
  return sp_emit(f->b, &model);
}

sp_value sp_sum_lanes(const sp_folding *f, const sp_instr *x) {
  sp_builder *b = f->b;
  sp_instr *const *operands = x->operands;
  switch (x->op) {
  case SP_OP_REDUCE:
    if (x->attrs.axes & 1)
      return sp_reduce(b, SP_FN_ADD, sp_as_rows(f, operands[0]), x->attrs.axes);
    return sp_reduce(b, SP_FN_ADD, sp_by_lane(f, operands[0]), x->attrs.axes << 1 | 1);
  case SP_OP_SCATTER:
    return sp_scatter(b, SP_FN_ADD, sp_lane_of(f, operands[0], 0), sp_as_rows(f, operands[1]),
                      sp_as_rows(f, operands[2]));
  case SP_OP_CONVERT: return sum_products(f, operands[0], false);
  default: return sum_products(f, x, f->devices == 1);
  }
}
