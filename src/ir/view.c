#include "ir/view.h"

sp_view sp_dense_view(const sp_type *type) {
  sp_view view = {0};
  sp_type_strides(type, view.strides);
  return view;
}

sp_view sp_view_through(const sp_instr *instr, const sp_view *operand) {
  const sp_attributes *attrs = &instr->attrs;
  const sp_type *source = &instr->operands[0]->type;
  sp_view view = {.offset = operand->offset};
  if (!sp_type_elements(&instr->type)) return view;
  for (int axis = 0; axis < source->rank; axis++) {
    int64_t stride = operand->strides[axis];
    switch (instr->op) {
    case SP_OP_BROADCAST:
      view.strides[attrs->map[axis]] = source->dims[axis] > 1 ? stride : 0;
      break;
    case SP_OP_TRANSPOSE: view.strides[axis] = operand->strides[attrs->map[axis]]; break;
    case SP_OP_SLICE:
      view.offset += attrs->lattice.start[axis] * stride;
      // The step along an axis with one element is arbitrary, and could overflow.
      view.strides[axis] = instr->type.dims[axis] > 1 ? attrs->lattice.step[axis] * stride : 0;
      break;
    default: {
      bool reversed = attrs->axes >> axis & 1;
      view.offset += reversed ? (source->dims[axis] - 1) * stride : 0;
      view.strides[axis] = reversed ? -stride : stride;
    }
    }
  }
  return view;
}

bool sp_view_is_dense(const sp_view *view, const sp_type *type) {
  if (!sp_type_elements(type)) return true;
  int64_t stride = 1;
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    if (type->dims[axis] > 1 && view->strides[axis] != stride) return false;
    stride *= type->dims[axis];
  }
  return true;
}
