#include "lower/xla/geometry.h"

bool sp_read_dimension_numbers(const sp_call *call, const ProtobufCMessageDescriptor *descriptor,
                               void *out) {
  sp_builder *b = call->builder;
  sp_bytes bytes = sp_attr_bytes(call->node, "dimension_numbers");
  sp_fail_with(b, sp_annotate(sp_proto_decode(descriptor, bytes, &b->program->arena, out),
                              "reading dimension_numbers"));
  return !sp_failed(b);
}

static void list_axis(sp_axis_list *list, int axis) {
  list->at[list->count++] = axis;
  list->set |= 1U << axis;
}

void sp_list_axes(sp_builder *b, sp_axis_list *list, const int64_t *axes, size_t count,
                  const char *what) {
  for (size_t i = 0; i < count; i++) {
    if (!sp_require(b, axes[i] >= 0 && axes[i] < list->rank,
                    "axis %" PRId64 " in %s is out of range for rank %d", axes[i], what,
                    list->rank) ||
        !sp_require(b, !sp_lists_axis(list, (int)axes[i]), "axis %" PRId64 " in %s is used twice",
                    axes[i], what))
      return;
    list_axis(list, (int)axes[i]);
  }
}

void sp_list_remaining(sp_axis_list *list, sp_axes axes) {
  for (int axis = 0; axis < list->rank; axis++)
    if ((axes & ~list->set) >> axis & 1) list_axis(list, axis);
}

sp_value sp_untranspose(sp_builder *b, sp_value x, const sp_axis_list *order) {
  int inverse[SP_MAX_RANK] = {0};
  for (int i = 0; i < order->count; i++) inverse[order->at[i]] = i;
  return sp_transpose(b, x, inverse);
}

static bool is_given(const sp_call *call, int input) {
  return input && sp_type_elements(&sp_input(call, input)->type) > 0;
}

static int64_t positive_entry(const sp_call *call, int input, int count, int i, const char *what) {
  const int64_t *list = is_given(call, input) ? sp_int_list_input(call, input, count, what) : NULL;
  if (!list) return 1;
  sp_require(call->builder, list[i] >= 1 && list[i] <= INT32_MAX,
             "%s must be from 1 to %d, but one is %" PRId64, what, INT32_MAX, list[i]);
  return list[i];
}

bool sp_read_slides(const sp_call *call, sp_slide_inputs inputs, int count, sp_slide *slides) {
  const int64_t *padding = NULL;
  if (is_given(call, inputs.padding))
    padding = sp_sized_ints_input(call, inputs.padding, &SP_TYPE(SP_I64, count, 2), "the padding");
  for (int i = 0; padding && i < 2 * count; i++)
    sp_require(call->builder, padding[i] >= -INT32_MAX && padding[i] <= INT32_MAX,
               "padding of %" PRId64 " is beyond the limit of %d", padding[i], INT32_MAX);
  for (int i = 0; i < count; i++) {
    slides[i].size = positive_entry(call, inputs.sizes, count, i, "the window's sizes");
    slides[i].stride = positive_entry(call, inputs.strides, count, i, "the strides");
    slides[i].spacing = positive_entry(call, inputs.spacings, count, i, "the input's dilations");
    slides[i].dilation = positive_entry(call, inputs.dilations, count, i, "the window's dilations");
    slides[i].low = padding ? *padding++ : 0;
    slides[i].high = padding ? *padding++ : 0;
  }
  return !sp_failed(call->builder);
}

static int64_t reach_of(int64_t count, int64_t step) {
  return count ? sp_saturating_add(sp_saturating_mul(count - 1, step), 1) : 0;
}

int64_t sp_window_count(const sp_slide *slide, int64_t length) {
  int64_t padded = sp_saturating_add(reach_of(length, slide->spacing), slide->low + slide->high);
  int64_t window = reach_of(slide->size, slide->dilation);
  return padded < window || !window ? 0 : (padded - window) / slide->stride + 1;
}

sp_value sp_pad_for_slides(sp_builder *b, sp_value x, sp_value fill, const sp_slide *slides) {
  int64_t low[SP_MAX_RANK] = {0}, high[SP_MAX_RANK] = {0}, interior[SP_MAX_RANK] = {0};
  for (int axis = 0; axis < x->type.rank; axis++) {
    low[axis] = slides[axis].low;
    high[axis] = slides[axis].high;
    interior[axis] = slides[axis].spacing - 1;
  }
  return sp_pad(b, x, fill, low, high, interior);
}

sp_value sp_slice_every(sp_builder *b, sp_value x, int axis, int64_t start, int64_t count,
                        int64_t step) {
  int64_t starts[SP_MAX_RANK] = {0}, steps[SP_MAX_RANK];
  sp_type part = x->type;
  for (int i = 0; i < SP_MAX_RANK; i++) steps[i] = i == axis ? step : 1;
  starts[axis] = start;
  part.dims[axis] = count;
  return sp_slice(b, x, starts, part.dims, steps);
}
