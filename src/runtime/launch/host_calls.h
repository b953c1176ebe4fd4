// The host's side of a program's host calls. lower/outside.h explains sites and registers.
#pragma once

#include "lower/outside.h"
#include "runtime/host.h"

// One replica's, for one launch. A zeroed struct may be ended.
typedef struct sp_replica_host {
  sp_context context;
  const sp_host_work *work;
  sp_tensor **registers;
} sp_replica_host;

SP_MUST_USE sp_status *sp_replica_host_start(const sp_host_call *launch, const sp_host_work *work,
                                             int replica, int core, sp_arena *arena,
                                             sp_replica_host *out);
void sp_replica_host_end(sp_replica_host *host);

// An sp_replica_run's call_host, with an sp_replica_host.
SP_MUST_USE sp_status *sp_serve_host_call(void *host, const sp_instr *instr,
                                          const void *const *operands, void *result);

// The same for a replica on another host. The operands, and the borrowed result, may be absent. It
// is NULL for a call that gives only a token.
SP_MUST_USE sp_status *sp_answer_host_call(const sp_replica_host *host, int site,
                                           sp_tensor *const *operands, const sp_type *type,
                                           sp_tensor **result);

sp_rehearser sp_rehearser_for(const sp_context *context);
// The same for a core that leaves its replica's calls to another: it gets zeros.
sp_status *sp_skip_host_call(void *context, const sp_instr *instr, const void *const *operands,
                             void *result);
