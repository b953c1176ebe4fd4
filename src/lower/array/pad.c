// Ops that add a border.
#include "lower/array/pad.h"

#include "lower/array/dims.h"
#include "lower/array/tables.h"

sp_margins sp_margins_input(const sp_call *call, int index, int first, int count,
                            const char *what) {
  sp_margins margins = {0};
  const int64_t *pairs = sp_sized_ints_input(call, index, &SP_TYPE(SP_I64, count, 2), what);
  for (int i = 0; pairs && i < 2 * count; i++) {
    if (!sp_require(call->builder, pairs[i] >= 0 && pairs[i] <= SP_MAX_ELEMENTS,
                    "%s must be from 0 to 2^40, but holds %" PRId64, what, pairs[i]))
      break;
    (i % 2 ? margins.high : margins.low)[first + i / 2] = pairs[i];
  }
  return margins;
}

static void lower_pad(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_margins margins = sp_margins_input(call, 1, 0, x->type.rank, "paddings");
  sp_value fill = sp_input_count(call) > 2 ? sp_one_element_input(call, 2, "constant_values")
                                           : sp_blank(b, &SP_SCALAR(x->type.dtype));
  sp_set_output(call, 0, sp_pad(b, x, fill, margins.low, margins.high, NULL));
}

static void lower_xla_pad(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  const int64_t *low = sp_int_list_input(call, 2, x->type.rank, "padding_low");
  const int64_t *high = sp_int_list_input(call, 3, x->type.rank, "padding_high");
  const int64_t *interior = sp_int_list_input(call, 4, x->type.rank, "padding_interior");
  if (!low || !high || !interior) return;
  sp_value fill = sp_one_element_input(call, 1, "padding_value");
  sp_set_output(call, 0, sp_pad(b, x, fill, low, high, interior));
}

// ---- Mirrors ----

// How many elements at an edge its mirror image leaves out.
static int64_t mirror_gap(const sp_call *call) { return sp_attr_is(call->node, "mode", "REFLECT"); }

static bool require_mirror_fits(sp_builder *b, int axis, int64_t size, int64_t gap,
                                int64_t margin) {
  return sp_require(b, margin <= size - gap,
                    "cannot mirror %" PRId64 " elements of axis %d, whose size is %" PRId64, margin,
                    axis, size);
}

static sp_value mirror_image(sp_builder *b, sp_value x, int axis, int64_t start, int64_t size) {
  return sp_reverse(b, sp_slice_axis(b, x, axis, start, size), 1U << axis);
}

static void lower_mirror_pad(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_margins margins = sp_margins_input(call, 1, 0, x->type.rank, "paddings");
  int64_t gap = mirror_gap(call);
  for (int axis = 0; axis < x->type.rank; axis++) {
    int64_t size = x->type.dims[axis], low = margins.low[axis], high = margins.high[axis];
    if (!low && !high) continue;
    if (!require_mirror_fits(b, axis, size, gap, sp_max_i64(low, high))) return;
    sp_value parts[] = {mirror_image(b, x, axis, gap, low), x,
                        mirror_image(b, x, axis, size - gap - high, high)};
    x = sp_concat(b, parts, SP_LENGTH(parts), axis);
  }
  sp_set_output(call, 0, x);
}

static sp_value add_at(sp_builder *b, sp_value x, sp_value part, int axis, int64_t start) {
  sp_margins margins = {0};
  margins.low[axis] = start;
  margins.high[axis] = x->type.dims[axis] - start - part->type.dims[axis];
  sp_value zero = sp_blank(b, &SP_SCALAR(x->type.dtype));
  return sp_add(b, x, sp_pad(b, part, zero, margins.low, margins.high, NULL));
}

// Folds each border back onto the elements that it mirrored.
static void lower_mirror_pad_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 0);
  sp_margins margins = sp_margins_input(call, 1, 0, dy->type.rank, "paddings");
  int64_t gap = mirror_gap(call);
  for (int axis = 0; axis < dy->type.rank; axis++) {
    int64_t low = margins.low[axis], high = margins.high[axis];
    int64_t size = dy->type.dims[axis] - low - high;
    if (!low && !high) continue;
    if (!require_mirror_fits(b, axis, size, gap, sp_max_i64(low, high))) return;
    sp_value sum = sp_slice_axis(b, dy, axis, low, size);
    sum = add_at(b, sum, mirror_image(b, dy, axis, 0, low), axis, gap);
    dy = add_at(b, sum, mirror_image(b, dy, axis, low + size, high), axis, size - gap - high);
  }
  sp_set_output(call, 0, dy);
}

const sp_op sp_pad_ops[] = {
    {"Pad", lower_pad},
    {"PadV2", lower_pad},
    {"XlaPad", lower_xla_pad},
    {"MirrorPad", lower_mirror_pad},
    {"MirrorPadGrad", lower_mirror_pad_grad},
    {0},
};
