// Depthwise convolution of float32 images with the common windows, a line of output at a time.
//
// A few neighbouring positions share each input that they load, and memory is read and written in
// order. Other windows and types take the general way, through sweeps.
#pragma once

#include "kernels/product/drivers.h"

// Whether the two functions below take this shape: windows 3 or 5 wide with stride 1 or 2, or 7
// wide with stride 1, and not dilated along the line.
bool sp_has_depthwise_lines(const sp_sliding *shape);
// The convolution, or its input gradient.
void sp_run_depthwise_lines(const sp_sliding_job *job, sp_pool *pool);
SP_MUST_USE sp_status *sp_run_depthwise_filter_grad(const sp_sliding_job *job, sp_pool *pool);

// ---- Between the drivers and the vector code ----

// Every pointer is at the first of `columns` channels.
typedef struct sp_depthwise_line {
  const float *in;        // x, or dy for an input gradient.
  const float *factor;    // The filter, or for a filter gradient this line of dy.
  float *result;          // This line of the result, or the filter gradient, which is added to.
  const sp_offsets *taps; // For each row of the window that meets `in`: that line, and that row.
  int64_t tap_count;
  int64_t in_width, width, pad;
  int64_t pitch, columns;      // All the channels, and those to compute.
  const sp_epilogue *epilogue; // May be NULL. Its arrays start where the line does.
  // Memory that a later line will need. It is only prefetched.
  const float *next_in, *next_own;
} sp_depthwise_line;

typedef void sp_depthwise_kernel(const sp_depthwise_line *line);

// The kernels for one size and stride along the line.
typedef struct sp_depthwise_window {
  int size, stride;
  sp_depthwise_kernel *forward, *backward, *filter_grad;
} sp_depthwise_window;

typedef struct sp_depthwise_kernels {
  const sp_depthwise_window *windows; // They end with a zeroed one.
} sp_depthwise_kernels;
