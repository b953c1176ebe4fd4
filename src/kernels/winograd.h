// Winograd's minimal filtering for float32 3x3 convolutions (Lavin and Gray, 2016).
//
// A tile of m x m results takes (m + 2)^2 multiplications for each pair of channels, instead of
// 9 m^2. The price is a few times the rounding error, which is relative to the largest terms of the
// tile, and that an infinity or a NaN may make NaN of any result in the tiles that it touches. No
// tile spans two images.
//
// The bits of a result depend on the shape and the tile, and neither on the pool, which may be
// NULL, nor on whether the filter was prepared. The functions fail only without memory.
#pragma once

#include "kernels/conv.h"

// An ungrouped convolution that is not empty, with stride 1, dilation 1 and any padding.
typedef struct sp_winograd {
  const sp_sliding *shape;
  sp_conv_pass pass;
  int tile; // 2 or 4.
} sp_winograd;

// The quickest tile for any ungrouped convolution, or 0 where Winograd does not apply or gains
// little. A steady filter is expected to be prepared once, and then to be read from memory.
int sp_choose_winograd_tile(const sp_sliding *shape, sp_conv_pass pass, bool filter_is_steady);

// For the forward pass or the input gradient. A prepared filter suits that pass and tile, with any
// batch, extents and padding. It should start on a cache line.
int64_t sp_winograd_prepared_bytes(sp_winograd conv);
void sp_prepare_winograd(sp_winograd conv, const float *filter, float *prepared, sp_pool *pool);

// From x to y, or from dy to dx. `filter` is read only if `prepared` is NULL. `epilogue` may be
// NULL, and its addend or gate may be the result itself.
SP_MUST_USE sp_status *sp_run_winograd(sp_winograd conv, const float *source, const float *filter,
                                       const float *prepared, const sp_epilogue *epilogue,
                                       float *result, sp_pool *pool);

SP_MUST_USE sp_status *sp_run_winograd_filter_grad(sp_winograd conv, const float *x,
                                                   const float *dy, float *dfilter, sp_pool *pool);
