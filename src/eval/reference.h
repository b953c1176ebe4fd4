// The reference evaluator in full: with host calls, and a program for each replica.
#pragma once

#include "base/cancel.h"
#include "base/pool.h"
#include "ir/ir.h"

typedef struct sp_evaluated_replica {
  const sp_program *program;
  sp_tensor *const *arguments;
  sp_tensor **results; // Set only on success. The caller releases them.
  // As in engine/engine.h. It may be NULL.
  sp_status *(*call_host)(void *host, const sp_instr *instr, const void *const *operands,
                          void *result);
  void *host;
} sp_evaluated_replica;

// As sp_evaluate. A value is freed after its last use.
SP_MUST_USE sp_status *sp_evaluate_replicas(const sp_evaluated_replica *replicas, int count,
                                            sp_pool *pool, sp_cancel *cancel);
