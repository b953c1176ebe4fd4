// A graph made ready for the host executor: clusters formed, and edges counted and reversed.
#pragma once

#include "runtime/executor/recipe.h"
#include "runtime/host.h"

typedef struct sp_planned_node {
  const sp_node *node;
  int first_value; // Its outputs are consecutive values.
  int *input_values;
  bool is_given;   // A parameter or a constant. It never runs, and a run only borrows its value.
  bool is_passage; // An identity. It orders other nodes, which read its inputs for its outputs.
  bool is_slow;
  bool is_urgent; // It leads to an assignment in a pod. The one that was ready last runs first.
  int successor_count;
  int *successors; // Once for each edge.
  _Atomic(sp_tensor *) memo;
  sp_recipe_slot recipe;
  _Atomic(struct sp_launch_arguments *) spare_arguments; // From a launch that has ended.
} sp_planned_node;

typedef struct sp_host_plan {
  const sp_graph *graph;  // After the cluster rewrite.
  sp_planned_node *nodes; // By id.
  int node_count, value_count, input_count;
  bool may_block; // It has a node that is SP_OP_SLOW.

  int *result_values;
  struct sp_routes *routes; // In a pod.
  int urgent_count;

  // How each run begins.
  sp_tensor **constants; // By value; NULL for the others.
  int *read_counts;      // By value. A result or a given value has one read that never comes.
  int *edge_counts;      // By node: the inputs and controls that it waits for.
  SP_VECTOR(int) first_nodes;

  struct sp_program_cache **caches; // By cluster index.
  // The most logical cores that a one-replica cluster uses, here or in a function; at least 1.
  int cores_per_call;
  atomic_int_least64_t mean_nanoseconds; // As a TPUPartitionedCall's function.
} sp_host_plan;

// Sets host_plan for `graph`, in `arena`, and for each function that the host may run from it, in
// the runtime's arena. The caller holds runtime->preparing.
SP_MUST_USE sp_status *sp_plan_for_host(sp_runtime *runtime, sp_graph *graph, sp_arena *arena);

static inline int sp_value_of(const sp_host_plan *plan, sp_port port) {
  const sp_planned_node *planned = &plan->nodes[port.node->id];
  return planned->is_passage ? planned->input_values[port.index]
                             : planned->first_value + port.index;
}
