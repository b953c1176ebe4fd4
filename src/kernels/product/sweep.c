#include "kernels/product/sweep.h"

#include "kernels/product/plan.h"

typedef struct sp_sweep_axis sweep_axis;

static sp_layout dense_layout(const int64_t dims[SP_MAX_SPATIAL], int64_t channels) {
  sp_layout layout = {.pitch[SP_MAX_SPATIAL] = channels};
  for (int i = SP_MAX_SPATIAL - 1; i >= 0; i--) layout.pitch[i] = layout.pitch[i + 1] * dims[i];
  return layout;
}

sp_sweep sp_forward_sweep(const sp_sliding *shape, int64_t tap_size) {
  const sp_window *window = &shape->window;
  sp_sweep sweep = {
      .axes = {[SP_BATCH_AXIS] = {shape->batch, 1, 1, 0}, [SP_CHANNEL_AXIS] = {1, 1, 1, 0}},
      .positions.count = {shape->batch, shape->out[0], shape->out[1], shape->out[2], 1},
      .taps.count = {1, window->size[0], window->size[1], window->size[2], 1},
      .in = dense_layout(shape->in, shape->in_channels),
      .out = dense_layout(shape->out, shape->out_channels),
      .filter = dense_layout(window->size, tap_size),
  };
  for (int i = 0; i < SP_MAX_SPATIAL; i++)
    sweep.axes[i + 1] =
        (sweep_axis){shape->in[i], window->stride[i], window->dilation[i], window->pad[i]};
  return sweep;
}

static int64_t phases_along(const sp_sliding *shape, int i) {
  return sp_min_i64(shape->window.stride[i], shape->in[i]);
}

int64_t sp_phase_count(const sp_sliding *shape) {
  return phases_along(shape, 0) * phases_along(shape, 1) * phases_along(shape, 2);
}

// The least t >= 0 for which t * factor and `target` are equal modulo `modulus`, or -1. Further
// solutions follow every *period. This is the extended Euclidean algorithm.
static int64_t solve_congruence(int64_t factor, int64_t target, int64_t modulus, int64_t *period) {
  int64_t divisor = modulus, inverse = 0;
  for (int64_t rest = factor % modulus, next = 1; rest;) {
    int64_t quotient = divisor / rest, new_rest = divisor % rest;
    int64_t new_next = inverse - quotient * next;
    divisor = rest, rest = new_rest;
    inverse = next, next = new_next;
  }
  *period = modulus / divisor;
  if (target % divisor) return -1;
  int64_t t = (int64_t)((__int128)(target / divisor) * inverse % *period);
  return t < 0 ? t + *period : t;
}

// Swaps the roles of input and output on one axis. The taps that reach the phase are taken last to
// first, so that they move forward through dy.
static void reverse_axis(sp_sweep *sweep, int axis, int64_t phase) {
  sweep_axis old = sweep->axes[axis];
  int64_t period, size = sweep->taps.count[axis];
  int64_t first = solve_congruence(old.dilation, phase + old.pad, old.stride, &period);
  int64_t taps = first < 0 || first >= size ? 0 : sp_ceil_div(size - first, period);
  int64_t last = taps ? first + (taps - 1) * period : 0;
  int64_t positions = sp_ceil_div(old.extent - phase, old.stride);
  sweep->axes[axis] = (sweep_axis){.extent = sweep->positions.count[axis],
                                   .stride = 1,
                                   .dilation = old.dilation / (old.stride / period),
                                   .pad = (last * old.dilation - phase - old.pad) / old.stride};
  sweep->positions.count[axis] = positions;
  sweep->taps.count[axis] = taps;
  sweep->out.origin += phase * sweep->out.pitch[axis];
  sweep->out.pitch[axis] *= positions > 1 ? old.stride : 0;
  sweep->filter.origin += last * sweep->filter.pitch[axis];
  sweep->filter.pitch[axis] *= taps > 1 ? -period : 0;
}

sp_sweep sp_backward_sweep(const sp_sliding *shape, int64_t tap_size, int64_t phase) {
  sp_sweep sweep = sp_forward_sweep(shape, tap_size);
  sp_layout x = sweep.in;
  sweep.in = sweep.out;
  sweep.out = x;
  for (int i = SP_MAX_SPATIAL - 1; i >= 0; i--)
    reverse_axis(&sweep, i + 1, sp_take_digit(&phase, phases_along(shape, i)));
  return sweep;
}

void sp_sum_over_channels(sp_sweep *sweep, int64_t count, int64_t filter_pitch) {
  sweep->axes[SP_CHANNEL_AXIS].extent = sweep->taps.count[SP_CHANNEL_AXIS] = count;
  sweep->in.pitch[SP_CHANNEL_AXIS] = 1;
  sweep->filter.pitch[SP_CHANNEL_AXIS] = filter_pitch;
}

int64_t sp_most_live_taps(const sp_sweep *sweep) {
  int64_t taps = 1;
  for (int axis = 0; axis < SP_BOX_AXES; axis++) {
    const sweep_axis *a = &sweep->axes[axis];
    taps *= sp_min_i64(sweep->taps.count[axis], sp_ceil_div(a->extent, a->dilation));
  }
  return taps;
}

typedef struct {
  const sp_sweep *sweep;
  sp_sweep_order order;
  sp_block_kernel *kernel;
  sp_block block;
  sp_offsets *steps;
  sp_box positions, taps; // The rectangle at hand.
  int64_t rows_done;
} visit;

// Positions carry the offset of the first tap, so that no partial offset leaves the input.
static void start_walks(const visit *v, sp_walk *positions, sp_walk *taps) {
  const sp_sweep *s = v->sweep;
  bool reads = sp_box_volume(&v->taps) > 0;
  sp_offsets first_position = {0, sp_box_offset(&v->positions, &s->out)};
  sp_offsets first_tap = {0, sp_box_offset(&v->taps, &s->filter)};
  sp_offsets position_stride[SP_BOX_AXES], tap_stride[SP_BOX_AXES];
  for (int axis = 0; axis < SP_BOX_AXES; axis++) {
    const sweep_axis *a = &s->axes[axis];
    int64_t pitch = reads ? s->in.pitch[axis] : 0;
    first_position.a +=
        (v->positions.first[axis] * a->stride - a->pad + v->taps.first[axis] * a->dilation) * pitch;
    position_stride[axis].a = v->positions.count[axis] > 1 ? a->stride * pitch : 0;
    position_stride[axis].other = s->out.pitch[axis];
    tap_stride[axis].a = v->taps.count[axis] > 1 ? a->dilation * pitch : 0;
    tap_stride[axis].other = s->filter.pitch[axis];
  }
  sp_start_walk(positions, v->positions.count, first_position, position_stride);
  sp_start_walk(taps, v->taps.count, first_tap, tap_stride);
}

// Each call fetches the share of the memory ahead that goes with its positions.
static void share_ahead(visit *v, sp_block *block) {
  int64_t whole = v->block.ahead_bytes, total = sp_box_volume(&v->sweep->positions);
  int64_t first = whole * v->rows_done / total;
  v->rows_done += block->row_count;
  block->ahead = (const char *)v->block.ahead + first;
  block->ahead_bytes = whole * v->rows_done / total - first;
}

static void run_rectangle(visit *v) {
  sp_walk row_walk, step_walk;
  if (v->order == SP_POSITIONS_AS_ROWS) start_walks(v, &row_walk, &step_walk);
  else start_walks(v, &step_walk, &row_walk);
  bool changes_nothing = !step_walk.remaining && v->block.accumulate && !v->block.epilogue;
  if (!row_walk.remaining || changes_nothing) return;

  sp_offsets rows[SP_BLOCK_ROWS];
  sp_block block = v->block;
  block.rows = rows;
  block.steps = v->steps;
  if (step_walk.axes[0].count % 4 == 0) block.stride_in_fours = step_walk.axes[0].stride;
  block.step_count = sp_list_points(&step_walk, v->steps, INT64_MAX);
  while (row_walk.remaining) {
    // The last two tables share their rows, so that neither is left with a handful.
    bool halves = row_walk.remaining > SP_BLOCK_ROWS && row_walk.remaining < SP_BLOCK_ROWS * 3 / 2;
    block.row_count = sp_list_points(&row_walk, rows, halves ? SP_BLOCK_ROWS / 2 : SP_BLOCK_ROWS);
    if (v->block.ahead_bytes) share_ahead(v, &block);
    v->kernel(&block);
  }
}

// How many times `step` must be taken to cover `distance`.
static int64_t steps_to_cover(int64_t distance, int64_t step) {
  return distance <= 0 ? 0 : step == 1 ? distance : sp_ceil_div(distance, step);
}

// Keeps the indices i along one axis of `box` for which start + i * step is inside the input.
static void clip(const sp_box *box, int axis, int64_t start, int64_t step, int64_t extent,
                 sp_box *clipped) {
  int64_t first = box->first[axis], end = first + box->count[axis];
  clipped->first[axis] = sp_clamp_i64(steps_to_cover(-start, step), first, end);
  clipped->count[axis] =
      sp_clamp_i64(steps_to_cover(extent - start, step), first, end) - clipped->first[axis];
}

// Starts the rectangle at `position`, and extends it until a tap enters or leaves the input.
static void span_positions(visit *v, int axis, int64_t position, int64_t limit) {
  const sweep_axis *a = &v->sweep->axes[axis];
  int64_t start = position * a->stride - a->pad, count = limit - position;
  clip(&v->sweep->taps, axis, start, a->dilation, a->extent, &v->taps);
  int64_t lowest = v->sweep->taps.first[axis];
  int64_t entering = v->taps.first[axis] - 1, leaving = entering + v->taps.count[axis];
  if (entering >= lowest)
    count = sp_min_i64(count, steps_to_cover(-start - entering * a->dilation, a->stride));
  if (leaving > entering)
    count = sp_min_i64(count, steps_to_cover(a->extent - start - leaving * a->dilation, a->stride));
  v->positions.first[axis] = position;
  v->positions.count[axis] = count;
}

// Recurses once for each axis.
static void visit_axis(visit *v, int axis) {
  const sp_sweep *s = v->sweep;
  if (axis == SP_BOX_AXES) {
    run_rectangle(v);
  } else if (v->order == SP_EACH_TAP_AS_ROWS && axis != SP_CHANNEL_AXIS) {
    const sweep_axis *a = &s->axes[axis];
    for (int64_t i = 0; i < s->taps.count[axis]; i++) {
      int64_t tap = s->taps.first[axis] + i;
      v->taps.first[axis] = tap;
      v->taps.count[axis] = 1;
      clip(&s->positions, axis, tap * a->dilation - a->pad, a->stride, a->extent, &v->positions);
      if (v->positions.count[axis]) visit_axis(v, axis + 1);
    }
  } else {
    int64_t end = s->positions.first[axis] + s->positions.count[axis];
    for (int64_t at = s->positions.first[axis]; at < end; at += v->positions.count[axis]) {
      span_positions(v, axis, at, end);
      visit_axis(v, axis + 1);
    }
  }
}

void sp_run_sweep(const sp_sweep *sweep, sp_sweep_order order, sp_block_kernel *kernel,
                  sp_block block, sp_offsets *steps) {
  visit_axis(&(visit){sweep, order, kernel, block, steps}, 0);
}
