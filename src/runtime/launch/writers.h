// Launches that write the same variable take turns, so that none of their updates is lost. Those
// that only read take no part.
#pragma once

#include "runtime/variable.h"

// The variables that a launch keeps from other writers. They may repeat, and NULLs are skipped.
typedef struct sp_claim {
  sp_variable *const *variables;
  int count;
} sp_claim;

// A launch learns what it writes only after it has read its variables. It notes the epoch first.
uint64_t sp_writers_epoch(void);
// False if one of them is claimed, or has been since `epoch`, so that what was read may be stale.
bool sp_try_claim(sp_claim claim, uint64_t epoch);
// Waits until all are free, and takes them at once. Waiters get them in order of arrival.
SP_MUST_USE sp_status *sp_wait_for_claim(sp_claim claim, sp_cancel *cancel);
void sp_release_claim(sp_claim claim);
