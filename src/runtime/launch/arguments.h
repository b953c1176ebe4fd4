// A launch node's inputs as each replica's arguments, with variables read and replicas compared.
#pragma once

#include "lower/lower.h"
#include "runtime/host.h"
#include "runtime/variable.h"

// The tables serve one launch at a time, and one launch after another.
typedef struct sp_launch_arguments {
  sp_cluster_inputs *replicas;
  // These two go by input of the node, and are NULL for a plain tensor.
  sp_variable **variables;
  sp_tensor **snapshots;
  sp_variable **written; // Room for as many, in which the launch lists those that it writes.

  // Private.
  sp_arena arena;
  sp_tensor **values; // By replica and parameter.
  sp_argument_facts *facts;
  const bool *only_for_host; // By argument.
  bool knows_aliases; // Those among `variables`, which still holds the last launch's addresses.
  sp_tensor *random_state;
  sp_rehearser rehearser;
} sp_launch_arguments;

// For the launches of that node. NULL without memory.
sp_launch_arguments *sp_launch_arguments_create(const sp_node *node);
// Accepts NULL.
void sp_launch_arguments_free(sp_launch_arguments *arguments);

// The caller then calls sp_release_arguments whatever happens.
SP_MUST_USE sp_status *sp_gather_arguments(const sp_host_call *call, uint64_t random_state,
                                           sp_launch_arguments *arguments);
void sp_release_arguments(const sp_host_call *call, sp_launch_arguments *arguments);

// Makes the replicas' variables that were found equal hold one tensor. That frees the other copies,
// and the next comparison is of addresses.
void sp_share_equal_variables(const sp_host_call *call, const sp_launch_arguments *arguments,
                              const bool *shared_parameters);
