// The driver's side of a launch on a pod: each replica runs on the host of its first core.
#pragma once

#include "runtime/launch/program_cache.h"
#include "runtime/pod/copies.h"
#include "runtime/system.h"

typedef struct sp_spread_launch {
  const sp_host_call *call;
  sp_core_set cores;
  const sp_launch_arguments *arguments;
  const sp_compiled *compiled; // By replica.
  sp_replica_run *runs;        // By replica, as they would be on one host.
  sp_arena *arena;
} sp_spread_launch;

// Takes the place of the engine's `run`. The results of other hosts' replicas are absent, unless
// they are small outputs, or the driver has made the same value. Those that nothing needs are NULL,
// and absent ones have been patched. No host changes a tensor, so a failure leaves no trace.
SP_MUST_USE sp_status *sp_run_spread(const sp_spread_launch *launch, sp_copies ***same);

// Once the driver's own patches are applied, records that the other hosts hold the results that are
// the same everywhere. `same` is what sp_run_spread gave, and lives in the arena.
void sp_note_same_results(const sp_spread_launch *launch, sp_copies *const *same);
