// Turning a sliding window into blocks.
//
// A sweep pairs each output position with the taps of its window that fall inside the input. The
// pairs form a few rectangles: a 3x3 window with padding has one for the interior, four for the
// edges and four for the corners. Each rectangle is a dense block, so padding is neither stored
// nor multiplied.
#pragma once

#include "kernels/product/box.h"
#include "kernels/sliding.h"

// Position p and tap t meet the input at p * stride - pad + t * dilation, if that is below extent.
typedef struct sp_sweep {
  struct sp_sweep_axis {
    int64_t extent, stride, dilation, pad;
  } axes[SP_BOX_AXES];
  sp_box positions, taps;
  sp_layout in, out, filter; // Of input points, positions and taps.
} sp_sweep;

// From x to y. The filter holds `tap_size` elements for each tap, or 0 if there is no filter.
sp_sweep sp_forward_sweep(const sp_sliding *shape, int64_t tap_size);

// From dy to one phase of dx. The points of dx that are a whole number of strides apart form a
// phase, and gather from dy through the same taps. No phase has more positions than phase 0.
int64_t sp_phase_count(const sp_sliding *shape);
sp_sweep sp_backward_sweep(const sp_sliding *shape, int64_t tap_size, int64_t phase);

// Makes `count` adjacent channels of the input a further axis of the taps.
void sp_sum_over_channels(sp_sweep *sweep, int64_t count, int64_t filter_pitch);

// An upper bound on the taps that one position meets.
int64_t sp_most_live_taps(const sp_sweep *sweep);

typedef enum sp_sweep_order {
  SP_POSITIONS_AS_ROWS, // Steps are taps: b is the filter, and c the output.
  SP_TAPS_AS_ROWS,     // Steps are positions: b is the output, and c the filter, which accumulates.
  SP_EACH_TAP_AS_ROWS, // The same with a rectangle for each spatial tap: fewer rows, longer sums.
} sp_sweep_order;

// Runs `kernel` on each rectangle. `block` gives all but the rows and steps, with the input as a.
// `steps` has room for those of any rectangle.
void sp_run_sweep(const sp_sweep *sweep, sp_sweep_order order, sp_block_kernel *kernel,
                  sp_block block, sp_offsets *steps);

static inline int64_t sp_in_elements(const sp_sliding *s) {
  return s->batch * s->in[0] * s->in[1] * s->in[2] * s->in_channels;
}

static inline int64_t sp_out_elements(const sp_sliding *s) {
  return s->batch * s->out[0] * s->out[1] * s->out[2] * s->out_channels;
}
