// Philox4x32-10, the counter-based generator that TensorFlow uses.
#pragma once

#include "base/pool.h"
#include "kernels/isa.h"
#include "kernels/ranges.h"

// Block i, four words of `out`, is for the 128-bit counter plus i.
typedef struct sp_philox_stream {
  uint64_t key, counter_low, counter_high;
  uint32_t *out;
} sp_philox_stream;

SP_SIMD_DECLARE(sp_range_task, sp_philox_blocks);

static inline void sp_run_philox(const sp_philox_stream *stream, int64_t blocks, sp_pool *pool) {
  sp_parallel_ranges(pool, blocks, sp_grain(4 * sizeof(uint32_t)), SP_SIMD_PICK(sp_philox_blocks),
                     stream);
}
