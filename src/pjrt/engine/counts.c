#include "pjrt/engine/counts.h"

#include "pjrt/engine.h"

static atomic_int_least64_t tallies[SP_TALLY_COUNT];

void sp_count_one(sp_tally tally) {
  atomic_fetch_add_explicit(&tallies[tally], 1, memory_order_relaxed);
}

sp_pjrt_counts sp_pjrt_count_work(void) {
  return (sp_pjrt_counts){tallies[SP_UPLOADS], tallies[SP_DOWNLOADS], tallies[SP_DEVICE_COPIES],
                          tallies[SP_EXECUTIONS], tallies[SP_DONATIONS]};
}
