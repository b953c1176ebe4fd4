// Lowering whole graphs and clusters.
#pragma once

#include "graph/cluster.h"
#include "lower/call.h"

// Calls are inlined, so a small file can stand for a huge program. This many nodes are the limit.
enum { SP_MAX_LOWERED_NODES = 1 << 21 };

// The cluster that is being lowered.
typedef struct sp_scope {
  sp_placement placement;
  sp_variable_slot random_state;
  int lowered_nodes;
} sp_scope;

// Calls the node's lowering and checks its outputs.
void sp_run_lowering(sp_call *call);

// Inlines a function where `caller` stands, after checking the number of arguments and results.
void sp_lower_function(const sp_call *caller, const sp_graph *function, const sp_item *arguments,
                       int argument_count, sp_item *results, int result_count);

SP_FAILURE sp_status *sp_uninitialised_error(const char *name);

// One replica's arguments, by parameter of the program: each piece of each argument of the cluster,
// and last a uint64 scalar that seeds the launch's random streams.
typedef struct sp_cluster_inputs {
  sp_tensor *const *values; // Of a variable that is not initialised: any tensor.
  const struct sp_cluster_variable {
    const char *name;
    sp_dtype dtype;
    bool initialised;
    int same_as; // The first argument that is this very variable; usually its own index.
  } * variables; // By argument; used for variables only.
} sp_cluster_inputs;

typedef struct sp_lowered_cluster {
  // Its results are each piece of each result of the cluster, then the pieces of written variables.
  sp_program *program;
  // These live in the program's arena.
  bool *pinned;       // By parameter: the program is only right for the value that it was given.
  int *first_written; // By argument: the result that holds its first piece's new value, or -1.
} sp_lowered_cluster;

// The caller frees out->program.
SP_MUST_USE sp_status *sp_lower_cluster(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                                        sp_pool *pool, sp_lowered_cluster *out);
