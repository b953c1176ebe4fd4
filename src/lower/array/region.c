#include "lower/array/region.h"

#include "lower/array/affine.h"
#include "lower/array/indices.h"
#include "lower/outside.h"

// Each entry uses an axis, makes one, or is the ellipsis.
enum { MAX_ENTRIES = 2 * SP_MAX_RANK + 1 };

// Entry i of a subscript is element i of the vectors and bit i of the masks.
typedef struct {
  sp_builder *builder;
  const sp_call *call;
  int count;
  sp_value begin, end;
  const int64_t *strides;
  unsigned open_begin, open_end, ellipsis, new_axis, shrink;

  const sp_type *whole;
  sp_region *region;
  sp_value moving[SP_MAX_RANK]; // For each axis, its start if that is not constant.
} subscript;

static bool has(unsigned mask, int entry) { return mask >> entry & 1; }

static unsigned mask_attr(const sp_call *call, const char *name, int count) {
  return (unsigned)sp_attr_int(call->node, name) & ((1U << count) - 1);
}

static bool read_subscript(const sp_call *call, int first, subscript *s) {
  sp_builder *b = s->builder;
  s->begin = sp_indices_input(call, first);
  s->end = sp_indices_input(call, first + 1);
  if (!sp_require_rank(b, s->begin, 1, "begin") ||
      !sp_require_dims(b, s->end, &s->begin->type, "end") ||
      !sp_require(b, s->begin->type.dims[0] <= MAX_ENTRIES, "a slice can have at most %d entries",
                  MAX_ENTRIES))
    return false;
  s->count = (int)s->begin->type.dims[0];
  s->strides = sp_int_list_input(call, first + 2, s->count, "strides");
  s->open_begin = mask_attr(call, "begin_mask", s->count);
  s->open_end = mask_attr(call, "end_mask", s->count);
  s->ellipsis = mask_attr(call, "ellipsis_mask", s->count);
  s->new_axis = mask_attr(call, "new_axis_mask", s->count) & ~s->ellipsis;
  s->shrink = mask_attr(call, "shrink_axis_mask", s->count);
  return s->strides &&
         sp_require(b, __builtin_popcount(s->ellipsis) <= 1, "a slice can have only one ellipsis");
}

// A bound that decides a size. Only if it is not constant does this pin arguments.
static int64_t known_bound(sp_builder *b, sp_value bounds, int entry) {
  sp_affine form = sp_trace_element(b, bounds, entry);
  if (!form.source) return (int64_t)form.offset;
  const sp_tensor *known =
      sp_require_constant(b, sp_slice_axis(b, bounds, 0, entry, 1), "the size of a slice");
  return known ? sp_tensor_int(known, 0) : 0;
}

static void start_at_run_time(subscript *s, int entry, int axis) {
  sp_builder *b = s->builder;
  sp_value start = sp_slice_axis(b, s->begin, 0, entry, 1);
  sp_value from_end = sp_add(b, start, sp_int_like(b, start, s->whole->dims[axis]));
  s->moving[axis] = sp_select(b, sp_less(b, start, sp_int_like(b, start, 0)), from_end, start);
}

// x[i]
static void pick_index(subscript *s, int entry, int axis) {
  int64_t size = s->whole->dims[axis];
  sp_affine form = sp_trace_element(s->builder, s->begin, entry);
  int64_t index = form.source ? 0 : (int64_t)form.offset;
  if (!sp_require(s->builder, s->strides[entry] > 0, "an index needs a positive stride") ||
      !sp_require(s->builder, index >= -size && index < size,
                  "index %" PRId64 " is out of range for axis %d, whose size is %" PRId64, index,
                  axis, size))
    return;
  s->region->grid.dims[axis] = 1;
  s->region->start[axis] = index < 0 ? index + size : index;
  if (form.source) start_at_run_time(s, entry, axis);
}

// TensorFlow shortens a window that overhangs an end, which a static shape cannot follow.
static void require_whole_window(const subscript *s, int entry, int axis, int64_t step) {
  sp_builder *b = s->builder;
  int64_t count = s->region->grid.dims[axis];
  if (!count || sp_on_host(s->call)) return;
  sp_value start = s->moving[axis], zero = sp_int_like(b, start, 0);
  sp_value last_start = sp_int_like(b, start, s->whole->dims[axis] - (count - 1) * step - 1);
  sp_value fits = sp_between(b, start, zero, last_start);
  sp_value from_one_end = sp_equal(b, sp_less(b, sp_slice_axis(b, s->begin, 0, entry, 1), zero),
                                   sp_less(b, sp_slice_axis(b, s->end, 0, entry, 1), zero));
  sp_require_at_run_time(
      s->call, sp_and(b, fits, from_one_end),
      "the slice overhangs an end of its tensor, and cannot be shortened on a TPU core; "
      "pad the tensor to a whole number of slices");
}

// x[i : i + n], where only i waits for run time. False if the entry is not of that form.
static bool pick_moving_window(subscript *s, int entry, int axis, int64_t step) {
  if (step < 0 || has(s->open_begin | s->open_end, entry)) return false;
  sp_affine begin = sp_trace_element(s->builder, s->begin, entry);
  int64_t width;
  if (!begin.source ||
      !sp_fixed_distance(begin, sp_trace_element(s->builder, s->end, entry), &width) || width < 0 ||
      width > s->whole->dims[axis])
    return false;
  s->region->grid.dims[axis] = sp_ceil_div(width, step);
  start_at_run_time(s, entry, axis);
  require_whole_window(s, entry, axis, step);
  return true;
}

// Python's rule: a negative bound counts from the end, and any bound is then cut to the axis.
static int64_t place_bound(int64_t bound, int64_t size, bool forwards) {
  if (bound < 0) bound += size;
  return forwards ? sp_clamp_i64(bound, 0, size) : sp_clamp_i64(bound, -1, size - 1);
}

// x[begin : end : stride]
static void pick_range(subscript *s, int entry, int axis) {
  sp_builder *b = s->builder;
  sp_region *region = s->region;
  int64_t size = s->whole->dims[axis];
  int64_t stride = sp_clamp_i64(s->strides[entry], -size - 1, size + 1);
  if (stride == 0) {
    sp_fail(b, SP_INVALID_ARGUMENT, "strides[%d] must not be 0", entry);
    return;
  }
  bool forwards = stride > 0;
  int64_t step = region->step[axis] = forwards ? stride : -stride;
  if (pick_moving_window(s, entry, axis, stride)) return;

  int64_t begin = forwards ? INT64_MIN : INT64_MAX, end = forwards ? INT64_MAX : INT64_MIN;
  if (!has(s->open_begin, entry)) begin = known_bound(b, s->begin, entry);
  if (!has(s->open_end, entry)) end = known_bound(b, s->end, entry);
  begin = place_bound(begin, size, forwards);
  end = place_bound(end, size, forwards);

  int64_t count = sp_ceil_div(sp_max_i64(forwards ? end - begin : begin - end, 0), step);
  region->grid.dims[axis] = count;
  if (count > 0) region->start[axis] = forwards ? begin : begin - (count - 1) * step;
  if (count > 1 && !forwards) region->reversed |= 1U << axis;
}

// NULL if every start is constant.
static sp_value join_starts(subscript *s) {
  bool moves = false;
  for (int axis = 0; axis < s->whole->rank; axis++) moves |= s->moving[axis] != NULL;
  if (!moves) return NULL;
  for (int axis = 0; axis < s->whole->rank; axis++)
    if (!s->moving[axis])
      s->moving[axis] = sp_int_vector(s->builder, s->begin->type.dtype, 1, &s->region->start[axis]);
  return sp_concat(s->builder, s->moving, s->whole->rank, 0);
}

bool sp_region_input(const sp_call *call, int first, const sp_type *whole, sp_region *region) {
  sp_builder *b = call->builder;
  *region = (sp_region){.shape = SP_SCALAR(whole->dtype), .grid = *whole};
  subscript s = {b, call, .whole = whole, .region = region};
  if (!read_subscript(call, first, &s)) return false;
  int named = s.count - __builtin_popcount(s.ellipsis | s.new_axis);
  if (!sp_require(b, named <= whole->rank, "the slice names %d axes of a tensor that has %d", named,
                  whole->rank))
    return false;

  int axis = 0;
  for (int entry = 0; entry < s.count; entry++) {
    if (has(s.ellipsis, entry)) {
      sp_append_dims(b, &region->shape, whole, axis, axis + whole->rank - named);
      axis += whole->rank - named;
    } else if (has(s.new_axis, entry)) {
      sp_append_dim(b, &region->shape, 1);
    } else if (has(s.shrink, entry)) {
      pick_index(&s, entry, axis++);
    } else {
      pick_range(&s, entry, axis);
      sp_append_dim(b, &region->shape, region->grid.dims[axis++]);
    }
  }
  sp_append_dims(b, &region->shape, whole, axis, whole->rank);

  for (axis = 0; axis < whole->rank; axis++)
    if (region->grid.dims[axis] <= 1 || !region->step[axis]) region->step[axis] = 1;
  region->origin = join_starts(&s);
  return !sp_failed(b);
}
