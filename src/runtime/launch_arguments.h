// A launch node's inputs as each replica's arguments, with variables read and replicas compared.
#pragma once

#include "lower/lower.h"
#include "runtime/host.h"
#include "runtime/variable.h"

// A zeroed struct may be released.
typedef struct sp_launch_arguments {
  sp_cluster_inputs *replicas;
  // These two go by input of the node, and are NULL for a plain tensor.
  sp_variable **variables;
  sp_tensor **snapshots;
  sp_tensor *random_state;
  sp_rehearser rehearser;
} sp_launch_arguments;

// The caller releases `out` whatever happens.
SP_MUST_USE sp_status *sp_gather_arguments(const sp_host_call *call, uint64_t random_state,
                                           sp_arena *arena, sp_launch_arguments *out);
void sp_release_arguments(const sp_host_call *call, sp_launch_arguments *arguments);

// Makes the replicas' variables that were found equal hold one tensor. That frees the other copies,
// and the next comparison is of addresses.
void sp_share_equal_variables(const sp_host_call *call, const sp_launch_arguments *arguments,
                              const bool *shared_parameters);
