// Bands: consecutive steps that take a few rows at a time through all their work.
//
// A softmax or a norm is several loops, each of which needs a whole row of the last. Run one after
// another, each would be a pass over memory. Run on a band of rows, they meet in the cache, and a
// value that only they use needs room for just one band.
//
// A "row" is one of the equal pieces that every step can cut its work into, whatever its shapes.
#pragma once

#include "cpu/gang.h"
#include "cpu/schedule.h"

enum {
  SP_LEAST_BAND_BYTES = 8 << 10, // Of its widest value. Any less does not repay starting each step.
  SP_MOST_BAND_PLACES = 2 * SP_LOOP_MAX_VALUES, // Of one step.
};

// Where a step finds a band's part of one of its places.
typedef struct sp_band_place {
  enum {
    SP_BAND_IN_BUFFER,
    SP_BAND_IN_SCRATCH, // At `offset` in the thread's own memory.
    SP_BAND_PARTIAL,    // A reduction over the rows. The bands' results start at `offset`.
  } where;
  size_t offset;
  int64_t stride;      // In bytes, from one band to the next.
  const sp_loop *join; // Reduces the partial results.
} sp_band_place;

// Both arrays are for a whole band, and for the last of a lane, which may be shorter.
typedef struct sp_band_step {
  const sp_loop *loops[2];
  const sp_instr *instrs[2];
  sp_band_place *places;
} sp_band_step;

typedef struct sp_banding {
  int step_count, lanes;
  int64_t bands; // In each lane.
  size_t scratch_bytes, partial_bytes;
  size_t traffic; // The bytes of the buffers that it uses outside the scratch memory.
  sp_band_step *steps;
} sp_banding;

// Reorders a fused block so that the steps of a band will be consecutive. Sets `unit`.
SP_MUST_USE sp_status *sp_order_for_bands(const sp_schedule *schedule, const sp_block *block,
                                          sp_arena *arena, sp_block_schedule *out);

// Sets `banding` in the first step of each run that gains by it, and adjusts buffers' lifetimes.
SP_MUST_USE sp_status *sp_form_bands(sp_executable *executable, sp_arena *scratch);

// Runs all the steps of first->banding. The bands depend on the shapes alone, never on the pool.
SP_MUST_USE sp_status *sp_run_bands(const sp_gang *gang, const sp_cpu_step *first);
