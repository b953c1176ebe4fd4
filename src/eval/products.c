#include "eval/products.h"

static sp_matrices matrices_of(const sp_type *type, bool transposed) {
  int64_t rows = type->dims[type->rank - 2], columns = type->dims[type->rank - 1];
  return (sp_matrices){NULL, rows * columns, transposed ? 1 : columns, transposed ? columns : 1};
}

sp_matmul sp_matmul_of(const sp_instr *dot) {
  const sp_type *a = &dot->operands[0]->type, *c = &dot->type;
  int rank = c->rank;
  return (sp_matmul){.dtype = c->dtype,
                     .batch = sp_type_span(c, 0, rank - 2),
                     .m = c->dims[rank - 2],
                     .n = c->dims[rank - 1],
                     .k = a->dims[dot->attrs.transpose_a ? rank - 2 : rank - 1],
                     .a = matrices_of(a, dot->attrs.transpose_a),
                     .b = matrices_of(&dot->operands[1]->type, dot->attrs.transpose_b),
                     .options.rounds = dot->attrs.rounds};
}

sp_sliding sp_sliding_of(const sp_instr *instr) {
  const sp_window *window = &instr->attrs.window;
  const sp_type *x = &instr->operands[0]->type, *y = &instr->type;
  if (instr->op == SP_OP_CONV_FILTER_GRAD) y = &instr->operands[1]->type;
  if (instr->op == SP_OP_CONV_INPUT_GRAD || instr->op == SP_OP_POOL_GRAD) {
    y = x;
    x = &instr->type;
  }
  sp_sliding shape = {x->dtype, x->dims[0], x->dims[x->rank - 1], y->dims[y->rank - 1]};
  for (int i = 0; i < SP_MAX_SPATIAL; i++) {
    int axis = i - (SP_MAX_SPATIAL + 2 - x->rank);
    bool used = axis >= 0;
    shape.in[i] = used ? x->dims[1 + axis] : 1;
    shape.out[i] = used ? y->dims[1 + axis] : 1;
    shape.window.size[i] = used ? window->size[axis] : 1;
    shape.window.stride[i] = used ? window->stride[axis] : 1;
    shape.window.dilation[i] = used ? window->dilation[axis] : 1;
    shape.window.pad[i] = used ? window->pad[axis] : 0;
  }
  return shape;
}

sp_convolution sp_convolution_of(const sp_instr *instr) {
  sp_conv_pass pass = instr->op == SP_OP_CONV              ? SP_CONV_FORWARD
                      : instr->op == SP_OP_CONV_INPUT_GRAD ? SP_CONV_INPUT_GRAD
                                                           : SP_CONV_FILTER_GRAD;
  return (sp_convolution){pass, sp_sliding_of(instr), instr->attrs.feature_groups,
                          .options.rounds = instr->attrs.rounds};
}
