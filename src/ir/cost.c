#include "ir/cost.h"

// Each element of a filter meets each position of the convolution's output.
static double convolution_flops(const sp_type *output, const sp_type *filter) {
  double positions = 1;
  for (int axis = 0; axis < output->rank - 1; axis++) positions *= (double)output->dims[axis];
  return 2 * positions * (double)sp_type_elements(filter);
}

double sp_instr_flops(const sp_instr *instr) {
  sp_instr *const *operands = instr->operands;
  switch (instr->op) {
  case SP_OP_DOT: {
    const sp_type *a = &operands[0]->type;
    int64_t depth = a->dims[a->rank - 1 - instr->attrs.transpose_a];
    return 2 * (double)sp_type_elements(&instr->type) * (double)depth;
  }
  case SP_OP_CONV: return convolution_flops(&instr->type, &operands[1]->type);
  case SP_OP_CONV_INPUT_GRAD: return convolution_flops(&operands[0]->type, &operands[1]->type);
  case SP_OP_CONV_FILTER_GRAD: return convolution_flops(&operands[1]->type, &instr->type);
  default: return 0;
  }
}

static double bytes_of(const sp_instr *value) { return (double)sp_type_bytes(&value->type); }

double sp_instr_bytes(const sp_instr *instr) {
  switch (instr->op) {
  case SP_OP_RESHAPE:
  case SP_OP_BITCAST: return 0;
  case SP_OP_SLICE:
  case SP_OP_DYNAMIC_SLICE:
  case SP_OP_GATHER: return 2 * bytes_of(instr);
  case SP_OP_DYNAMIC_UPDATE_SLICE: return 2 * bytes_of(instr->operands[1]);
  case SP_OP_SCATTER: return 3 * bytes_of(instr->operands[2]);
  default: break;
  }
  double bytes = bytes_of(instr);
  for (int i = 0; i < instr->operand_count; i++) {
    const sp_instr *operand = instr->operands[i];
    bytes += bytes_of(operand->op == SP_OP_BROADCAST ? operand->operands[0] : operand);
  }
  return bytes;
}
