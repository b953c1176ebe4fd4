// Pooling and its gradients.
#include "base/numbers.h"
#include "stablehlo/ops.h"

// The window over all the axes of x, without the taps that no position of y finds inside x. False
// if none is left.
static bool fit_window(const sp_window *given, const sp_type *x, const sp_type *y,
                       sp_hlo_window *window) {
  *window = sp_hlo_point_window(x->rank);
  for (int i = 0, axis = 1; axis < x->rank - 1; i++, axis++) {
    int64_t dilation = given->dilation[i], pad = given->pad[i];
    int64_t travel = (y->dims[axis] - 1) * given->stride[i];
    int64_t first = sp_ceil_div(sp_max_i64(pad - travel, 0), dilation);
    int64_t end = sp_ceil_div(sp_max_i64(x->dims[axis] + pad, 0), dilation);
    int64_t size = sp_min_i64(end, given->size[i]) - first, low = pad - first * dilation;
    if (size <= 0) return false;
    window->size[axis] = size;
    window->stride[axis] = travel ? given->stride[i] : size;
    window->dilation[axis] = size > 1 ? dilation : 1;
    window->padding[axis][0] = low;
    window->padding[axis][1] = travel + (size - 1) * dilation + 1 - x->dims[axis] - low;
  }
  return true;
}

// Slices x from `start` in place of the window's negative padding, on which XLA can abort.
static sp_hlo crop(sp_hlo_writer *w, sp_hlo x, sp_hlo_window *window, int64_t *start) {
  sp_type kept = x.type;
  for (int axis = 0; axis < kept.rank; axis++) {
    int64_t *padding = window->padding[axis];
    start[axis] = sp_max_i64(-padding[0], 0);
    // Less than a stride more adds no window.
    kept.dims[axis] -= start[axis] + (-padding[1] >= window->stride[axis] ? -padding[1] : 0);
    for (int end = 0; end < 2; end++) padding[end] = sp_max_i64(padding[end], 0);
  }
  return sp_hlo_slice(w, x, &kept, start, NULL);
}

// Whether each window starts where the one before it ends.
static bool forms_tiles(const sp_hlo_window *window) {
  for (int axis = 0; axis < window->rank; axis++)
    if (window->stride[axis] != window->size[axis] || window->dilation[axis] > 1) return false;
  return true;
}

// Each position of x gets the element of y whose tile it lies in, or zero.
static sp_hlo spread_over_tiles(sp_hlo_writer *w, sp_hlo y, const sp_hlo_window *window,
                                const sp_type *x) {
  sp_type repeated = {0}, tiled = y.type;
  int map[SP_MAX_RANK] = {0};
  int64_t start[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < x->rank; axis++) {
    map[axis] = repeated.rank;
    repeated.dims[repeated.rank++] = y.type.dims[axis];
    if (window->size[axis] > 1) repeated.dims[repeated.rank++] = window->size[axis];
    tiled.dims[axis] *= window->size[axis];
    start[axis] = -window->padding[axis][0];
  }
  sp_hlo tiles = sp_hlo_reshape(w, sp_hlo_broadcast(w, y, &repeated, map), &tiled);
  return sp_hlo_pad(w, tiles, sp_hlo_full(w, &SP_SCALAR(y.type.dtype), 0), x, start, NULL);
}

static sp_hlo sum_gradient(sp_hlo_writer *w, sp_hlo dy, const sp_hlo_window *window,
                           const sp_type *x) {
  if (forms_tiles(window)) return spread_over_tiles(w, dy, window, x);
  // Each dy is put where its window ends, and a window of stride 1 collects them.
  sp_hlo_window collecting = sp_hlo_point_window(x->rank);
  sp_type spaced = *x;
  int64_t start[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < x->rank; axis++) {
    int64_t reach = (window->size[axis] - 1) * window->dilation[axis];
    collecting.size[axis] = window->size[axis];
    collecting.dilation[axis] = window->dilation[axis];
    spaced.dims[axis] += reach;
    start[axis] = reach - window->padding[axis][0];
  }
  sp_hlo zero = sp_hlo_full(w, &SP_SCALAR(x->dtype), 0);
  dy = sp_hlo_pad(w, dy, zero, &spaced, start, window->stride);
  return sp_hlo_reduce_windows(w, SP_FN_ADD, dy, &collecting, x);
}

// XLA expands select_and_scatter to much the same, but breaks its ties in an order of its own.
static sp_hlo max_gradient(sp_hlo_writer *w, sp_hlo dy, sp_hlo x, const sp_hlo_window *window) {
  int64_t count = sp_type_elements(&x.type), windows = sp_type_elements(&dy.type);
  sp_hlo places = sp_hlo_iota(w, &SP_TYPE(sp_hlo_index_dtype(count), count), 0);
  places = sp_hlo_reshape(w, places, &x.type);
  sp_hlo winners = sp_hlo_argmax_windows(w, x, places, window, &dy.type);
  if (forms_tiles(window)) {
    sp_hlo wins = sp_hlo_compare(w, "EQ", spread_over_tiles(w, winners, window, &x.type), places);
    dy = spread_over_tiles(w, dy, window, &x.type);
    return sp_hlo_select(w, wins, dy, sp_hlo_full(w, &x.type, 0));
  }
  winners = sp_hlo_reshape(w, winners, &SP_TYPE(0, windows, 1));
  dy = sp_hlo_widen(w, sp_hlo_reshape(w, dy, &SP_TYPE(0, windows)));
  sp_hlo dx =
      sp_hlo_scatter(w, SP_FN_ADD, sp_hlo_full(w, &SP_TYPE(dy.type.dtype, count), 0), winners, dy);
  return sp_hlo_reshape(w, sp_hlo_convert(w, dx, x.type.dtype), &x.type);
}

sp_hlo sp_hlo_pooling(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in) {
  const sp_type *type = &instr->type;
  sp_function function = instr->attrs.function;
  bool is_forward = instr->op == SP_OP_POOL;
  sp_hlo_window window;
  if (sp_hlo_is_empty(&in[0].type) ||
      !fit_window(&instr->attrs.window, is_forward ? &in[0].type : type,
                  is_forward ? type : &in[0].type, &window))
    return sp_hlo_identity(w, is_forward ? function : SP_FN_ADD, type);
  if (!is_forward && function == SP_FN_ADD) return sum_gradient(w, in[0], &window, type);

  int64_t start[SP_MAX_RANK] = {0};
  sp_hlo x = crop(w, in[!is_forward], &window, start);
  if (is_forward) return sp_hlo_reduce_windows(w, function, x, &window, type);
  sp_hlo dx = max_gradient(w, in[0], x, &window);
  return sp_hlo_pad(w, dx, sp_hlo_full(w, &SP_SCALAR(type->dtype), 0), type, start, NULL);
}
