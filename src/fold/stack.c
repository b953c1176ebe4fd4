// Instructions that treat the lanes as one more axis, or as more rows.
#include "fold/folding.h"

bool sp_can_stack(const sp_instr *instr) {
  enum { MOST_AXES = SP_MAX_RANK - 2 };
  for (int i = 0; i < instr->operand_count; i++)
    if (instr->operands[i]->type.rank > MOST_AXES) return false;
  return sp_opcode_is(instr->op, SP_IS_PURE) && instr->type.rank <= MOST_AXES;
}

// Whether each index of the result's first axis comes from the same index of its operands'.
static bool leaves_first_axis_alone(const sp_instr *instr) {
  const sp_attributes *attrs = &instr->attrs;
  const sp_type *x = &instr->operands[0]->type;
  bool keeps_size = x->rank && instr->type.rank && x->dims[0] == instr->type.dims[0];
  switch (instr->op) {
  case SP_OP_BROADCAST:
  case SP_OP_TRANSPOSE: return keeps_size && !attrs->map[0];
  case SP_OP_SLICE:
  case SP_OP_PAD: return keeps_size && !attrs->lattice.start[0] && attrs->lattice.step[0] == 1;
  case SP_OP_REVERSE:
  case SP_OP_REDUCE: return !(attrs->axes & 1);
  case SP_OP_CONCAT:
  case SP_OP_SCAN:
  case SP_OP_ARGREDUCE: return attrs->axis > 0;
  case SP_OP_ARGSORT: return x->rank > 1;
  default: return true;
  }
}

static sp_attributes with_lane_axis(const sp_instr *instr) {
  sp_attributes attrs = instr->attrs;
  int rank = instr->operands[0]->type.rank;
  switch (instr->op) {
  case SP_OP_BROADCAST:
  case SP_OP_TRANSPOSE:
    for (int axis = 0; axis < rank; axis++) attrs.map[axis + 1] = instr->attrs.map[axis] + 1;
    attrs.map[0] = 0;
    break;
  case SP_OP_SLICE:
  case SP_OP_PAD:
    for (int axis = 0; axis < rank; axis++) {
      attrs.lattice.start[axis + 1] = instr->attrs.lattice.start[axis];
      attrs.lattice.step[axis + 1] = instr->attrs.lattice.step[axis];
    }
    attrs.lattice.start[0] = 0;
    attrs.lattice.step[0] = 1;
    break;
  case SP_OP_REVERSE:
  case SP_OP_REDUCE: attrs.axes <<= 1; break;
  case SP_OP_CONCAT:
  case SP_OP_SCAN:
  case SP_OP_ARGREDUCE: attrs.axis++; break;
  default: break;
  }
  return attrs;
}

// `fill`, unless it is NULL, takes the place of the second operand.
static sp_value lift(const sp_folding *f, const sp_instr *instr, sp_value fill) {
  bool as_rows = leaves_first_axis_alone(instr);
  sp_instr model = *instr;
  model.type = (as_rows ? sp_rows_type_of : sp_type_by_lane)(f, &instr->type);
  if (!as_rows) model.attrs = with_lane_axis(instr);
  model.operands = SP_SCRATCH(f->b, sp_value, instr->operand_count);
  if (!model.operands) return sp_fail_with(f->b, NULL);
  for (int i = 0; i < instr->operand_count; i++)
    model.operands[i] =
        i && fill ? fill : (as_rows ? sp_as_rows : sp_by_lane)(f, instr->operands[i]);
  return sp_emit(f->b, &model);
}

static sp_value stack_pad(const sp_folding *f, const sp_instr *pad) {
  sp_builder *b = f->b;
  const sp_instr *x = pad->operands[0], *fill = pad->operands[1];
  if (sp_is_shared(f, fill)) return lift(f, pad, sp_lane_of(f, fill, 0));
  sp_type type = sp_type_by_lane(f, &pad->type), ones = sp_retyped(&x->type, SP_BOOL);
  sp_value padded = sp_reshape(b, lift(f, pad, sp_scalar(b, type.dtype, 0)), &type);
  sp_value inside = sp_emit_like(b, pad, sp_retyped(&pad->type, SP_BOOL),
                                 (sp_value[]){sp_full(b, &ones, 1), sp_scalar(b, SP_BOOL, 0)});
  return sp_select(b, inside, padded, sp_broadcast_in(b, sp_by_lane(f, fill), &type, (int[]){0}));
}

sp_value sp_stack_instr(const sp_folding *f, const sp_instr *instr) {
  switch (instr->op) {
  case SP_OP_SHARD:
  case SP_OP_RESHAPE: return sp_as_rows(f, instr->operands[0]);
  case SP_OP_PAD: return stack_pad(f, instr);
  case SP_OP_PHILOX: return sp_stack_philox(f, instr);
  case SP_OP_DYNAMIC_SLICE:
  case SP_OP_DYNAMIC_UPDATE_SLICE:
  case SP_OP_GATHER:
  case SP_OP_SCATTER: return sp_stack_indexing(f, instr);
  case SP_OP_DOT:
  case SP_OP_CONV:
  case SP_OP_CONV_INPUT_GRAD:
  case SP_OP_CONV_FILTER_GRAD: return sp_stack_product(f, instr);
  case SP_OP_APPLY:
  case SP_OP_CONVERT:
  case SP_OP_BITCAST:
  case SP_OP_BROADCAST:
  case SP_OP_TRANSPOSE:
  case SP_OP_SLICE:
  case SP_OP_REVERSE:
  case SP_OP_CONCAT:
  case SP_OP_REDUCE:
  case SP_OP_ARGREDUCE:
  case SP_OP_SCAN:
  case SP_OP_ARGSORT:
  case SP_OP_POOL:
  case SP_OP_POOL_GRAD: return lift(f, instr, NULL);
  default: return NULL;
  }
}
