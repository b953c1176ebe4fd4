// How a convolution or a pool moves its window over an image: TensorFlow's strides, paddings and
// layouts, turned into the IR's.
#pragma once

#include "lower/call.h"

// TensorFlow's lists, each with an entry for every axis of the image, in the node's layout. A list
// whose `at` is NULL is all ones.
typedef struct sp_window_lists {
  sp_ints sizes, strides, dilations;
} sp_window_lists;

typedef struct sp_sweep {
  int spatial_rank;
  bool channels_first;
  bool over_channels; // The channels count as the last spatial axis, and the IR sees one channel.
  sp_type image;      // In the IR's layout.
  sp_window window;
  int64_t out[SP_MAX_SPATIAL];
  int64_t pad_high[SP_MAX_SPATIAL]; // How far the last window reaches past the image.
} sp_sweep;

// The list attribute of that name, or all ones if the op has none.
sp_ints sp_window_attr(const sp_node *node, const char *name);

// Reads the node's `padding`, `explicit_paddings` and `data_format`. The image has from 1 to
// SP_MAX_SPATIAL spatial axes. A window may move over the channels if that leaves room for one more
// spatial axis and `allow_channels` is set. False after an error.
bool sp_plan_sweep(sp_builder *b, const sp_node *node, const sp_type *image, sp_window_lists lists,
                   bool allow_channels, sp_sweep *out);

// From the node's layout to the IR's, and back.
sp_value sp_enter_sweep(sp_builder *b, const sp_sweep *sweep, sp_value x);
sp_value sp_leave_sweep(sp_builder *b, const sp_sweep *sweep, sp_value x);

// Input `index` in the IR's layout. It must have the shape of the sweep's result, with that many
// channels.
sp_value sp_swept_input(sp_builder *b, const sp_call *call, int index, const sp_sweep *sweep,
                        int64_t channels);

// The contents of each window of x, as [batch, out..., window elements, channels]. Positions
// outside the image hold `fill`.
sp_value sp_patches(sp_builder *b, const sp_sweep *sweep, sp_value x, double fill);
