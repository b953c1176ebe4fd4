// Convolutions and their gradients. A row's variant is the rank of the op's tensors.
#include <inttypes.h>

#include "lower/math/formula.h"
#include "lower/nn/layout.h"
#include "lower/nn/sweep.h"
#include "lower/nn/tables.h"

// Added to the rank. The filter is then [window..., channels, multiplier].
enum { DEPTHWISE = 16 };

typedef struct convolution {
  sp_sweep sweep;
  sp_type filter; // In the IR's form.
  int64_t groups, out_channels;
} convolution;

static bool plan_groups(sp_builder *b, int64_t channels, bool depthwise, convolution *c) {
  int64_t *in = &c->filter.dims[c->filter.rank - 2], *out = in + 1;
  if (depthwise) {
    if (!sp_require(b, *in == channels,
                    "the input has %" PRId64 " channels, but the filter is for %" PRId64, channels,
                    *in))
      return false;
    *out *= *in;
    *in = 1;
  }
  if (!sp_require(b, channels > 0 && *in > 0 && channels % *in == 0,
                  "the input's %" PRId64 " channels must be a positive multiple of the filter's "
                  "%" PRId64,
                  channels, *in))
    return false;
  c->groups = channels / *in;
  c->out_channels = *out;
  return sp_require(b, *out % c->groups == 0,
                    "the filter's %" PRId64 " output channels do not split into %" PRId64 " groups",
                    *out, c->groups);
}

static bool plan(sp_builder *b, const sp_node *node, int variant, const sp_type *image,
                 const sp_type *filter, convolution *out) {
  int rank = variant & ~DEPTHWISE;
  if (!sp_require(b, image->rank == rank && filter->rank == rank,
                  "the input and the filter must have %d axes, but have %d and %d", rank,
                  image->rank, filter->rank))
    return false;

  int channel = sp_channel_axis(node, rank);
  int64_t sizes[SP_MAX_RANK];
  for (int axis = 0, next = 0; axis < rank; axis++)
    sizes[axis] = axis == 0 || axis == channel ? 1 : filter->dims[next++];
  sp_window_lists lists = {{rank, sizes}, sp_window_attr(node, "strides")};
  if (sp_attr_list(node, "dilations")->count) lists.dilations = sp_window_attr(node, "dilations");
  out->filter = *filter;
  return sp_plan_sweep(b, node, image, lists, false, &out->sweep) &&
         plan_groups(b, image->dims[channel], variant & DEPTHWISE, out);
}

static sp_value convolve(sp_builder *b, const convolution *c, sp_value x, sp_value filter) {
  x = sp_enter_sweep(b, &c->sweep, x);
  filter = sp_reshape(b, filter, &c->filter);
  sp_value y = sp_conv(b, x, filter, &c->sweep.window, c->groups, c->sweep.out);
  return sp_leave_sweep(b, &c->sweep, y);
}

static void lower_conv(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), filter = sp_input(call, 1);
  convolution c;
  if (plan(b, call->node, sp_variant(call), &x->type, &filter->type, &c))
    sp_set_output(call, 0, convolve(b, &c, x, filter));
}

// Replaces the first `count` axes of `shape` with those of `leading`.
static sp_type with_leading_axes(const sp_type *shape, int count, sp_type leading) {
  for (int axis = count; axis < shape->rank; axis++)
    leading.dims[leading.rank++] = shape->dims[axis];
  return leading;
}

// Conv takes its rank from the filter, and any number of batch axes.
static void lower_general_conv(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0), filter = sp_input(call, 1);
  int rank = filter->type.rank;
  sp_type batch = x->type;
  batch.rank -= rank - 1;
  if (!sp_require(b, rank > 2 && rank <= SP_MAX_SPATIAL + 2,
                  "the filter must have from 3 to %d axes, but has %d", SP_MAX_SPATIAL + 2, rank) ||
      !sp_require(b, batch.rank >= 0 && batch.rank == sp_attr_int(call->node, "batch_dims"),
                  "an input with %d axes and a filter with %d do not leave batch_dims batch axes",
                  x->type.rank, rank))
    return;

  sp_type flat = with_leading_axes(&x->type, batch.rank, SP_TYPE(0, sp_type_elements(&batch)));
  convolution c;
  if (!plan(b, call->node, rank, &flat, &filter->type, &c)) return;
  int64_t groups = sp_attr_int(call->node, "groups");
  sp_require(b, groups == 1 || groups == c.groups,
             "groups is %" PRId64 ", but the input and the filter make %" PRId64, groups, c.groups);
  sp_value y = convolve(b, &c, sp_reshape(b, x, &flat), filter);
  sp_type shape = with_leading_axes(&y->type, 1, batch);
  sp_set_output(call, 0, sp_reshape(b, y, &shape));
}

// ---- Gradients. Their inputs are x, the filter and dy, with sizes for the unknown one. ----

// Sizes of only a height and a width leave the batch to dy and the channels to the filter.
static sp_type image_shape(const sp_call *call, const sp_type *filter, const sp_type *dy) {
  sp_type sizes = sp_shape_input(call, 0, filter->dtype);
  if (sizes.rank != 2 || filter->rank != 4 || dy->rank != 4) return sizes;
  if (sp_channels_first(call->node))
    return SP_TYPE(sizes.dtype, dy->dims[0], filter->dims[2], sizes.dims[0], sizes.dims[1]);
  return SP_TYPE(sizes.dtype, dy->dims[0], sizes.dims[0], sizes.dims[1], filter->dims[2]);
}

static void lower_input_grad(sp_builder *b, sp_call *call) {
  sp_value filter = sp_input(call, 1);
  sp_type image = image_shape(call, &filter->type, &sp_input(call, 2)->type);
  convolution c;
  if (!plan(b, call->node, sp_variant(call), &image, &filter->type, &c)) return;
  sp_value dy = sp_swept_input(b, call, 2, &c.sweep, c.out_channels);
  filter = sp_reshape(b, filter, &c.filter);
  sp_value dx = sp_conv_input_grad(b, dy, filter, &c.sweep.window, c.groups, &c.sweep.image);
  sp_set_output(call, 0, sp_leave_sweep(b, &c.sweep, dx));
}

static void lower_filter_grad(sp_builder *b, sp_call *call) {
  sp_value x = sp_input(call, 0);
  sp_type filter = sp_shape_input(call, 1, x->type.dtype);
  convolution c;
  if (!plan(b, call->node, sp_variant(call), &x->type, &filter, &c)) return;
  x = sp_enter_sweep(b, &c.sweep, x);
  sp_value dy = sp_swept_input(b, call, 2, &c.sweep, c.out_channels);
  sp_value dfilter = sp_conv_filter_grad(b, x, dy, &c.sweep.window, c.groups, &c.filter);
  sp_set_output(call, 0, sp_reshape(b, dfilter, &filter));
}

// What a convolution would multiply by its filter: each window's elements, laid out as channels.
static void lower_extract_patches(sp_builder *b, sp_call *call) {
  const sp_node *node = call->node;
  sp_value x = sp_input(call, 0);
  sp_window_lists lists = {sp_window_attr(node, "ksizes"), sp_window_attr(node, "strides"),
                           sp_window_attr(node, "rates")};
  sp_sweep sweep;
  if (!sp_require_rank(b, x, sp_variant(call), "the input") ||
      !sp_plan_sweep(b, node, &x->type, lists, false, &sweep))
    return;
  sp_value patches = sp_patches(b, &sweep, x, 0);
  if (sp_failed(b)) return;
  sp_type shape = patches->type;
  shape.rank--;
  shape.dims[shape.rank - 1] *= shape.dims[shape.rank];
  sp_set_output(call, 0, sp_reshape(b, patches, &shape));
}

const sp_op sp_convolution_ops[] = {
    {"Conv", lower_general_conv},
    {"Conv2D", lower_conv, 4},
    {"Conv2DBackpropFilter", lower_filter_grad, 4},
    {"Conv2DBackpropInput", lower_input_grad, 4},
    {"Conv3D", lower_conv, 5},
    {"Conv3DBackpropFilterV2", lower_filter_grad, 5},
    {"Conv3DBackpropInputV2", lower_input_grad, 5},
    {"DepthwiseConv2dNative", lower_conv, 4 + DEPTHWISE},
    {"DepthwiseConv2dNativeBackpropFilter", lower_filter_grad, 4 + DEPTHWISE},
    {"DepthwiseConv2dNativeBackpropInput", lower_input_grad, 4 + DEPTHWISE},
    {"ExtractImagePatches", lower_extract_patches, 4},
    {"ExtractVolumePatches", lower_extract_patches, 5},
    {0},
};
