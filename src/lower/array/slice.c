// Ops that read or write a regular part of a tensor.
#include "lower/array/affine.h"
#include "lower/array/indices.h"
#include "lower/array/region.h"
#include "lower/array/tables.h"

static const int64_t zeros[SP_MAX_RANK];

// The start of one axis of a Slice. It may wait for run time unless it decides the size.
static bool known_start(sp_builder *b, sp_value begin, int axis, bool needed, int64_t *start) {
  sp_affine form = sp_trace_element(b, begin, axis);
  *start = form.source ? 0 : (int64_t)form.offset;
  if (!form.source || !needed) return !form.source;
  const sp_tensor *known =
      sp_require_constant(b, sp_slice_axis(b, begin, 0, axis, 1), "begin, where size is -1,");
  if (known) *start = sp_tensor_int(known, 0);
  return true;
}

static void lower_slice(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), begin = sp_indices_input(call, 1);
  if (!sp_require_dims(b, begin, &SP_TYPE(SP_I64, x->type.rank), "begin")) return;
  const int64_t *listed = sp_int_list_input(call, 2, x->type.rank, "size");
  if (!listed) return;

  int64_t start[SP_MAX_RANK] = {0}, size[SP_MAX_RANK] = {0};
  bool fixed = true;
  for (int axis = 0; axis < x->type.rank; axis++) {
    int64_t total = x->type.dims[axis];
    fixed &= known_start(b, begin, axis, listed[axis] == -1, &start[axis]);
    if (!sp_require(b,
                    start[axis] >= 0 && start[axis] <= total && listed[axis] >= -1 &&
                        listed[axis] <= total - start[axis],
                    "cannot take %" PRId64 " elements from %" PRId64
                    " along axis %d, whose size is %" PRId64,
                    listed[axis], start[axis], axis, total))
      return;
    size[axis] = listed[axis] == -1 ? total - start[axis] : listed[axis];
  }
  sp_set_output(call, 0,
                fixed ? sp_slice(b, x, start, size, NULL) : sp_dynamic_slice(b, x, begin, size));
}

static void lower_xla_dynamic_slice(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  const int64_t *size = sp_int_list_input(call, 2, x->type.rank, "size_indices");
  if (size) sp_set_output(call, 0, sp_dynamic_slice(b, x, sp_input(call, 1), size));
}

static void lower_xla_dynamic_update_slice(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), update = sp_input(call, 1);
  sp_set_output(call, 0, sp_dynamic_update_slice(b, x, update, sp_input(call, 2)));
}

// ---- Strided slices ----

// The smallest box around a region.
static sp_type box_of(const sp_region *region) {
  sp_type box = region->grid;
  for (int axis = 0; axis < box.rank; axis++)
    if (box.dims[axis]) box.dims[axis] = (box.dims[axis] - 1) * region->step[axis] + 1;
  return box;
}

// From the shape that a subscript gives to the order in which the whole holds the elements.
static sp_value to_grid(sp_builder *b, const sp_region *region, sp_value part) {
  return sp_reverse(b, sp_reshape(b, part, &region->grid), region->reversed);
}

// Zeros of shape `whole`, with `grid` at the region's steps from `start`.
static sp_value space_out(sp_builder *b, const sp_region *region, sp_value grid,
                          const sp_type *whole, const int64_t *start) {
  sp_type box = box_of(region);
  int64_t high[SP_MAX_RANK] = {0}, interior[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < box.rank; axis++) {
    high[axis] = whole->dims[axis] - start[axis] - box.dims[axis];
    interior[axis] = region->step[axis] - 1;
  }
  return sp_pad(b, grid, sp_blank(b, &SP_SCALAR(grid->type.dtype)), start, high, interior);
}

static sp_value read_region(sp_builder *b, const sp_region *region, sp_value x) {
  if (region->origin) {
    sp_type box = box_of(region);
    x = sp_dynamic_slice(b, x, region->origin, box.dims);
  }
  x = sp_slice(b, x, region->origin ? zeros : region->start, region->grid.dims, region->step);
  return sp_reshape(b, sp_reverse(b, x, region->reversed), &region->shape);
}

static sp_value write_region(sp_builder *b, const sp_region *region, sp_value x, sp_value part) {
  sp_type box = box_of(region);
  sp_value origin =
      region->origin ? region->origin : sp_int_vector(b, SP_I64, box.rank, region->start);
  sp_value update = to_grid(b, region, part);
  if (!sp_same_dims(&box, &region->grid)) {
    sp_type flags = region->grid;
    flags.dtype = SP_BOOL;
    sp_value written = space_out(b, region, sp_full(b, &flags, 1), &box, zeros);
    update = sp_select(b, written, space_out(b, region, update, &box, zeros),
                       sp_dynamic_slice(b, x, origin, box.dims));
  }
  return sp_dynamic_update_slice(b, x, update, origin);
}

static void lower_strided_slice(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_region region;
  if (sp_region_input(call, 1, &x->type, &region))
    sp_set_output(call, 0, read_region(b, &region, x));
}

static void lower_strided_slice_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_input(call, 4);
  sp_type whole = sp_shape_input(call, 0, dy->type.dtype);
  sp_region region;
  if (!sp_region_input(call, 1, &whole, &region) || !sp_require_dims(b, dy, &region.shape, "dy"))
    return;
  sp_set_output(call, 0,
                region.origin
                    ? write_region(b, &region, sp_blank(b, &whole), dy)
                    : space_out(b, &region, to_grid(b, &region, dy), &whole, region.start));
}

// x[subscript] = value, which broadcasts as in NumPy.
static sp_value assign_subscript(sp_builder *b, const sp_call *call, sp_value x) {
  sp_value value = sp_input(call, 4);
  sp_region region;
  if (!sp_region_input(call, 1, &x->type, &region)) return x;
  while (value->type.rank > region.shape.rank && value->type.dims[0] == 1)
    value = sp_remove_axis(b, value, 0);
  return write_region(b, &region, x, sp_broadcast_to(b, value, &region.shape));
}

static void lower_tensor_strided_slice_update(sp_builder *b, sp_call *call) {
  sp_set_output(call, 0, assign_subscript(b, call, sp_input(call, 0)));
}

static void lower_resource_strided_slice_assign(sp_builder *b, sp_call *call) {
  sp_write_variable(call, 0, assign_subscript(b, call, sp_read_variable(call, 0)));
}

const sp_op sp_slice_ops[] = {
    {"Slice", lower_slice},
    {"XlaDynamicSlice", lower_xla_dynamic_slice},
    {"XlaDynamicUpdateSlice", lower_xla_dynamic_update_slice},
    {"StridedSlice", lower_strided_slice},
    {"StridedSliceGrad", lower_strided_slice_grad},
    {"TensorStridedSliceUpdate", lower_tensor_strided_slice_update},
    {"ResourceStridedSliceAssign", lower_resource_strided_slice_assign},
    {0},
};
