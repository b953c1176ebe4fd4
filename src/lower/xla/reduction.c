// Reductions over axes and windows with any function. As in XLA, the function is taken to be
// associative and commutative, and the initial value to be its identity.
#include "lower/math/formula.h"
#include "lower/xla/combiner.h"
#include "lower/xla/geometry.h"
#include "lower/xla/tables.h"

// ---- Whole axes ----

// Halves the last axis of the `count` values until it has one element. Both halves go to the
// reducer through `values`, which has room for twice as many.
static void reduce_in_pairs(sp_builder *b, const sp_combiner *reducer, sp_value *values,
                            int count) {
  sp_value *leftovers = SP_SCRATCH(b, sp_value, count);
  int last = values[0]->type.rank - 1;
  while (!sp_failed(b) && values[0]->type.dims[last] > 1) {
    int64_t length = values[0]->type.dims[last];
    for (int i = 0; i < count; i++) {
      if (length % 2) leftovers[i] = sp_slice_axis(b, values[i], last, length - 1, 1);
      values[count + i] = sp_slice_every(b, values[i], last, 1, length / 2, 2);
      values[i] = sp_slice_every(b, values[i], last, 0, length / 2, 2);
    }
    sp_apply_combiner(b, reducer, values, values);
    for (int i = 0; i < count && length % 2; i++)
      values[i] = sp_concat(b, (sp_value[]){values[i], leftovers[i]}, 2, last);
  }
}

// Leaves in `values` the reduction of each of its first `count`, which have elements to reduce.
static void reduce_axes(sp_builder *b, const sp_combiner *reducer, sp_value *values, int count,
                        sp_axes axes, const sp_type *kept) {
  sp_function plain;
  if (sp_is_plain_reducer(reducer, &plain)) {
    values[0] =
        sp_convert(b, sp_reduce(b, plain, sp_widen(b, values[0]), axes), values[0]->type.dtype);
    return;
  }
  sp_axis_list order = {values[0]->type.rank};
  sp_list_remaining(&order, ~axes);
  sp_list_remaining(&order, axes);
  sp_type rows = SP_TYPE(kept->dtype, sp_type_elements(kept), sp_reduced_count(values[0], axes));
  for (int i = 0; i < count; i++)
    values[i] = sp_reshape(b, sp_transpose(b, values[i], order.at), &rows);
  reduce_in_pairs(b, reducer, values, count);
  for (int i = 0; i < count; i++) values[i] = sp_reshape(b, values[i], kept);
}

// The inputs are the operands, then an initial value for each.
static void lower_reduce(sp_builder *b, sp_call *call) {
  int count = sp_input_count(call) / 2;
  sp_value *values = sp_inputs(call, 0, 2 * count);
  if (!sp_require(b, count > 0, "it has no input")) return;
  sp_type shape = values[0]->type, kept = SP_SCALAR(shape.dtype);
  for (int i = 0; i < count; i++) {
    sp_require_dims(b, values[i], &shape, "each input");
    sp_require_rank(b, values[count + i], 0, "an initial value");
  }
  const sp_attr *listed = sp_attr_list(call->node, "dimensions_to_reduce");
  sp_axis_list axes = {shape.rank};
  sp_list_axes(b, &axes, listed->ints, (size_t)listed->count, "dimensions_to_reduce");
  for (int axis = 0; axis < shape.rank; axis++)
    if (!sp_lists_axis(&axes, axis)) sp_append_dim(b, &kept, shape.dims[axis]);
  const sp_combiner *reducer = sp_trace_combiner(call, "reducer", values, 2 * count, false);
  if (!reducer) return;

  bool has_elements = sp_type_elements(&shape) > 0;
  if (has_elements) reduce_axes(b, reducer, values, count, axes.set, &kept);
  for (int i = 0; i < count; i++) {
    values[count + i] = values[i];
    values[i] = sp_input(call, count + i);
  }
  if (has_elements) sp_apply_combiner(b, reducer, values, values);
  for (int i = 0; i < count; i++) sp_set_output(call, i, sp_broadcast_to(b, values[i], &kept));
}

// ---- Windows ----

static sp_type shape_of_windows(sp_builder *b, sp_value x, const sp_slide *slides) {
  sp_type shape = SP_SCALAR(x->type.dtype);
  for (int axis = 0; axis < x->type.rank; axis++)
    sp_append_dim(b, &shape, sp_window_count(&slides[axis], x->type.dims[axis]));
  return shape;
}

// Reduces `count` windows along one axis of a padded x. Each round doubles the run that an element
// of x stands for, and a window is one run for each bit of its size.
static sp_value reduce_runs(sp_builder *b, const sp_combiner *reducer, sp_value x, int axis,
                            const sp_slide *slide, int64_t count) {
  sp_value total = NULL;
  int64_t start = 0;
  for (int64_t run = 1;; run *= 2) {
    int64_t reach = run * slide->dilation;
    if (slide->size & run) {
      sp_value part = sp_slice_every(b, x, axis, start, count, slide->stride);
      total = total ? sp_combine(b, reducer, total, part) : part;
      start += reach;
    }
    if (2 * run > slide->size) return total;
    int64_t length = x->type.dims[axis] - reach;
    x = sp_combine(b, reducer, sp_slice_axis(b, x, axis, 0, length),
                   sp_slice_axis(b, x, axis, reach, length));
  }
}

// Padding counts for nothing, so the true identity is used wherever it is known.
static sp_value padding_value(sp_builder *b, const sp_combiner *reducer, sp_value initial) {
  sp_function plain;
  if (!sp_is_plain_reducer(reducer, &plain)) return initial;
  max_align_t identity;
  sp_store_identity(plain, initial->type.dtype, &identity);
  return sp_constant_from(b, &initial->type, &identity);
}

static void lower_reduce_window(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), initial = sp_input(call, 1);
  sp_slide slides[SP_MAX_RANK] = {0};
  sp_slide_inputs inputs = {.sizes = 2, .strides = 3, .spacings = 4, .dilations = 5, .padding = 6};
  if (!sp_require_rank(b, initial, 0, "init_value") ||
      !sp_read_slides(call, inputs, x->type.rank, slides))
    return;
  sp_type shape = shape_of_windows(b, x, slides);
  const sp_combiner *reducer = sp_trace_combiner(call, "computation", (sp_value[]){x, x}, 2, false);
  if (!reducer) return;
  if (!sp_type_elements(&shape)) {
    sp_set_output(call, 0, sp_blank(b, &shape));
    return;
  }
  x = sp_pad_for_slides(b, x, padding_value(b, reducer, initial), slides);
  for (int axis = 0; axis < shape.rank; axis++)
    x = reduce_runs(b, reducer, x, axis, &slides[axis], shape.dims[axis]);
  sp_set_output(call, 0, sp_combine(b, reducer, initial, x));
}

// ---- Select and scatter ----

// Each position of the window costs a few instructions.
enum { MOST_SELECTED_FROM = 4096 };

// The element at one position, counted in row-major order, of each window of a padded x.
static sp_value at_position(sp_builder *b, sp_value x, const sp_slide *slides,
                            const sp_type *windows, int64_t position) {
  int64_t start[SP_MAX_RANK] = {0}, step[SP_MAX_RANK] = {0};
  for (int axis = windows->rank - 1; axis >= 0; axis--) {
    start[axis] = position % slides[axis].size;
    position /= slides[axis].size;
    step[axis] = slides[axis].stride;
  }
  return sp_slice(b, x, start, windows->dims, step);
}

// The row-major place in x of the element that each window selects, or -1 if it is all padding.
static sp_value selected_places(sp_builder *b, const sp_combiner *keeps, sp_value x,
                                const sp_slide *slides, const sp_type *windows) {
  int64_t positions = 1;
  for (int axis = 0; axis < windows->rank; axis++)
    positions = sp_saturating_mul(positions, slides[axis].size);
  if (positions > MOST_SELECTED_FROM)
    return sp_fail(b, SP_UNIMPLEMENTED,
                   "a window of %" PRId64 " elements is beyond the limit of %d", positions,
                   MOST_SELECTED_FROM);
  sp_value nowhere = sp_int_scalar(b, SP_I64, -1);
  sp_value places = sp_reshape(b, sp_count_up(b, SP_I64, sp_type_elements(&x->type)), &x->type);
  places = sp_pad_for_slides(b, places, nowhere, slides);
  x = sp_pad_for_slides(b, x, sp_number(b, x, 0), slides);

  sp_value best = at_position(b, x, slides, windows, 0),
           best_place = at_position(b, places, slides, windows, 0);
  for (int64_t k = 1; k < positions && !sp_failed(b); k++) {
    sp_value next = at_position(b, x, slides, windows, k),
             place = at_position(b, places, slides, windows, k);
    sp_value wins =
        sp_and(b, sp_not_equal(b, best_place, nowhere), sp_combine(b, keeps, best, next));
    sp_value stays = sp_or(b, wins, sp_equal(b, place, nowhere));
    best = sp_select(b, stays, best, next);
    best_place = sp_select(b, stays, best_place, place);
  }
  return best_place;
}

static void lower_select_and_scatter(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), source = sp_input(call, 4), initial = sp_input(call, 5);
  sp_slide slides[SP_MAX_RANK] = {0};
  sp_slide_inputs inputs = {.sizes = 1, .strides = 2, .padding = 3};
  if (!sp_require_rank(b, initial, 0, "init_value") ||
      !sp_read_slides(call, inputs, x->type.rank, slides))
    return;
  sp_type windows = shape_of_windows(b, x, slides);
  sp_require_dims(b, source, &windows, "the source");
  const sp_combiner *keeps = sp_trace_combiner(call, "select", (sp_value[]){x, x}, 2, true);
  const sp_combiner *combiner = sp_trace_combiner(call, "scatter", (sp_value[]){x, x}, 2, false);
  if (!keeps || !combiner) return;

  int64_t count = sp_type_elements(&windows);
  sp_value flat = sp_broadcast_to(b, initial, &SP_TYPE(windows.dtype, sp_type_elements(&x->type)));
  if (count) {
    sp_value points =
        sp_reshape(b, selected_places(b, keeps, x, slides, &windows), &SP_TYPE(SP_I64, count, 1));
    flat = sp_scatter_combining(b, combiner, flat, points,
                                sp_reshape(b, source, &SP_TYPE(windows.dtype, count)));
  }
  sp_set_output(call, 0, sp_reshape(b, flat, &x->type));
}

const sp_op sp_xla_reduction_ops[] = {
    {"XlaReduce", lower_reduce, .flags = SP_OP_CLUSTER_ONLY},
    {"XlaVariadicReduce", lower_reduce, .flags = SP_OP_CLUSTER_ONLY},
    {"XlaVariadicReduceV2", lower_reduce, .flags = SP_OP_CLUSTER_ONLY},
    {"XlaReduceWindow", lower_reduce_window, .flags = SP_OP_CLUSTER_ONLY},
    {"XlaSelectAndScatter", lower_select_and_scatter, .flags = SP_OP_CLUSTER_ONLY},
    {0},
};
