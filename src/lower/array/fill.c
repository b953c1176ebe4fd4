// Ops that make a tensor from a shape and a few numbers.
#include <math.h>

#include "lower/array/affine.h"
#include "lower/array/indices.h"
#include "lower/array/tables.h"

static void lower_fill(sp_builder *b, sp_call *call) {
  sp_value value = sp_one_element_input(call, 1, "the value");
  sp_type shape = sp_input(call, 0)->type.rank == 0
                      ? SP_TYPE(value->type.dtype, sp_int_input(call, 0))
                      : sp_shape_input(call, 0, value->type.dtype);
  sp_set_output(call, 0, sp_broadcast_to(b, value, &shape));
}

// Zeros even without `init`, so that runs repeat.
static void lower_empty(sp_builder *b, sp_call *call) {
  sp_type type = sp_shape_input(call, 0, sp_attr_type(call->node, "dtype"));
  sp_set_output(call, 0, sp_blank(b, &type));
}

static void lower_ones_like(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, sp_full_like(b, sp_input(call, 0), 1));
}

// ---- Sequences ----

static bool require_direction(sp_builder *b, bool rises, bool falls, double delta) {
  return sp_require(b, delta != 0, "delta must not be 0") &&
         sp_require(b, delta > 0 ? !falls : !rises, "delta leads away from the limit");
}

static int64_t count_integers(sp_builder *b, sp_value start, sp_value limit, sp_value delta) {
  // range(i, i + n) has one length for every i.
  int64_t first = 0, end = 0;
  if (sp_is_constant(start) ||
      !sp_fixed_distance(sp_trace_element(b, start, 0), sp_trace_element(b, limit, 0), &end)) {
    const sp_tensor *from = sp_require_constant(b, start, "the start");
    const sp_tensor *to = sp_require_constant(b, limit, "the limit");
    if (!from || !to) return 0;
    first = sp_tensor_int(from, 0);
    end = sp_tensor_int(to, 0);
  }
  const sp_tensor *by = sp_require_constant(b, delta, "delta");
  int64_t step = by ? sp_tensor_int(by, 0) : 0;
  if (!require_direction(b, first < end, end < first, (double)step) || !step) return 0;
  uint64_t length = step > 0 ? (uint64_t)end - (uint64_t)first : (uint64_t)first - (uint64_t)end;
  uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
  uint64_t count = length / stride + (length % stride != 0);
  return count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

static double real_constant(sp_builder *b, sp_value x, const char *what) {
  const sp_tensor *tensor = sp_require_constant(b, x, what);
  return tensor ? sp_tensor_real(tensor, 0) : 0;
}

// The quotient is taken in the op's own type, since its rounding decides the length.
static int64_t count_floats(sp_builder *b, sp_value start, sp_value limit, sp_value delta) {
  double first = real_constant(b, start, "the start"), end = real_constant(b, limit, "the limit");
  if (!require_direction(b, first < end, end < first, real_constant(b, delta, "delta"))) return 0;
  double count = ceil(fabs(real_constant(b, sp_div(b, sp_sub(b, limit, start), delta), "delta")));
  if (!sp_require(b, count <= (double)SP_MAX_ELEMENTS,
                  "the range must be finite, with at most 2^40 elements"))
    return 0;
  return (int64_t)count;
}

static void lower_range(sp_builder *b, sp_call *call) {
  sp_value start = sp_one_element_input(call, 0, "the start");
  sp_value limit = sp_one_element_input(call, 1, "the limit");
  sp_value delta = sp_one_element_input(call, 2, "delta");
  sp_dtype dtype = start->type.dtype;
  if (!sp_require(b, sp_dtype_in(dtype, SP_REALS), "there is no range of %s", sp_dtype_name(dtype)))
    return;
  int64_t count = sp_dtype_in(dtype, SP_FLOATS) ? count_floats(b, start, limit, delta)
                                                : count_integers(b, start, limit, delta);
  sp_set_output(call, 0, sp_add(b, start, sp_mul(b, sp_count_up(b, dtype, count), delta)));
}

static void lower_lin_space(sp_builder *b, sp_call *call) {
  sp_value start = sp_one_element_input(call, 0, "the start");
  sp_value stop = sp_one_element_input(call, 1, "the stop");
  int64_t count = sp_int_input(call, 2);
  if (!sp_require(b, count > 0, "num must be positive, not %" PRId64, count)) return;
  if (count == 1) {
    sp_set_output(call, 0, sp_insert_axis(b, start, 0));
    return;
  }
  // The last element is `stop` itself, which the sum might miss by rounding.
  sp_value step = sp_div(b, sp_sub(b, stop, start), sp_int_like(b, start, count - 1));
  sp_value parts[] = {
      sp_add(b, start, sp_mul(b, step, sp_count_up(b, start->type.dtype, count - 1))),
      sp_insert_axis(b, stop, 0),
  };
  sp_set_output(call, 0, sp_concat(b, parts, SP_LENGTH(parts), 0));
}

static void lower_one_hot(sp_builder *b, sp_call *call) {
  sp_value indices = sp_indices_input(call, 0);
  int axis = sp_checked_axis(b, sp_attr_int(call->node, "axis"), indices->type.rank + 1);
  int64_t depth = sp_int_input(call, 1);
  sp_require(b, depth >= 0, "the depth must not be negative, but is %" PRId64, depth);
  sp_type shape = indices->type;
  sp_insert_dim(b, &shape, axis, depth);
  sp_value classes = sp_spread_along(b, sp_count_up(b, shape.dtype, depth), &shape, axis);
  sp_value hot = sp_equal(b, sp_insert_axis(b, indices, axis), classes);
  sp_set_output(call, 0,
                sp_select(b, hot, sp_one_element_input(call, 2, "on_value"),
                          sp_one_element_input(call, 3, "off_value")));
}

const sp_op sp_fill_ops[] = {
    {"Fill", lower_fill},
    {"Empty", lower_empty},
    {"OnesLike", lower_ones_like},
    {"Range", lower_range},
    {"LinSpace", lower_lin_space},
    {"OneHot", lower_one_hot},
    {0},
};
