// A model of what a convolution costs with each tile, and with none.
//
// Costs count the microkernel's multiply-adds. They ignore the number of threads, as bits must.
#include <math.h>

#include "kernels/isa.h"
#include "kernels/winograd/tiling.h"

enum {
  // Smaller convolutions take too little time to be worth their accuracy.
  LEAST_CHANNELS = 16,
  LEAST_WORK = 1 << 23,
  LARGEST_FILTER = 1 << 26, // Elements, once transformed.
};

// For each element of a filter: packing it, transforming it, and reading it from memory.
static const double PACKING_COST = 8, PREPARING_COST = 10, STREAMING_COST = 12;
static const double LEAST_GAIN = 1.1;

static bool applies(const sp_sliding *shape) {
  const sp_window *w = &shape->window;
  for (int i = 0; i < SP_MAX_SPATIAL; i++)
    if (w->size[i] != (i ? SP_FILTER_SIDE : 1) || w->stride[i] != 1 || (i && w->dilation[i] != 1))
      return false;
  return shape->dtype == SP_F32 && w->pad[0] == 0 && shape->in[0] == shape->out[0];
}

// The pairs of a position and a tap, along one axis, that do not meet padding.
static double live_pairs(const sp_sliding *shape, int i) {
  int64_t pairs = 0;
  for (int64_t tap = 0; tap < SP_FILTER_SIDE; tap++) {
    int64_t first = shape->window.pad[i] - tap;
    pairs += sp_clamp_i64(first + shape->in[i], 0, shape->out[i]) -
             sp_clamp_i64(first, 0, shape->out[i]);
  }
  return (double)pairs;
}

// A steady filter arrives from memory while the products run. Wider vectors do more in that time.
static double with_filter(double cost, double filter_size, bool steady, double setup_cost) {
  if (!steady) return cost + setup_cost * filter_size;
  double streaming = STREAMING_COST * (sp_active_isa() == SP_ISA_AVX512 ? 2 : 1) * filter_size;
  return fmax(cost, streaming);
}

static double cost_with_tile(sp_winograd conv, bool steady) {
  sp_tiling t = sp_tiling_of(conv);
  double in = (double)t.source_channels, out = (double)t.target_channels;
  double filter_size = (double)t.points * in * out;
  if (conv.pass != SP_CONV_FILTER_GRAD && filter_size > LARGEST_FILTER) return INFINITY;
  double cost = (double)t.tiles * (filter_size + (double)t.points * SP_TRANSFORM_COST * (in + out));
  return with_filter(cost, filter_size, steady, PREPARING_COST);
}

int sp_choose_winograd_tile(const sp_sliding *shape, sp_conv_pass pass, bool filter_is_steady) {
  if (!applies(shape) || sp_min_i64(shape->in_channels, shape->out_channels) < LEAST_CHANNELS)
    return 0;
  bool steady = filter_is_steady && pass != SP_CONV_FILTER_GRAD;
  double channel_pairs = (double)shape->in_channels * (double)shape->out_channels;
  double work = (double)shape->batch * (double)shape->in[0] * live_pairs(shape, 1) *
                live_pairs(shape, 2) * channel_pairs;
  if (work < LEAST_WORK) return 0;
  double least = with_filter(work, SP_TAPS * channel_pairs, steady, PACKING_COST) / LEAST_GAIN;
  int best = 0;
  for (int tile = 2; tile <= 4; tile += 2) {
    double cost = cost_with_tile((sp_winograd){shape, pass, tile}, steady);
    if (cost >= least) continue;
    least = cost;
    best = tile;
  }
  return best;
}
