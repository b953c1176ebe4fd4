#include "lower/array/indices.h"

#include <string.h>

sp_value sp_indices_input(const sp_call *call, int index) {
  sp_value x = sp_input(call, index);
  sp_dtype dtype = x->type.dtype;
  sp_require_integers(call->builder, dtype, "the indices");
  return sp_convert(call->builder, x,
                    dtype == SP_I32 || sp_dtype_size(dtype) < 4 ? SP_I32 : SP_I64);
}

void sp_check_indices(const sp_call *call, sp_value indices, int64_t lowest, int64_t end,
                      const char *what) {
  if (!sp_on_host(call) || !sp_require_integers(call->builder, indices->type.dtype, what)) return;
  const sp_tensor *known = sp_require_constant(call->builder, indices, what);
  if (!known) return;
  for (int64_t i = 0, count = sp_type_elements(&known->type); i < count; i++) {
    int64_t index = sp_tensor_int(known, i);
    if (index >= lowest && index < end) continue;
    sp_fail(call->builder, SP_INVALID_ARGUMENT,
            "%s[%" PRId64 "] = %" PRId64 " is not in [0, %" PRId64 ")", what, i, index, end);
    return;
  }
}

void sp_check_points(const sp_call *call, sp_value points, const sp_type *space) {
  if (!sp_on_host(call)) return;
  const sp_tensor *known = sp_require_constant(call->builder, points, "the indices");
  if (!known) return;
  int64_t depth = known->type.dims[known->type.rank - 1];
  for (int64_t i = 0, count = sp_type_elements(&known->type); i < count; i += depth)
    for (int axis = 0; axis < depth; axis++) {
      int64_t index = sp_tensor_int(known, i + axis);
      if (index >= 0 && index < space->dims[axis]) continue;
      sp_fail(call->builder, SP_INVALID_ARGUMENT,
              "indices[%" PRId64 ", %d] = %" PRId64 " is not in [0, %" PRId64 ")", i / depth, axis,
              index, space->dims[axis]);
      return;
    }
}

bool sp_ignores_bad_points(const sp_call *call) {
  const sp_attr *attr = sp_find_attr(call->node, "bad_indices_policy");
  const char *policy = attr ? sp_attr_string(call->node, attr->name) : "";
  if (!strcmp(policy, "IGNORE")) return true;
  sp_require(call->builder, !*policy || !strcmp(policy, "DEFAULT") || !strcmp(policy, "ERROR"),
             "bad_indices_policy must be DEFAULT, ERROR or IGNORE, not '%s'", policy);
  return false;
}

sp_value sp_take(sp_builder *b, sp_value x, sp_value indices, int axis, int batch_rank) {
  return sp_gather(b, x, sp_insert_axis(b, indices, indices->type.rank), axis, batch_rank);
}

sp_value sp_put(sp_builder *b, sp_function combine, sp_value x, sp_value indices,
                sp_value updates) {
  return sp_scatter(b, combine, x, sp_insert_axis(b, indices, indices->type.rank), updates);
}

// A binary search without branches: each round decides one bit of every count.
sp_value sp_search_sorted(sp_builder *b, sp_value sorted, sp_value values, bool inclusive) {
  sp_type shape = values->type;
  shape.dtype = SP_I32;
  sp_value counts = sp_full(b, &shape, 0);
  int64_t length = sorted->type.dims[1];
  if (!sp_require(b, length <= INT32_MAX / 2, "cannot search %" PRId64 " values; the limit is 2^30",
                  length))
    return counts;
  for (int64_t bit = INT64_C(1) << 30; bit; bit /= 2) {
    if (bit > length) continue;
    sp_value probe = sp_add(b, counts, sp_int_scalar(b, SP_I32, bit - 1));
    sp_value found = sp_take(b, sorted, probe, 1, 1);
    sp_value passes =
        inclusive ? sp_unary(b, SP_FN_NOT, sp_less(b, values, found)) : sp_less(b, found, values);
    passes = sp_and(b, passes, sp_less(b, probe, sp_int_scalar(b, SP_I32, length)));
    counts = sp_select(b, passes, sp_add(b, counts, sp_int_scalar(b, SP_I32, bit)), counts);
  }
  return counts;
}
