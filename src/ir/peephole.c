#include "ir/peephole.h"

static sp_value simplify_reshape(sp_builder *b, const sp_instr *reshape, sp_value x) {
  if (sp_same_dims(&x->type, &reshape->type)) return x;
  if (x->op == SP_OP_RESHAPE) return sp_reshape(b, x->operands[0], &reshape->type);
  if (x->op != SP_OP_BROADCAST || sp_type_elements(&x->operands[0]->type) != 1) return NULL;
  return sp_broadcast_to(b, sp_reshape(b, x->operands[0], &SP_SCALAR(0)), &reshape->type);
}

static sp_value simplify_broadcast(sp_builder *b, const sp_instr *outer, sp_value x) {
  int64_t elements = sp_type_elements(&outer->type);
  if (elements == sp_type_elements(&x->type) && (elements || sp_same_dims(&x->type, &outer->type)))
    return sp_reshape(b, x, &outer->type);
  if (x->op != SP_OP_BROADCAST) return NULL;
  int map[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < x->operands[0]->type.rank; axis++)
    map[axis] = outer->attrs.map[x->attrs.map[axis]];
  return sp_broadcast_in(b, x->operands[0], &outer->type, map);
}

static sp_value simplify_transpose(sp_builder *b, const sp_instr *outer, sp_value x) {
  const int *order = outer->attrs.map;
  bool moves_data = false;
  for (int axis = 0, previous = -1; axis < x->type.rank; axis++) {
    if (outer->type.dims[axis] == 1) continue;
    moves_data |= order[axis] < previous;
    previous = order[axis];
  }
  if (!moves_data) return sp_reshape(b, x, &outer->type);
  if (x->op != SP_OP_TRANSPOSE) return NULL;
  int both[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < x->type.rank; axis++) both[axis] = x->attrs.map[order[axis]];
  return sp_transpose(b, x->operands[0], both);
}

// Arithmetic on broadcasts alone is done once per distinct element, and then broadcast.
static sp_value compute_before_broadcasting(sp_builder *b, const sp_instr *model) {
  sp_instr small = *model;
  for (int axis = 0; axis < small.type.rank; axis++) small.type.dims[axis] = 1;
  for (int i = 0; i < model->operand_count; i++) {
    sp_value operand = model->operands[i];
    if (operand->op != SP_OP_BROADCAST) return NULL;
    const sp_type *source = &operand->operands[0]->type;
    for (int axis = 0; axis < source->rank; axis++)
      if (source->dims[axis] != 1) small.type.dims[operand->attrs.map[axis]] = source->dims[axis];
  }
  if (sp_type_elements(&small.type) >= sp_type_elements(&model->type)) return NULL;

  sp_value operands[3];
  for (int i = 0; i < model->operand_count; i++) {
    sp_value operand = model->operands[i];
    operands[i] = sp_broadcast_in(b, operand->operands[0], &small.type, operand->attrs.map);
  }
  small.operands = operands;
  return sp_broadcast_to(b, sp_emit(b, &small), &model->type);
}

static bool is_everywhere(sp_value x, double number) {
  if (x->op == SP_OP_BROADCAST) x = x->operands[0];
  return x->op == SP_OP_CONSTANT && sp_dtype_in(x->type.dtype, SP_REALS) &&
         sp_type_elements(&x->type) == 1 && sp_tensor_real(x->value, 0) == number;
}

static bool repeats_constant(sp_value x) {
  return x->op == SP_OP_BROADCAST && x->operands[0]->op == SP_OP_CONSTANT;
}

// A negation costs nothing inside a constant factor or a subtraction, and changes no rounding
// there.
static sp_value absorb_negation(sp_builder *b, sp_function function, sp_value x, sp_value y) {
  if (!sp_dtype_in(x->type.dtype, SP_FLOATS)) return NULL;
  if (function == SP_FN_NEG && sp_applies(x, SP_FN_MUL) && repeats_constant(x->operands[1]))
    return sp_mul(b, x->operands[0], sp_unary(b, SP_FN_NEG, x->operands[1]));
  if (function == SP_FN_MUL && sp_applies(x, SP_FN_NEG) && repeats_constant(y))
    return sp_mul(b, x->operands[0], sp_unary(b, SP_FN_NEG, y));
  return function == SP_FN_ADD && sp_applies(y, SP_FN_NEG) ? sp_sub(b, x, y->operands[0]) : NULL;
}

static sp_value simplify_apply(sp_builder *b, const sp_instr *apply, sp_value x) {
  sp_function function = apply->attrs.function;
  if ((function == SP_FN_MUL || function == SP_FN_DIV) && is_everywhere(apply->operands[1], 1))
    return x;
  if (function == SP_FN_MUL && is_everywhere(x, 1)) return apply->operands[1];
  if (function == SP_FN_POW && sp_dtype_size(x->type.dtype) >= 4) { // Halves would round twice.
    if (is_everywhere(apply->operands[1], 2)) return sp_mul(b, x, x);
    if (is_everywhere(apply->operands[1], 3)) return sp_mul(b, sp_mul(b, x, x), x);
  }
  sp_value simpler = absorb_negation(b, function, x, apply->operands[apply->operand_count - 1]);
  return simpler ? simpler : compute_before_broadcasting(b, apply);
}

static bool swaps_last_two_axes(sp_value x) {
  if (x->op != SP_OP_TRANSPOSE) return false;
  int rank = x->type.rank;
  for (int axis = 0; axis < rank - 2; axis++)
    if (x->attrs.map[axis] != axis) return false;
  return x->attrs.map[rank - 1] == rank - 2;
}

static sp_value simplify_dot(sp_builder *b, const sp_instr *dot, sp_value x, sp_value y) {
  bool fold_x = swaps_last_two_axes(x), fold_y = swaps_last_two_axes(y);
  if (!fold_x && !fold_y) return NULL;
  sp_instr folded = *dot;
  folded.operands = (sp_value[]){fold_x ? x->operands[0] : x, fold_y ? y->operands[0] : y};
  folded.attrs.transpose_a ^= fold_x;
  folded.attrs.transpose_b ^= fold_y;
  return sp_emit(b, &folded);
}

static bool keeps_everything(const sp_instr *pad, sp_value x) {
  for (int axis = 0; axis < x->type.rank; axis++)
    if (pad->attrs.lattice.start[axis] || pad->attrs.lattice.step[axis] != 1) return false;
  return sp_same_dims(&x->type, &pad->type);
}

static bool reduces_only_single_elements(const sp_instr *reduce, sp_value x) {
  for (int axis = 0; axis < x->type.rank; axis++)
    if ((reduce->attrs.axes >> axis & 1) && x->type.dims[axis] != 1) return false;
  return true;
}

sp_value sp_peephole(sp_builder *b, const sp_instr *model) {
  if (!model->operand_count) return NULL;
  sp_value x = model->operands[0];
  bool same_type = sp_same_type(&x->type, &model->type);
  switch (model->op) {
  case SP_OP_RESHAPE: return simplify_reshape(b, model, x);
  case SP_OP_BROADCAST: return simplify_broadcast(b, model, x);
  case SP_OP_TRANSPOSE: return simplify_transpose(b, model, x);
  case SP_OP_APPLY: return simplify_apply(b, model, x);
  case SP_OP_CONVERT: return same_type ? x : compute_before_broadcasting(b, model);
  case SP_OP_DOT: return simplify_dot(b, model, x, model->operands[1]);
  case SP_OP_PAD: return keeps_everything(model, x) ? x : NULL;
  case SP_OP_REVERSE: return model->attrs.axes ? NULL : x;
  case SP_OP_REDUCE:
    return reduces_only_single_elements(model, x) ? sp_reshape(b, x, &model->type) : NULL;
  case SP_OP_BITCAST:
  case SP_OP_SLICE:
  case SP_OP_DYNAMIC_SLICE:
  case SP_OP_CONCAT: return same_type ? x : NULL;
  case SP_OP_ALL_REDUCE:
  case SP_OP_ALL_GATHER:
  case SP_OP_REDUCE_SCATTER:
  case SP_OP_ALL_TO_ALL: return model->attrs.groups.size == 1 ? x : NULL;
  default: return NULL;
  }
}
