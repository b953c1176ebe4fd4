// Changing a few rows of a large variable without copying it.
//
// Where a variable's new value is a scatter or dynamic_update_slice of its old one, the program
// returns that instruction's other operands instead, and the launch applies it once everything else
// has succeeded. It does so in place if nothing else holds the tensor, and otherwise in a copy,
// which may be the previous version brought up to date (see versions.h).
#pragma once

#include "runtime/launch/arguments.h"

typedef struct sp_patch {
  const sp_instr *update; // NULL for an argument that has no patch.
  int results[2];         // Those that hold its operands 1 and 2.
} sp_patch;

// Takes such updates out of the program. *out goes by argument and lives in the program's arena; it
// is NULL if there are none.
SP_MUST_USE sp_status *sp_detach_patches(const sp_cluster *cluster, sp_lowered_cluster *lowered,
                                         const sp_patch **out);

// What one replica has run.
typedef struct sp_patched_replica {
  const sp_patch *patches;
  sp_tensor **results;
} sp_patched_replica;

// Puts each patched variable's new value among the results, where the program would have put it.
// After a failure no tensor has changed. `shared_parameters` may be NULL.
SP_MUST_USE sp_status *sp_apply_patches(const sp_cluster *cluster,
                                        const sp_launch_arguments *arguments,
                                        const bool *shared_parameters,
                                        const sp_patched_replica *replicas, sp_pool *pool);
