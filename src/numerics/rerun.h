// Running a launch again on the side. It draws the same random numbers, takes the host's answers
// from a tape, and changes nothing.
#pragma once

#include "lower/taps.h"
#include "numerics/tape.h"

// One tap's value, as it passes.
typedef struct sp_sighting {
  int participant; // An index into the launch's runs.
  int position;    // Of the tap.
  const sp_taps *taps;
  const sp_tap *tap;
  const void *data;
  const int64_t *trips; // By loop: how many have ended.
} sp_sighting;

typedef struct sp_rerun {
  const sp_monitored_launch *launch;
  const sp_tape *tape;
  sp_way way;
  const sp_cluster_inputs *inputs; // By participant.
  const sp_tapping *tapping;       // May be NULL.
  sp_program_cache *cache;         // NULL compiles for this run alone.

  // These may be NULL. They are called on the running thread, and a failure ends the run.
  sp_status *(*on_tap)(void *context, const sp_sighting *sighting);
  // `taped` is what the launch sent instead of `operands`.
  sp_status *(*on_host_call)(void *context, int participant, const sp_instr *instr,
                             const void *const *operands, sp_tensor *const *taped);
  void *context;

  // Set by sp_prepare_rerun, by participant. They last until sp_end_rerun.
  sp_compiled *compiled;
  sp_replica_run *runs;
  sp_arena arena;
} sp_rerun;

// The session's own way.
sp_way sp_way_of(const sp_monitored_launch *launch);

// Compiles. Call sp_end_rerun whatever happens.
SP_MUST_USE sp_status *sp_prepare_rerun(sp_rerun *rerun);
SP_MUST_USE sp_status *sp_run_rerun(sp_rerun *rerun);
void sp_end_rerun(sp_rerun *rerun);

static inline int sp_result_count(const sp_compiled *compiled) {
  return compiled->lowered->program->body.results.count;
}
