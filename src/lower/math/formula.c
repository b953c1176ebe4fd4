#include "lower/math/formula.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

sp_value sp_is_finite(sp_builder *b, sp_value x) {
  sp_require_dtype_in(b, x, SP_FLOATS);
  return sp_less(b, sp_abs(b, x), sp_number(b, x, INFINITY));
}

sp_value sp_conjugate(sp_builder *b, sp_value x) {
  if (!sp_dtype_in(x->type.dtype, SP_COMPLEX)) return x;
  sp_value real = sp_unary(b, SP_FN_REAL, x);
  return sp_binary(b, SP_FN_COMPLEX, real, sp_neg(b, sp_unary(b, SP_FN_IMAG, x)));
}

sp_value sp_widen(sp_builder *b, sp_value x) {
  return x->type.dtype == SP_F16 || x->type.dtype == SP_BF16 ? sp_convert(b, x, SP_F32) : x;
}

sp_value sp_precise_input(sp_builder *b, const sp_call *call, int index) {
  sp_require_dtype_in(b, sp_input(call, index), SP_FLOATS);
  return sp_convert(b, sp_input(call, index), SP_F64);
}

void sp_set_narrowed_output(sp_builder *b, sp_call *call, int index, sp_value value) {
  sp_set_output(call, index, sp_convert(b, value, call->node->output_types[index]));
}

int64_t sp_reduced_count(sp_value x, sp_axes axes) {
  int64_t count = 1;
  for (int axis = 0; axis < x->type.rank; axis++)
    if (axes & sp_axis_bit(axis)) count *= x->type.dims[axis];
  return count;
}

sp_value sp_spread_over(sp_builder *b, sp_value x, sp_value like, sp_axes axes) {
  int map[SP_MAX_RANK] = {0}, kept = 0;
  for (int axis = 0; axis < like->type.rank; axis++)
    if (!(axes & sp_axis_bit(axis))) map[kept++] = axis;
  return sp_broadcast_in(b, x, &like->type, map);
}

bool sp_require_dtype_in(sp_builder *b, sp_value x, unsigned set) {
  return sp_require(b, sp_dtype_in(x->type.dtype, set), "this op is not defined for %s",
                    sp_dtype_name(x->type.dtype));
}

sp_value sp_input_like(sp_builder *b, const sp_call *call, int index, sp_value like) {
  sp_value x = sp_input(call, index);
  if (!sp_same_dims(&x->type, &like->type)) {
    char what[32];
    (void)snprintf(what, sizeof what, "input %d", index);
    sp_require_dims(b, x, &like->type, what);
  }
  return x;
}

int64_t sp_first_true(sp_builder *b, sp_value flags) {
  const sp_tensor *known = sp_require_constant(b, flags, "a checked input");
  if (!known) return -1;
  const char *first = memchr(known->data, true, sp_type_bytes(&known->type));
  return first ? first - (const char *)known->data : -1;
}
