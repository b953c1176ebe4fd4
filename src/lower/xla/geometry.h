// The lists of axes and the sliding windows that XLA's ops are described by.
#pragma once

#include "lower/array/dims.h"
#include "proto/decode.h"

// Decodes the node's `dimension_numbers`, as sp_proto_decode does. False after any error.
bool sp_read_dimension_numbers(const sp_call *call, const ProtobufCMessageDescriptor *descriptor,
                               void *out);

// Distinct axes of a tensor that has `rank` of them.
typedef struct sp_axis_list {
  int rank, count;
  int at[SP_MAX_RANK];
  sp_axes set;
} sp_axis_list;

static inline bool sp_lists_axis(const sp_axis_list *list, int axis) {
  return list->set >> axis & 1;
}
// An axis that is out of range or already listed is an error, which names `what`.
void sp_list_axes(sp_builder *b, sp_axis_list *list, const int64_t *axes, size_t count,
                  const char *what);
// Appends those of `axes` that are in range and not yet listed, in rising order.
void sp_list_remaining(sp_axis_list *list, sp_axes axes);
#define SP_ALL_AXES (~0U)

// Undoes sp_transpose with a complete list: axis i of x becomes axis order->at[i].
sp_value sp_untranspose(sp_builder *b, sp_value x, const sp_axis_list *order);

// A window along one axis. The input's elements are put `spacing` apart, and then padded.
typedef struct sp_slide {
  int64_t size, stride, spacing, dilation, low, high;
} sp_slide;

// Which inputs hold each list; 0 if the op has none. An empty list stands for the default.
typedef struct sp_slide_inputs {
  int sizes, strides, spacings, dilations, padding;
} sp_slide_inputs;

// Fills slides[0] to slides[count - 1]. False after any error.
bool sp_read_slides(const sp_call *call, sp_slide_inputs inputs, int count, sp_slide *slides);
// How many windows fit along an axis that had `length` elements before spacing and padding.
int64_t sp_window_count(const sp_slide *slide, int64_t length);
// Spaces and pads x, which has a slide for each axis.
sp_value sp_pad_for_slides(sp_builder *b, sp_value x, sp_value fill, const sp_slide *slides);
// `count` elements along an axis, `step` apart.
sp_value sp_slice_every(sp_builder *b, sp_value x, int axis, int64_t start, int64_t count,
                        int64_t step);
