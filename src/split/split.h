// Splitting a program where a device cannot go on by itself.
//
// The stretches between such places become segments, which a device runs. What is left, the
// skeleton, is stepped on the host: host calls, and the loops and branches around them.
#pragma once

#include "base/cancel.h"
#include "base/pool.h"
#include "ir/ir.h"

typedef struct sp_segment {
  // It has no host call. Either it has the original's replicas, and may have collectives, or it has
  // one, and each replica runs it alone. That is always so if they run apart, and otherwise inside
  // a loop that comes back to the host only to be cancelled.
  sp_program *program;
  // By parameter: the result that is its next value, and so may take its memory, or -1.
  const int *successors;
} sp_segment;

typedef struct sp_split {
  int segment_count;
  const sp_segment *segments;
  const struct sp_skeleton *skeleton;
} sp_split;

typedef struct sp_split_options {
  // The replicas may take different paths or run different programs, so each runs its segments
  // alone, and they meet on the host for collectives. Otherwise all must reach the same host calls
  // and collectives.
  bool runs_apart;
  // By parameter: the result that is its next value, or -1. May be NULL.
  const int *successors;
} sp_split_options;

// The program outlives the split. One that needs no host has a single segment, or none if it
// computes nothing. Even then only the stepper knows the segment's arguments and results: large
// constants are arguments, and what is unused, or returned as it came, passes the segment by.
SP_MUST_USE sp_status *sp_split_program(const sp_program *program, sp_split_options options,
                                        sp_split **out);
void sp_split_free(sp_split *split);

// One run of a segment: by every replica, or by one alone. Tensors may be absent.
typedef struct sp_segment_run {
  int segment, first_replica, replica_count;
  sp_tensor *const *arguments; // [replica][parameter]
  // The same way: nothing will read it again, and no failure of the launch needs it back.
  const bool *is_spent;
  sp_tensor **results; // [replica][result], NULL on entry. The stepper releases them.
  // By parameter, for a spent tensor that has other holders: which of the launch's it is.
  const int *origins;
} sp_segment_run;

typedef struct sp_stepped_replica {
  const sp_split *split;
  sp_tensor *const *arguments;
  // By parameter, or NULL for none. Only a launch's last work spends one. The caller sees to it
  // that the tensor is not also an argument that must stay.
  const bool *may_spend;
  sp_tensor **results; // Set only on success. The caller releases them.
} sp_stepped_replica;

typedef struct sp_stepping {
  sp_status *(*run_segment)(void *context, const sp_segment_run *run);
  // As in engine/engine.h.
  sp_status *(*call_host)(void *context, int replica, const sp_instr *instr,
                          const void *const *operands, void *result);
  void *context;
  sp_pool *pool;
  sp_cancel *cancel;
} sp_stepping;

// Runs the replicas to the end, on the calling thread, and fetches only what the host must read.
// FAILED_PRECONDITION if they wait for each other at different collectives.
SP_MUST_USE sp_status *sp_step_replicas(const sp_stepped_replica *replicas, int count,
                                        const sp_stepping *stepping);
