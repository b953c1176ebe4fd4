// Reducing axes and windows, to values or to the places of extremes.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "stablehlo/ops.h"

// ---- Windows ----

sp_hlo_window sp_hlo_point_window(int rank) {
  sp_hlo_window window = {rank};
  for (int axis = 0; axis < rank; axis++)
    window.size[axis] = window.stride[axis] = window.dilation[axis] = 1;
  return window;
}

// At most three axes are padded, so the text fits.
sp_label sp_hlo_padding(const sp_hlo_window *window) {
  sp_label label;
  size_t size = 0;
  for (int axis = 0; axis < window->rank; axis++)
    size += (size_t)snprintf(label.text + size, sizeof label.text - size,
                             "%s[%" PRId64 ", %" PRId64 "]", axis ? ", " : "padding = dense<[",
                             window->padding[axis][0], window->padding[axis][1]);
  snprintf(label.text + size, sizeof label.text - size, "]> : tensor<%dx2xi64>", window->rank);
  return label;
}

static void close_window(sp_hlo_writer *w, const sp_hlo_op *op, const sp_hlo_window *window) {
  sp_hlo_close(w, op, "window_dimensions = %s, window_strides = %s, window_dilations = %s, %s",
               sp_hlo_array(window->size, window->rank).text,
               sp_hlo_array(window->stride, window->rank).text,
               sp_hlo_array(window->dilation, window->rank).text, sp_hlo_padding(window).text);
}

// ---- Values ----

// Over `window`, or if that is NULL over `axes`.
static sp_hlo combine(sp_hlo_writer *w, sp_function function, sp_hlo x, const sp_hlo_window *window,
                      sp_axes axes, const sp_type *shape) {
  bool is_exact = function == SP_FN_MIN || function == SP_FN_MAX;
  sp_hlo operands[2] = {is_exact ? x : sp_hlo_widen(w, x)};
  sp_dtype dtype = operands[0].type.dtype;
  operands[1] = sp_hlo_identity(w, function, &SP_SCALAR(dtype));
  sp_hlo result = {.type = sp_retyped(shape, dtype)};
  sp_hlo_op op = {window ? "stablehlo.reduce_window" : "stablehlo.reduce", operands, 2, &result, 1};
  sp_hlo_open(w, &op);
  sp_hlo_combiner(w, &op, function, dtype);
  if (window) close_window(w, &op, window);
  else sp_hlo_close(w, &op, "dimensions = %s", sp_hlo_axes(axes).text);
  return sp_hlo_convert(w, result, x.type.dtype);
}

sp_hlo sp_hlo_reduce(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_axes axes) {
  if (!axes) return x;
  sp_type type = {x.type.dtype};
  for (int axis = 0; axis < x.type.rank; axis++)
    if (!(axes >> axis & 1)) type.dims[type.rank++] = x.type.dims[axis];
  if (sp_hlo_is_empty(&x.type)) return sp_hlo_identity(w, function, &type);
  return combine(w, function, x, NULL, axes, &type);
}

sp_hlo sp_hlo_reduce_windows(sp_hlo_writer *w, sp_function function, sp_hlo x,
                             const sp_hlo_window *window, const sp_type *shape) {
  return combine(w, function, x, window, 0, shape);
}

// XLA knows this window, and rewrites it as a tree of short scans.
sp_hlo sp_hlo_scan(sp_hlo_writer *w, sp_function function, sp_hlo x, int axis, bool backwards) {
  int64_t length = x.type.dims[axis];
  if (length == 1) return x;
  sp_hlo_window window = sp_hlo_point_window(x.type.rank);
  window.size[axis] = length;
  window.padding[axis][backwards] = length - 1;
  return combine(w, function, x, &window, 0, &x.type);
}

// ---- Places ----

// The region that keeps the better of two pairs of a value and a place, in either order.
static void choose_extreme(sp_hlo_writer *w, sp_hlo_op *op, sp_function function) {
  sp_hlo pairs[4];
  for (int i = 0; i < 4; i++) pairs[i] = (sp_hlo){.type = op->operands[2 + i % 2].type};
  sp_hlo_enter_region(w, op, pairs, 4);
  sp_hlo a = pairs[0], a_place = pairs[1], b = pairs[2], b_place = pairs[3];
  bool is_max = function == SP_FN_MAX;
  sp_hlo a_suffices = sp_hlo_compare(w, is_max ? "GE" : "LE", a, b);
  sp_hlo b_suffices = sp_hlo_compare(w, is_max ? "GE" : "LE", b, a);
  if (sp_dtype_in(a.type.dtype, SP_FLOATS)) {
    a_suffices = sp_hlo_binary(w, "or", a_suffices, sp_hlo_compare(w, "NE", a, a));
    b_suffices = sp_hlo_binary(w, "or", b_suffices, sp_hlo_compare(w, "NE", b, b));
  }
  sp_hlo b_is_earlier = sp_hlo_compare(w, "LT", b_place, a_place);
  sp_hlo b_wins = sp_hlo_binary(w, "and", b_suffices, b_is_earlier);
  b_wins = sp_hlo_binary(w, "or", b_wins, sp_hlo_unary(w, "not", a_suffices));
  sp_hlo best[2];
  best[0] = sp_hlo_select(w, a_suffices, a, b);
  best[1] = sp_hlo_select(w, b_wins, b_place, a_place);
  sp_hlo_leave_region(w, best, 2);
}

// Over `window`, or if that is NULL over `axes`.
static sp_hlo find_extreme(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_hlo places,
                           const sp_hlo_window *window, sp_axes axes, const sp_type *shape) {
  sp_hlo operands[4] = {x, places};
  operands[2] = sp_hlo_identity(w, function, &SP_SCALAR(x.type.dtype));
  operands[3] = sp_hlo_full(w, &SP_SCALAR(places.type.dtype), INFINITY);
  sp_hlo results[2] = {{.type = sp_retyped(shape, x.type.dtype)},
                       {.type = sp_retyped(shape, places.type.dtype)}};
  sp_hlo_op op = {window ? "stablehlo.reduce_window" : "stablehlo.reduce", operands, 4, results, 2};
  sp_hlo_open(w, &op);
  choose_extreme(w, &op, function);
  if (window) close_window(w, &op, window);
  else sp_hlo_close(w, &op, "dimensions = %s", sp_hlo_axes(axes).text);
  return results[1];
}

sp_hlo sp_hlo_argreduce(sp_hlo_writer *w, sp_function function, sp_hlo x, int axis,
                        const sp_type *type) {
  sp_type counted = sp_retyped(&x.type, sp_hlo_index_dtype(x.type.dims[axis]));
  sp_hlo places = sp_hlo_iota(w, &counted, axis);
  return sp_hlo_convert(w, find_extreme(w, function, x, places, NULL, 1u << axis, type),
                        type->dtype);
}

sp_hlo sp_hlo_argmax_windows(sp_hlo_writer *w, sp_hlo x, sp_hlo places, const sp_hlo_window *window,
                             const sp_type *shape) {
  return find_extreme(w, SP_FN_MAX, x, places, window, 0, shape);
}
