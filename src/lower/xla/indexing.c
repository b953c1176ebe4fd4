// XLA's gather and scatter, which move a window of the operand for each index.
//
// An axis that every window covers completely is moved whole. Along the others, which are
// "addressed", each position of each window becomes one point of the IR's gather or scatter.
#include "lower/xla/combiner.h"
#include "lower/xla/geometry.h"
#include "lower/xla/tables.h"
#include "proto/xla.pb-c.h"

typedef struct indexing {
  sp_type operand;
  sp_type window;       // Its size along each axis of the operand.
  sp_type batch;        // The sizes of the indices, without their vectors' axis.
  sp_value starts;      // int64[windows, started.count]
  sp_axis_list started; // The operand's axes that `starts` has a column for.
  sp_axis_list dropped; // Those along which a window has one element, and no axis.
  // The windows are the result of a gather, or the updates of a scatter.
  int windows_rank;
  int windows_axis[SP_MAX_RANK]; // By axis of the operand, unless that is dropped.
  sp_axes offset_axes;           // Those axes of the windows; the rest are `batch`.
} indexing;

// Appends, for each batching axis, a column that holds the window's own position along it.
static void add_batching_starts(sp_builder *b, indexing *plan, const Sp__GatherDimensionNumbers *n,
                                int indices_rank) {
  sp_axis_list paired = {indices_rank};
  sp_list_axes(b, &paired, n->start_indices_batching_dims, n->n_start_indices_batching_dims,
               "the indices' batching dimensions");
  sp_list_axes(b, &plan->started, n->operand_batching_dims, n->n_operand_batching_dims,
               "the operand's batching dimensions");
  sp_require(b,
             (size_t)paired.count == n->n_operand_batching_dims &&
                 !sp_lists_axis(&paired, (int)n->index_vector_dim),
             "each batching dimension of the operand needs a batch axis of the indices");
  for (int i = 0; i < paired.count && !sp_failed(b); i++) {
    int axis = paired.at[i] - (paired.at[i] > n->index_vector_dim);
    sp_require(b, plan->batch.dims[axis] == plan->operand.dims[n->operand_batching_dims[i]],
               "paired batching dimensions must have equal sizes");
    sp_type column = SP_TYPE(SP_I64, sp_type_elements(&plan->batch), 1);
    sp_value parts[] = {plan->starts, sp_reshape(b, sp_iota(b, &plan->batch, axis), &column)};
    plan->starts = sp_concat(b, parts, 2, 1);
  }
}

static void read_starts(sp_builder *b, indexing *plan, const Sp__GatherDimensionNumbers *n,
                        sp_value indices) {
  int rank = indices->type.rank;
  if (!sp_require_integers(b, indices->type.dtype, "the indices") ||
      !sp_require(b, n->index_vector_dim >= 0 && n->index_vector_dim <= rank,
                  "index_vector_dim %" PRId64 " is out of range for rank %d", n->index_vector_dim,
                  rank))
    return;
  if (n->index_vector_dim == rank) indices = sp_insert_axis(b, indices, rank);
  else indices = sp_move_axis(b, indices, (int)n->index_vector_dim, rank - 1);
  sp_list_axes(b, &plan->started, n->start_index_map, n->n_start_index_map, "the index map");
  if (sp_failed(b)) return;
  int last = indices->type.rank - 1;
  sp_require(b, indices->type.dims[last] == plan->started.count,
             "each index has %" PRId64 " numbers, but the index map has %d",
             indices->type.dims[last], plan->started.count);
  sp_append_dims(b, &plan->batch, &indices->type, 0, last);
  plan->starts = sp_convert(b, sp_merge_leading_axes(b, indices, last), SP_I64);
  add_batching_starts(b, plan, n, rank);
}

static void read_window_axes(sp_builder *b, indexing *plan, const Sp__GatherDimensionNumbers *n) {
  sp_list_axes(b, &plan->dropped, n->collapsed_slice_dims, n->n_collapsed_slice_dims,
               "the collapsed dimensions");
  sp_list_axes(b, &plan->dropped, n->operand_batching_dims, n->n_operand_batching_dims,
               "the operand's batching dimensions");
  int kept = plan->operand.rank - plan->dropped.count;
  sp_axis_list offsets = {plan->windows_rank = plan->batch.rank + kept};
  if (!sp_require(b, offsets.rank <= SP_MAX_RANK, "the op needs more than the limit of %d axes",
                  SP_MAX_RANK))
    return;
  sp_list_axes(b, &offsets, n->offset_dims, n->n_offset_dims, "the window's dimensions");
  if (!sp_require(b, offsets.count == kept, "a window has %d axes, but dimension_numbers lists %d",
                  kept, offsets.count))
    return;
  for (int i = 1; i < kept; i++)
    sp_require(b, offsets.at[i - 1] < offsets.at[i], "the window's dimensions must be sorted");
  plan->offset_axes = offsets.set;
  for (int axis = 0, next = 0; axis < plan->operand.rank; axis++)
    if (!sp_lists_axis(&plan->dropped, axis)) plan->windows_axis[axis] = offsets.at[next++];
}

// Everything but the window's sizes. False after any error.
static bool read_indexing(const sp_call *call, indexing *plan) {
  sp_type operand = sp_input(call, 0)->type;
  *plan = (indexing){.operand = operand,
                     .window = operand,
                     .batch = SP_SCALAR(SP_I64),
                     .started = {operand.rank},
                     .dropped = {operand.rank}};
  Sp__GatherDimensionNumbers *n;
  if (!sp_read_dimension_numbers(call, &sp__gather_dimension_numbers__descriptor, &n)) return false;
  read_starts(call->builder, plan, n, sp_input(call, 1));
  read_window_axes(call->builder, plan, n);
  return !sp_failed(call->builder);
}

static void set_window_size(sp_builder *b, indexing *plan, int axis, int64_t size) {
  int64_t most = sp_lists_axis(&plan->dropped, axis) ? 1 : plan->operand.dims[axis];
  sp_require(b, size >= 0 && size <= most,
             "the window's size along axis %d must be from 0 to %" PRId64 ", but is %" PRId64, axis,
             most, size);
  sp_set_dim(b, &plan->window, axis, sp_lists_axis(&plan->dropped, axis) ? 1 : size);
}

// The order in which the IR's gather and scatter have everything.
typedef struct arrangement {
  sp_axis_list operand; // The addressed axes, then the whole ones.
  int addressed;
  sp_axis_list windows;  // The batch, then the window's axes in that order.
  sp_type windows_shape; // In that order too.
  int64_t positions;     // Of one window along the addressed axes.
} arrangement;

static arrangement arrange(sp_builder *b, const indexing *plan) {
  arrangement a = {.operand = plan->started,
                   .windows = {plan->windows_rank},
                   .windows_shape = plan->batch,
                   .positions = 1};
  sp_list_remaining(&a.operand, plan->dropped.set);
  for (int axis = 0; axis < plan->operand.rank; axis++)
    if (plan->window.dims[axis] != plan->operand.dims[axis])
      sp_list_remaining(&a.operand, 1U << axis);
  a.addressed = a.operand.count;
  sp_list_remaining(&a.operand, SP_ALL_AXES);

  a.windows_shape.dtype = plan->operand.dtype;
  sp_list_remaining(&a.windows, ~plan->offset_axes);
  for (int i = 0; i < a.operand.count; i++) {
    int axis = a.operand.at[i];
    if (sp_lists_axis(&plan->dropped, axis)) continue;
    sp_list_remaining(&a.windows, 1U << plan->windows_axis[axis]);
    sp_append_dim(b, &a.windows_shape, plan->window.dims[axis]);
    if (i < a.addressed) a.positions *= plan->window.dims[axis];
  }
  return a;
}

// int64[positions, addressed]: the coordinates within a window, in row-major order.
static sp_value window_offsets(sp_builder *b, const indexing *plan, const arrangement *a) {
  int64_t sizes[SP_MAX_RANK] = {0}, strides[SP_MAX_RANK] = {0}, stride = 1;
  for (int i = a->addressed - 1; i >= 0; i--) {
    sizes[i] = plan->window.dims[a->operand.at[i]];
    strides[i] = stride;
    stride *= sizes[i];
  }
  sp_value position = sp_iota(b, &SP_TYPE(SP_I64, a->positions, a->addressed), 0);
  position = sp_div(b, position, sp_int_vector(b, SP_I64, a->addressed, strides));
  return sp_binary(b, SP_FN_REM, position, sp_int_vector(b, SP_I64, a->addressed, sizes));
}

// int64[windows * positions, addressed]. A window that would stick out of the operand is moved
// inside, or with `drops` has all its points put outside.
static sp_value points_of(sp_builder *b, const indexing *plan, const arrangement *a, bool drops) {
  int64_t windows = sp_type_elements(&plan->batch), room[SP_MAX_RANK] = {0};
  for (int i = 0; i < a->addressed; i++)
    room[i] = plan->operand.dims[a->operand.at[i]] - plan->window.dims[a->operand.at[i]];
  sp_value zero = sp_int_scalar(b, SP_I64, 0);
  const int64_t low[] = {0, 0}, high[] = {0, a->addressed - plan->started.count};
  sp_value starts = sp_pad(b, plan->starts, zero, low, high, NULL);
  if (a->positions == 1) return starts; // The IR clamps and drops single points in the same way.

  sp_value inside =
      sp_min(b, sp_max(b, starts, zero), sp_int_vector(b, SP_I64, a->addressed, room));
  if (drops) {
    sp_value fits = sp_reduce(b, SP_FN_AND, sp_equal(b, inside, starts), 1U << 1);
    inside = sp_select(b, sp_insert_axis(b, fits, 1), inside,
                       sp_int_scalar(b, SP_I64, -SP_MAX_ELEMENTS));
  }
  sp_value points = sp_add(b, sp_insert_axis(b, inside, 1), window_offsets(b, plan, a));
  return sp_reshape(b, points,
                    &SP_TYPE(SP_I64, sp_saturating_mul(windows, a->positions), a->addressed));
}

static void lower_gather(sp_builder *b, sp_call *call) {
  indexing plan;
  if (!read_indexing(call, &plan)) return;
  const int64_t *sizes = sp_int_list_input(call, 2, plan.operand.rank, "slice_sizes");
  for (int axis = 0; sizes && axis < plan.operand.rank; axis++)
    set_window_size(b, &plan, axis, sizes[axis]);
  if (sp_failed(b)) return;
  arrangement a = arrange(b, &plan);
  sp_value x = sp_transpose(b, sp_input(call, 0), a.operand.at);
  sp_value windows = sp_type_elements(&plan.operand)
                         ? sp_gather(b, x, points_of(b, &plan, &a, false), 0, 0)
                         : sp_blank(b, &a.windows_shape);
  sp_set_output(call, 0, sp_untranspose(b, sp_reshape(b, windows, &a.windows_shape), &a.windows));
}

static void lower_scatter(sp_builder *b, sp_call *call) {
  indexing plan;
  sp_value x = sp_input(call, 0), updates = sp_input(call, 2);
  if (!read_indexing(call, &plan) || !sp_require_rank(b, updates, plan.windows_rank, "the updates"))
    return;
  for (int axis = 0; axis < plan.operand.rank; axis++)
    set_window_size(
        b, &plan, axis,
        sp_lists_axis(&plan.dropped, axis) ? 1 : updates->type.dims[plan.windows_axis[axis]]);
  const sp_combiner *combiner =
      sp_trace_combiner(call, "update_computation", (sp_value[]){x, x}, 2, false);
  if (!combiner) return;
  arrangement a = arrange(b, &plan);
  x = sp_transpose(b, x, a.operand.at);
  updates = sp_transpose(b, updates, a.windows.at);
  if (!sp_require_dims(b, updates, &a.windows_shape, "the updates, with their batch axes first,"))
    return;

  sp_value points = points_of(b, &plan, &a, true);
  sp_type rows = SP_TYPE(plan.operand.dtype, points->type.dims[0]);
  sp_append_dims(b, &rows, &x->type, a.addressed, x->type.rank);
  x = sp_scatter_combining(b, combiner, x, points, sp_reshape(b, updates, &rows));
  sp_set_output(call, 0, sp_untranspose(b, x, &a.operand));
}

const sp_op sp_xla_indexing_ops[] = {
    {"XlaGather", lower_gather},
    {"XlaScatter", lower_scatter, .flags = SP_OP_CLUSTER_ONLY},
    {0},
};
