#include "lower/array/affine.h"

// Bounds the cost of one question. Giving up only makes an element look less known.
enum { MAX_STEPS = 1024 };

static uint64_t constant_element(sp_builder *b, sp_value x, int64_t index) {
  const sp_tensor *tensor = sp_require_constant(b, x, "an index");
  return tensor ? (uint64_t)sp_tensor_int(tensor, index) : 0;
}

// The step_* functions move `form` to an operand of its source, or return false.

static bool step_into_part(sp_affine *form) {
  sp_value whole = form->source;
  if (whole->attrs.axis != 0) return false;
  for (int i = 0; i < whole->operand_count; i++) {
    form->source = whole->operands[i];
    int64_t size = sp_type_elements(&form->source->type);
    if (form->index < size) break;
    form->index -= size;
  }
  return true;
}

static bool step_through_arithmetic(sp_builder *b, sp_affine *form) {
  sp_value x = form->source;
  sp_function function = x->attrs.function;
  if (function != SP_FN_ADD && function != SP_FN_SUB && function != SP_FN_MUL) return false;
  int known = sp_is_constant(x->operands[1]);
  if (!sp_is_constant(x->operands[known])) return false;

  uint64_t number = constant_element(b, x->operands[known], form->index);
  bool subtracts = function == SP_FN_SUB;
  if (function == SP_FN_MUL) form->scale *= number;
  else form->offset += form->scale * (subtracts && known == 1 ? -number : number);
  if (subtracts && known == 0) form->scale = -form->scale;
  form->source = x->operands[!known];
  return true;
}

static bool is_index_type(sp_dtype dtype) { return dtype == SP_I32 || dtype == SP_I64; }

static bool step(sp_builder *b, sp_affine *form) {
  sp_value x = form->source;
  switch (x->op) {
  case SP_OP_CONCAT: return step_into_part(form);
  case SP_OP_APPLY: return step_through_arithmetic(b, form);
  case SP_OP_RESHAPE: break;
  case SP_OP_CONVERT:
    if (!is_index_type(x->type.dtype) || !is_index_type(x->operands[0]->type.dtype)) return false;
    break;
  case SP_OP_BROADCAST:
    if (sp_type_elements(&x->operands[0]->type) != 1) return false;
    form->index = 0;
    break;
  case SP_OP_SLICE:
    if (x->type.rank != 1) return false;
    form->index = x->attrs.lattice.start[0] + form->index * x->attrs.lattice.step[0];
    break;
  default: return false;
  }
  form->source = x->operands[0];
  return true;
}

sp_affine sp_trace_element(sp_builder *b, sp_value x, int64_t index) {
  sp_affine form = {x, index, .scale = 1};
  for (int i = 0; i < MAX_STEPS; i++) {
    if (sp_is_constant(form.source))
      return (sp_affine){.offset = form.offset +
                                   form.scale * constant_element(b, form.source, form.index)};
    if (!step(b, &form)) break;
  }
  return form;
}

bool sp_fixed_distance(sp_affine from, sp_affine to, int64_t *distance) {
  *distance = (int64_t)(to.offset - from.offset);
  return from.source == to.source && from.index == to.index && from.scale == to.scale;
}
