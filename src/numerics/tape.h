// The host's answers to one launch, so that it can run again with no host and no effects.
#pragma once

#include "runtime/monitor.h"

typedef struct sp_tape sp_tape;

// Sees each host call and tap before it is made, and may refuse it. `run` is as it was before
// recording.
typedef sp_status *sp_call_inspector(void *context, const sp_replica_run *run,
                                     const sp_instr *instr, const void *const *operands);

typedef struct sp_taping {
  bool keeps_operands;
  sp_call_inspector *inspect; // May be NULL.
  void *context;
} sp_taping;

// Takes over the launch's host calls. The tape goes when the arena does. What passes 64 MB is kept
// in a temporary file.
SP_MUST_USE sp_status *sp_start_tape(const sp_monitored_launch *launch, sp_taping how,
                                     sp_arena *arena, sp_tape **out);

// One replica's position. Several may read a tape at once.
typedef struct sp_tape_reader {
  const sp_tape *tape;
  int replica;
  int *next; // By site.
} sp_tape_reader;

SP_MUST_USE sp_status *sp_rewind_tape(const sp_tape *tape, int replica, sp_arena *arena,
                                      sp_tape_reader *out);
// Gives the next answer to that call. If `operands` is not NULL, it also gets what was sent then,
// or NULLs, for the caller to release. ABORTED if the launch made no such call.
SP_MUST_USE sp_status *sp_read_tape(sp_tape_reader *reader, const sp_instr *instr, void *result,
                                    sp_tensor **operands);
