#include "kernels/ranges.h"

typedef struct {
  int64_t count, grain;
  sp_range_task *task;
  const void *context;
} ranges;

static void run_range(void *context, int64_t index) {
  const ranges *all = context;
  int64_t first = index * all->grain;
  all->task(all->context, first, sp_min_i64(first + all->grain, all->count));
}

void sp_parallel_ranges(sp_pool *pool, int64_t count, int64_t grain, sp_range_task *task,
                        const void *context) {
  if (count <= grain || sp_pool_threads(pool) == 1) {
    if (count) task(context, 0, count);
    return;
  }
  ranges all = {count, grain, task, context};
  sp_parallel_for(pool, sp_ceil_div(count, grain), run_range, &all);
}
