// Estimating the memory that a cluster needs on each core of a TPU.
#pragma once

#include "check/trial.h"

typedef struct sp_generation {
  const char *name;
  int gibibytes; // For each device that TensorFlow lists.
} sp_generation;

// INVALID_ARGUMENT lists the names.
SP_MUST_USE sp_status *sp_find_generation(const char *name, const sp_generation **out);

// What enters and leaves a trial. Start with the number of cores that share it, or 0.
typedef struct sp_ledger {
  int cores;
  SP_VECTOR(struct sp_ledger_entry {
    sp_value value;
    const sp_variable_slot *variable;
    sp_tiles tiles;
  })
  arguments, results;
} sp_ledger;

// `layout` may be NULL.
void sp_enter_argument(sp_trial *trial, sp_ledger *ledger, const sp_item *argument,
                       const sp_sharding *layout);
void sp_enter_result(sp_trial *trial, sp_ledger *ledger, const sp_item *result,
                     const sp_sharding *layout);
// Reports the estimate, if the shapes allow one. The trial's program is of no further use.
void sp_judge_memory(sp_trial *trial, const sp_ledger *ledger);
