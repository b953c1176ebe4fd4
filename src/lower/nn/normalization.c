// Batch normalisation and local response normalisation.
#include <inttypes.h>

#include "base/numbers.h"
#include "lower/math/formula.h"
#include "lower/nn/layout.h"
#include "lower/nn/tables.h"

// ---- Across the batch ----

typedef struct batch {
  sp_value x;   // In at least 32 bits.
  sp_axes axes; // All but the channels.
  int64_t channels;
  double count; // Of the elements in one channel.
} batch;

static bool read_batch(sp_builder *b, const sp_call *call, int index, batch *out) {
  sp_value x = sp_widen(b, sp_input(call, index));
  int rank = x->type.rank;
  if (!sp_require(b, rank == 4 || rank == 5, "x must have 4 or 5 axes, but has %d", rank))
    return false;
  int channel = sp_channel_axis(call->node, rank);
  sp_axes axes = sp_every_axis(x) & ~sp_axis_bit(channel);
  *out = (batch){x, axes, x->type.dims[channel], (double)sp_reduced_count(x, axes)};
  return true;
}

static sp_value channel_input(sp_builder *b, const sp_call *call, const batch *in,
                              const char *name) {
  sp_value value = sp_input(call, sp_input_range(call->node, name).first);
  sp_require_dims(b, value, &SP_TYPE(0, in->channels), name);
  return sp_convert(b, value, in->x->type.dtype);
}

static sp_value per_channel(sp_builder *b, const batch *in, sp_value vector) {
  return sp_spread_over(b, vector, in->x, in->axes);
}

static sp_value channel_mean(sp_builder *b, const batch *in, sp_value x) {
  return sp_over(b, sp_sum(b, x, in->axes), in->count);
}

static sp_value inverse_deviation(sp_builder *b, const sp_call *call, sp_value variance) {
  return sp_rsqrt(b, sp_plus(b, variance, sp_attr_float(call->node, "epsilon")));
}

// With a factor of 1 the old statistic is not read, and is usually empty.
static sp_value running_average(sp_builder *b, const sp_call *call, const batch *in,
                                const char *name, sp_value sample) {
  float factor = sp_attr_float(call->node, "exponential_avg_factor");
  if (factor == 1) return sample;
  sp_value kept = sp_times(b, channel_input(b, call, in, name), 1 - factor);
  return sp_add(b, kept, sp_times(b, sample, factor));
}

typedef struct moments {
  sp_value mean, variance;
} moments;

// E[x^2] - E[x]^2 cancels when the mean is large, so x is centred first. A large batch is centred
// on the mean of a sample, which saves a pass over it. That mean is at most sqrt(SAMPLED_SHARE)
// deviations from the true one, so little can cancel.
enum { SAMPLED_SHARE = 16, LEAST_SAMPLED_ELEMENTS = 1 << 13 };

static moments measure(sp_builder *b, const sp_call *call, const batch *in) {
  int64_t images = in->x->type.dims[0], sampled = sp_ceil_div(images, SAMPLED_SHARE);
  if (sp_on_host(call) || images == 1 || sp_type_elements(&in->x->type) < LEAST_SAMPLED_ELEMENTS) {
    sp_value mean = channel_mean(b, in, in->x),
             centred = sp_sub(b, in->x, per_channel(b, in, mean));
    return (moments){mean, channel_mean(b, in, sp_square(b, centred))};
  }
  sp_value sample = sp_slice_axis(b, in->x, 0, 0, sampled);
  sp_value guess =
      sp_over(b, sp_sum(b, sample, in->axes), (double)sp_reduced_count(sample, in->axes));
  sp_value centred = sp_sub(b, in->x, per_channel(b, in, guess)),
           miss = channel_mean(b, in, centred);
  sp_value variance = sp_sub(b, channel_mean(b, in, sp_square(b, centred)), sp_square(b, miss));
  return (moments){sp_add(b, guess, miss), sp_max(b, variance, sp_number(b, variance, 0))};
}

static void lower_batch_norm(sp_builder *b, sp_call *call) {
  enum { Y, NEW_MEAN, NEW_VARIANCE, SAVED_MEAN, SAVED_VARIANCE, UNUSED };
  batch in;
  if (!read_batch(b, call, 0, &in)) return;
  bool training = sp_attr_bool(call->node, "is_training");

  moments stats = training ? measure(b, call, &in)
                           : (moments){channel_input(b, call, &in, "mean"),
                                       channel_input(b, call, &in, "variance")};
  sp_value mean = stats.mean, variance = stats.variance;
  sp_value centred = sp_sub(b, in.x, per_channel(b, &in, mean));
  sp_value gain = inverse_deviation(b, call, variance);
  gain = sp_mul(b, gain, channel_input(b, call, &in, "scale"));
  sp_value y = sp_mul(b, centred, per_channel(b, &in, gain));
  y = sp_add(b, y, per_channel(b, &in, channel_input(b, call, &in, "offset")));
  sp_set_narrowed_output(b, call, Y, y);
  sp_set_narrowed_output(b, call, SAVED_MEAN, mean);
  sp_set_narrowed_output(b, call, SAVED_VARIANCE, variance);
  sp_leave_outputs_empty(call, UNUSED);

  if (training) {
    if (in.count > 1) variance = sp_times(b, variance, in.count / (in.count - 1)); // Unbiased.
    mean = running_average(b, call, &in, "mean", mean);
    variance = running_average(b, call, &in, "variance", variance);
  }
  sp_set_narrowed_output(b, call, NEW_MEAN, mean);
  sp_set_narrowed_output(b, call, NEW_VARIANCE, variance);
}

// Batch normalisation, then a residual connection and an activation.
static void lower_activated_batch_norm(sp_builder *b, sp_call *call) {
  sp_range side = sp_input_range(call->node, "side_input");
  bool relu = sp_attr_is(call->node, "activation_mode", "Relu");
  sp_require(b, relu || sp_attr_is(call->node, "activation_mode", "Identity"),
             "activation_mode must be Identity or Relu");
  sp_require(b, side.count <= relu, "there may be one side input at most, and only with Relu");
  lower_batch_norm(b, call);
  if (sp_failed(b) || !relu) return;
  sp_value y = call->outputs[0].value;
  if (side.count) y = sp_add(b, y, sp_input_like(b, call, side.first, y));
  sp_set_output(call, 0, sp_max(b, y, sp_number(b, y, 0)));
}

static void lower_batch_norm_grad(sp_builder *b, sp_call *call) {
  enum { DX, DSCALE, DOFFSET, UNUSED };
  batch in;
  if (!read_batch(b, call, 1, &in)) return;
  sp_value dy = sp_widen(b, sp_input_like(b, call, 0, in.x));
  sp_value mean = channel_input(b, call, &in, "reserve_space_1");
  sp_value inverse = inverse_deviation(b, call, channel_input(b, call, &in, "reserve_space_2"));
  sp_value gain = sp_mul(b, inverse, channel_input(b, call, &in, "scale"));

  sp_value centred = sp_sub(b, in.x, per_channel(b, &in, mean));
  sp_value doffset = sp_sum(b, dy, in.axes);
  sp_value dscale = sp_sum(b, sp_mul(b, dy, centred), in.axes);
  if (in.count > 0) dscale = sp_mul(b, dscale, inverse); // An empty batch has a variance of NaN.
  if (sp_attr_bool(call->node, "is_training")) {         // x also acts through its statistics.
    sp_value shift = sp_over(b, doffset, in.count);
    sp_value stretch = sp_over(b, sp_mul(b, dscale, inverse), in.count);
    dy = sp_sub(b, dy, per_channel(b, &in, shift));
    dy = sp_sub(b, dy, sp_mul(b, centred, per_channel(b, &in, stretch)));
  }
  sp_set_narrowed_output(b, call, DX, sp_mul(b, dy, per_channel(b, &in, gain)));
  sp_set_narrowed_output(b, call, DSCALE, dscale);
  sp_set_narrowed_output(b, call, DOFFSET, doffset);
  sp_leave_outputs_empty(call, UNUSED);
}

// ---- Across nearby channels ----

// For each element, the sum over the channels within `depth_radius` of it.
static sp_value neighbourhood_sum(sp_builder *b, const sp_call *call, sp_value x) {
  int64_t radius = sp_attr_int(call->node, "depth_radius");
  if (!sp_require_rank(b, x, 4, "the input") ||
      !sp_require(b, radius >= 0, "depth_radius must not be negative, but is %" PRId64, radius))
    return x;
  int64_t channels = x->type.dims[3];
  radius = sp_min_i64(radius, channels);
  sp_window window = {.size = {2 * radius + 1}, .stride = {1}, .dilation = {1}, .pad = {radius}};
  sp_value lines = sp_reshape(b, x, &SP_TYPE(0, sp_type_span(&x->type, 0, 3), channels, 1));
  return sp_reshape(b, sp_pool_windows(b, SP_FN_ADD, lines, &window, &channels), &x->type);
}

static sp_value local_energy(sp_builder *b, const sp_call *call, sp_value x) {
  sp_value squares = neighbourhood_sum(b, call, sp_square(b, x));
  sp_value scaled = sp_times(b, squares, sp_attr_float(call->node, "alpha"));
  return sp_plus(b, scaled, sp_attr_float(call->node, "bias"));
}

static sp_value damp(sp_builder *b, const sp_call *call, sp_value x, sp_value energy) {
  sp_value power = sp_number(b, energy, -sp_attr_float(call->node, "beta"));
  return sp_mul(b, x, sp_binary(b, SP_FN_POW, energy, power));
}

static void lower_lrn(sp_builder *b, sp_call *call) {
  sp_value x = sp_widen(b, sp_input(call, 0));
  sp_set_narrowed_output(b, call, 0, damp(b, call, x, local_energy(b, call, x)));
}

static void lower_lrn_grad(sp_builder *b, sp_call *call) {
  sp_value dy = sp_widen(b, sp_input(call, 0));
  sp_value x = sp_widen(b, sp_input_like(b, call, 1, dy));
  sp_value y = sp_widen(b, sp_input_like(b, call, 2, dy));
  sp_value energy = local_energy(b, call, x);
  double slope = -2.0 * sp_attr_float(call->node, "alpha") * sp_attr_float(call->node, "beta");
  sp_value felt = neighbourhood_sum(b, call, sp_div(b, sp_mul(b, dy, y), energy));
  sp_value through_neighbours = sp_mul(b, sp_times(b, x, slope), felt);
  sp_set_narrowed_output(b, call, 0, sp_add(b, damp(b, call, dy, energy), through_neighbours));
}

const sp_op sp_normalization_ops[] = {
    {"FusedBatchNorm", lower_batch_norm},
    {"FusedBatchNormGrad", lower_batch_norm_grad},
    {"FusedBatchNormGradV2", lower_batch_norm_grad},
    {"FusedBatchNormGradV3", lower_batch_norm_grad},
    {"FusedBatchNormV2", lower_batch_norm},
    {"FusedBatchNormV3", lower_batch_norm},
    {"LRN", lower_lrn},
    {"LRNGrad", lower_lrn_grad},
    {"_FusedBatchNormEx", lower_activated_batch_norm},
    {0},
};
