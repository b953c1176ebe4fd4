// Sharing a run of independent items among the pool's threads.
#pragma once

#include "base/numbers.h"
#include "base/pool.h"

// About how many bytes a task must touch to be worth handing to another thread.
enum { SP_RANGE_BYTES = 64 << 10 };

// How many items of that many bytes make such a task.
static inline int64_t sp_grain(int64_t item_bytes) {
  return sp_ceil_div(SP_RANGE_BYTES, sp_max_i64(item_bytes, 1));
}

typedef void sp_range_task(const void *context, int64_t first, int64_t end);

// Covers the items below `count` with non-empty ranges, of `grain` items if they run in parallel.
// Where the ranges end depends on the pool, so no result may.
void sp_parallel_ranges(sp_pool *pool, int64_t count, int64_t grain, sp_range_task *task,
                        const void *context);
