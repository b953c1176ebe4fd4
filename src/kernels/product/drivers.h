// The ways to run a sweep on a pool. No tensor is empty, and the dtype is not a 16-bit float.
#pragma once

#include "base/pool.h"
#include "kernels/product/block.h"
#include "kernels/sliding.h"

typedef struct sp_sliding_job {
  const sp_block_kernels *kernels;
  sp_sliding shape;
  int64_t groups;
  bool backward;     // The result is dx.
  const void *a, *b; // x or dy, then the filter if there is one. For a filter gradient, x and dy.
  void *result;
  const sp_epilogue *epilogue; // May be NULL.
  bool b_is_packed;            // By sp_pack_filter.
} sp_sliding_job;

// A convolution, or its input gradient.
SP_MUST_USE sp_status *sp_convolve(const sp_sliding_job *job, sp_pool *pool);
// The size of the whole filter when packed; 0 if sp_convolve reads it in place, or has groups.
int64_t sp_packed_filter_bytes(const sp_sliding_job *job);
// Writes it to the job's result.
void sp_pack_filter(const sp_sliding_job *job, sp_pool *pool);

// The same as sp_convolve for a kernel that keeps channels apart. The two channel counts are equal.
SP_MUST_USE sp_status *sp_slide_channelwise(const sp_sliding_job *job, sp_block_kernel *kernel,
                                            sp_pool *pool);

// With `channelwise`, each group has one input channel and one output channel.
SP_MUST_USE sp_status *sp_find_filter_grad(const sp_sliding_job *job, bool channelwise,
                                           sp_pool *pool);
