#include "lower/nn/sweep.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "lower/array/dims.h"
#include "lower/math/formula.h"
#include "lower/nn/layout.h"

// Bounds each entry of a list, and the extent of a dilated window, so that no position overflows.
#define MAX_ENTRY INT32_MAX

sp_ints sp_window_attr(const sp_node *node, const char *name) {
  static const int64_t nothing[1];
  const sp_attr *attr = sp_find_attr(node, name);
  if (!attr) return (sp_ints){0};
  return (sp_ints){attr->count, attr->count ? attr->ints : nothing};
}

static int64_t entry(sp_ints list, int axis) { return list.at ? list.at[axis] : 1; }

static bool check_list(sp_builder *b, sp_ints list, int64_t count, int least, const char *what) {
  if (!list.at) return !sp_failed(b);
  if (!sp_require(b, list.count == count, "%s must have %" PRId64 " entries, not %" PRId64, what,
                  count, list.count))
    return false;
  for (int i = 0; i < count; i++)
    sp_require(b, list.at[i] >= least && list.at[i] <= MAX_ENTRY,
               "%s must be from %d to %d, but entry %d is %" PRId64, what, least, MAX_ENTRY, i,
               list.at[i]);
  return !sp_failed(b);
}

// What the lists say about one axis of the image.
typedef struct motion {
  int64_t size, stride, dilation, low, high;
} motion;

static motion motion_along(sp_window_lists lists, sp_ints pads, int axis) {
  motion m = {entry(lists.sizes, axis), entry(lists.strides, axis), entry(lists.dilations, axis)};
  if (pads.at) {
    m.low = pads.at[2 * (size_t)axis];
    m.high = pads.at[2 * (size_t)axis + 1];
  }
  return m;
}

static bool moves(motion m) {
  return m.size != 1 || m.stride != 1 || m.dilation != 1 || m.low || m.high;
}

// Adds a spatial axis of that length to the sweep.
static void add_axis(sp_builder *b, sp_sweep *sweep, int64_t length, motion m, bool same) {
  int64_t extent = (m.size - 1) * m.dilation + 1;
  if (!sp_require(b, extent <= MAX_ENTRY, "a dilated window may span at most %d elements",
                  MAX_ENTRY))
    return;
  int64_t out = same ? sp_ceil_div(length, m.stride)
                     : (length + m.low + m.high - extent + m.stride) / m.stride;
  if (!sp_require(b, out >= 0,
                  "a window that spans %" PRId64 " elements does not fit an axis of %" PRId64,
                  extent, length + m.low + m.high))
    return;
  int64_t overhang = sp_max_i64((out - 1) * m.stride + extent - length, 0);
  int64_t low = same ? overhang / 2 : m.low;

  int i = sweep->spatial_rank++;
  sweep->image.dims[sweep->image.rank++] = length;
  sweep->window.size[i] = m.size;
  sweep->window.stride[i] = m.stride;
  sweep->window.dilation[i] = m.dilation;
  sweep->window.pad[i] = low;
  sweep->pad_high[i] = sp_max_i64(overhang - low, 0);
  sweep->out[i] = out;
}

bool sp_plan_sweep(sp_builder *b, const sp_node *node, const sp_type *image, sp_window_lists lists,
                   bool allow_channels, sp_sweep *out) {
  int rank = image->rank, channel = sp_channel_axis(node, rank);
  bool same = sp_attr_is(node, "padding", "SAME");
  sp_ints pads = {0};
  if (sp_attr_is(node, "padding", "EXPLICIT")) pads = sp_window_attr(node, "explicit_paddings");
  if (!check_list(b, lists.sizes, rank, 1, "the window sizes") ||
      !check_list(b, lists.strides, rank, 1, "the strides") ||
      !check_list(b, lists.dilations, rank, 1, "the dilations") ||
      !check_list(b, pads, 2 * (int64_t)rank, 0, "explicit_paddings"))
    return false;

  *out = (sp_sweep){.channels_first = sp_channels_first(node),
                    .over_channels = moves(motion_along(lists, pads, channel)),
                    .image = SP_TYPE(image->dtype, image->dims[0])};
  bool has_room = allow_channels && rank - 2 < SP_MAX_SPATIAL;
  if (moves(motion_along(lists, pads, 0)) || (out->over_channels && !has_room)) {
    sp_fail(b, SP_UNIMPLEMENTED,
            "a window cannot move over the %s: its size, stride and dilation there must be 1 and "
            "its padding 0",
            has_room ? "batch" : "batch or the channels");
    return false;
  }
  for (int axis = 1; axis < rank; axis++)
    if (axis != channel) add_axis(b, out, image->dims[axis], motion_along(lists, pads, axis), same);
  if (out->over_channels)
    add_axis(b, out, image->dims[channel], motion_along(lists, pads, channel), same);
  out->image.dims[out->image.rank++] = out->over_channels ? 1 : image->dims[channel];
  return !sp_failed(b);
}

sp_value sp_enter_sweep(sp_builder *b, const sp_sweep *sweep, sp_value x) {
  if (sweep->channels_first) x = sp_move_axis(b, x, 1, x->type.rank - 1);
  if (!sweep->over_channels) return x;
  sp_type shape = x->type;
  shape.dims[shape.rank++] = 1;
  return sp_reshape(b, x, &shape);
}

sp_value sp_leave_sweep(sp_builder *b, const sp_sweep *sweep, sp_value x) {
  if (sp_failed(b)) return x;
  if (sweep->over_channels) {
    sp_type shape = x->type;
    shape.dims[--shape.rank] = 0;
    x = sp_reshape(b, x, &shape);
  }
  return sweep->channels_first ? sp_move_axis(b, x, x->type.rank - 1, 1) : x;
}

// [batch, out...]
static sp_type window_positions(const sp_sweep *sweep) {
  sp_type shape = SP_TYPE(sweep->image.dtype, sweep->image.dims[0]);
  for (int i = 0; i < sweep->spatial_rank; i++) shape.dims[shape.rank++] = sweep->out[i];
  return shape;
}

sp_value sp_swept_input(sp_builder *b, const sp_call *call, int index, const sp_sweep *sweep,
                        int64_t channels) {
  sp_value x = sp_input(call, index);
  if (!sp_require_rank(b, x, sweep->image.rank - sweep->over_channels, "the gradient")) return x;
  x = sp_enter_sweep(b, sweep, x);
  sp_type shape = window_positions(sweep);
  shape.dims[shape.rank++] = channels;
  sp_require_dims(b, x, &shape, "the gradient, with its channels last,");
  return x;
}

// [out..., window..., spatial_rank]: where each element of each window lies in the padded image.
static sp_value patch_coordinates(sp_builder *b, const sp_sweep *sweep) {
  int n = sweep->spatial_rank, last = 2 * n;
  sp_type grid = {SP_I64, last + 1, {0}};
  grid.dims[last] = 1;
  for (int i = 0; i < n; i++) {
    grid.dims[i] = sweep->out[i];
    grid.dims[n + i] = sweep->window.size[i];
  }
  sp_value coordinates[SP_MAX_SPATIAL] = {0};
  for (int i = 0; i < n; i++) {
    sp_value corner = sp_times(b, sp_iota(b, &grid, i), (double)sweep->window.stride[i]);
    sp_value offset = sp_times(b, sp_iota(b, &grid, n + i), (double)sweep->window.dilation[i]);
    coordinates[i] = sp_add(b, corner, offset);
  }
  return sp_concat(b, coordinates, n, last);
}

sp_value sp_patches(sp_builder *b, const sp_sweep *sweep, sp_value x, double fill) {
  int64_t low[SP_MAX_RANK] = {0}, high[SP_MAX_RANK] = {0}, window_elements = 1;
  for (int i = 0; i < sweep->spatial_rank; i++) {
    low[1 + i] = sweep->window.pad[i];
    high[1 + i] = sweep->pad_high[i];
    window_elements = sp_saturating_mul(window_elements, sweep->window.size[i]);
  }
  sp_type shape = window_positions(sweep);
  shape.dims[shape.rank++] = window_elements;
  shape.dims[shape.rank++] = sweep->image.dims[sweep->image.rank - 1];
  sp_value padded = sp_pad(b, x, sp_number(b, x, fill), low, high, NULL);
  return sp_reshape(b, sp_gather(b, padded, patch_coordinates(b, sweep), 1, 0), &shape);
}
