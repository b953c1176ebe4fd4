// One cluster as the host sees it: what precedes it, what it is given, and what waits for it.
#pragma once

#include "convert/clusters/region.h"

// A variable that the cluster is given, or several that it sees as one.
typedef struct sp_launch_variable {
  sp_outlet source; // A handle, or a TPUPartitionedInput of handles.
  sp_tiling tiling;
  sp_variable_use use;
  int owner; // The first replica to get it. Only that one's writes last.
  bool is_shared;
  sp_outlet value;  // Before the launch, once something needs it.
  sp_outlet handle; // The owner's, likewise.
  sp_map copies;    // The other replicas' handles.
} sp_launch_variable;

typedef struct sp_launch {
  sp_region region;
  sp_replication replication;
  const char *name;
  sp_vertex *start; // A NoOp that waits for all that must precede the cluster.
  sp_vertex *end;   // A NoOp that follows all its work on state, or NULL if it has none.
  sp_map variables_by_source;
  SP_VECTOR(sp_launch_variable *) variables;
} sp_launch;

// ---- entries.c ----

// Fills in the region's entries, and completes `start`. `follows_write` says, by id, which nodes
// come after a change to a variable.
void sp_launch_gather_inputs(sp_launch *launch, const bool *follows_write);

// ---- variables.c ----

// Notes that a replica gets this handle, and uses it so. NULL on failure.
sp_launch_variable *sp_launch_claim(sp_launch *launch, sp_outlet handle, int replica,
                                    const sp_variable_use *use);
// These two may be called once all claims are made.
sp_outlet sp_launch_variable_handle(sp_launch *launch, sp_launch_variable *variable, int replica);
sp_outlet sp_launch_variable_value(sp_launch *launch, sp_launch_variable *variable);
// Updates the parts of the partitioned variables after `finished`, and before the launch's end.
void sp_launch_write_back(sp_launch *launch, sp_vertex *finished);
