// Lowering whole graphs and clusters.
#pragma once

#include "base/map.h"
#include "base/settings.h"
#include "graph/cluster.h"
#include "lower/call.h"
#include "lower/outside.h"
#include "spmd/spmd.h"

// Calls are inlined, so a small file can stand for a huge program. This many nodes are the limit.
enum { SP_MAX_LOWERED_NODES = 1 << 21 };

struct sp_bound {
  int64_t size, bound;
};

// A node at one place where its function is inlined. It outlasts one lowering of a loop's body.
typedef struct sp_site {
  struct sp_site_key {
    const struct sp_site *outer;
    const sp_node *node;
    const sp_graph *function;
  } key;
  // For a loop: the forms that its carried values last had.
  const sp_item *carried;
  int carried_count;
  bool writes_repeats; // It writes to a list whose rows began as one repeated value.
} sp_site;

// What made the manual regions of a partitioned cluster be lowered once for each core.
typedef struct sp_obstacle {
  const sp_node *node;
  const char *what; // Such as "a host call"; NULL if nothing did.
} sp_obstacle;

// Stands between a graph and its lowerings, to look at each node and to go on past errors.
typedef struct sp_observer {
  // Takes the place of sp_lower_node. The node's op may be NULL.
  void (*lower_node)(struct sp_observer *self, sp_call *call);
  // May replace the results of a function that has just been inlined.
  void (*leave_function)(struct sp_observer *self, const sp_call *caller, const sp_graph *function,
                         const sp_item *arguments, sp_item *results);
} sp_observer;

// The cluster that is being lowered.
typedef struct sp_scope {
  sp_placement placement; // As the graph states it.
  sp_variable_slot random_state;
  int lowered_nodes;
  bool soft_placement;
  sp_host_work host;
  bool lends_variables, needs_to_lend; // See outside.h.
  SP_VECTOR(struct sp_bound) bounds;   // Of the dynamic sizes set so far.
  sp_map sites;
  const sp_site *site;    // Where the function that is being lowered was called.
  bool follows_shardings; // The partitioner is to have them.
  bool shares_regions;    // A manual region is lowered once, for the partitioner to hand out.
  bool has_regions;
  sp_obstacle obstacle;
  sp_observer *observer; // May be NULL.
  struct sp_taps *taps;  // Usually NULL.
} sp_scope;

// How many values an item's `shards` has.
static inline int sp_shard_count(const sp_scope *scope) {
  return scope->shares_regions ? 1 : scope->placement.cores_per_replica;
}

// Where the node calls `function`, or with NULL the node's own site. NULL after an error.
sp_site *sp_site_of(const sp_call *call, const sp_graph *function);

sp_dtype sp_item_dtype(const sp_item *item);

// Calls the node's lowering and checks its outputs.
void sp_run_lowering(sp_call *call);

// Lowers the node wherever it belongs: on the core, on each core of a manual region, or on the
// host.
void sp_lower_node(sp_call *call);

// Inlines a function where `caller` stands, after checking the number of arguments and results.
void sp_lower_function(const sp_call *caller, const sp_graph *function, const sp_item *arguments,
                       int argument_count, sp_item *results, int result_count);

// Drops the padding along an axis whose true size is known.
sp_value sp_cut_to_true_size(const sp_call *call, sp_value x, int64_t axis, int64_t size);

SP_FAILURE sp_status *sp_uninitialised_error(const char *name);

// What is known of one argument of a cluster, besides the types of its parameters.
typedef struct sp_argument_facts {
  sp_tensor *handle;  // The first input of the launch for it; borrowed during the launch.
  bool stays_on_host; // A string, a variant, or a resource other than a variable.
  // The rest is for variables.
  const char *name;
  sp_dtype dtype;
  bool initialised;
  int same_as; // The first argument that is this very variable; usually its own index.
} sp_argument_facts;

// One replica's arguments, by parameter of the program: each piece of each argument of the cluster,
// and last a uint64 scalar that seeds the launch's random streams.
typedef struct sp_cluster_inputs {
  // Any tensor will do for what stays on the host, and for a variable that is not initialised.
  sp_tensor *const *values;
  const sp_argument_facts *facts; // By argument.
  const sp_rehearser *rehearser;
  const struct sp_tapping *tapping; // If set, the program shows its values; see taps.h.
  const sp_cancel *cancel;          // May be NULL.
} sp_cluster_inputs;

typedef struct sp_lowered_cluster {
  // Its results are each piece of each result of the cluster, then the pieces of written variables.
  sp_program *program;
  // These live in the program's arena.
  bool *pinned;       // By parameter: the program is only right for the value that it was given.
  int *first_written; // By argument: the result that holds its first piece's new value, or -1.
  sp_host_work host;
  const struct sp_taps *taps;
  // For a flattened cluster. The report is empty unless the settings ask for it.
  sp_partition_report report;
  sp_obstacle obstacle;
  bool gathers; // Every core computes everything.
} sp_lowered_cluster;

// The caller frees out->program. With SP_OPT_PARTITION disabled, each core of a flattened cluster
// gathers the arguments and computes everything, so that the collectives depend on nothing pinned.
SP_MUST_USE sp_status *sp_lower_cluster(const sp_cluster *cluster, const sp_cluster_inputs *inputs,
                                        sp_settings settings, sp_pool *pool,
                                        sp_lowered_cluster *out);
