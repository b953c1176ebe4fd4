// The reference evaluator in full: with host calls, a program for each replica, and errands.
#pragma once

#include "base/cancel.h"
#include "base/pool.h"
#include "eval/lifetimes.h"

// Work of several results that the evaluator hands to its caller, as for a device. In a program it
// is a host_call of no type, whose index picks the errand and whose values `result` picks.
typedef struct sp_errand {
  int result_count;
  bool is_joint; // Every replica runs it at once. Otherwise each does alone.
  bool is_last;  // Once every replica has begun it, it is too late to cancel.
} sp_errand;

typedef struct sp_errand_run {
  int index, first_replica, replica_count;
  // [replica][operand]. The evaluator holds one reference for each entry, and another only if it
  // will need that value again.
  sp_tensor *const *operands;
  sp_tensor **results; // [replica][result], NULL on entry. The evaluator releases them.
} sp_errand_run;

typedef struct sp_evaluated_replica {
  const sp_program *program;
  sp_tensor *const *arguments;
  sp_tensor **results; // Set only on success. The caller releases them.
  // As in engine/engine.h. It may be NULL.
  sp_status *(*call_host)(void *host, const sp_instr *instr, const void *const *operands,
                          void *result);
  void *host;
  // The rest may be NULL.
  const sp_lifetime *lifetimes; // The program's, if they are known.
  const sp_errand *errands;
  sp_status *(*run_errand)(void *host, const sp_errand_run *run);
} sp_evaluated_replica;

// As sp_evaluate. A value is freed after its last use, and an absent one is fetched only if the
// evaluator reads its elements.
SP_MUST_USE sp_status *sp_evaluate_replicas(const sp_evaluated_replica *replicas, int count,
                                            sp_pool *pool, sp_cancel *cancel);
