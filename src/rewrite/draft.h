// What the files that form clusters share. Nothing outside this folder includes it.
#pragma once

#include "base/map.h"
#include "graph/cluster.h"

// A cluster that is being formed. Its ports and nodes are the original graph's.
typedef struct {
  sp_cluster *cluster;
  sp_node *launch;
  const sp_node *metadata, *first_member;
  sp_ports inputs;
  sp_nodes controls;
  sp_map arguments; // edge_key to the body's parameter.
  sp_map results;   // edge_key to an int: the launch's first output for it.
  sp_map orders;    // A serialised sharding to its core_of_piece.
  SP_VECTOR(sp_dtype) output_types;
} draft;

typedef struct {
  int64_t node, index;
  sp_tiling tiling;
  const int *core_of_piece;
} edge_key;

// What becomes of one node.
typedef struct {
  draft *draft;  // Its cluster.
  sp_node *copy; // In the cluster's body, or else on the host.
  sp_node *done; // The host node that stands for it as a control input.
} fate;

typedef struct {
  const sp_graph *graph;
  const sp_map *ops;
  sp_arena *arena, scratch;
  bool partitions; // Whether to flatten the clusters that ask for SPMD.
  sp_graph *host;
  fate *fates; // By node id.
  sp_map drafts_by_name;
  SP_VECTOR(draft *) drafts;
} rewriter;

static inline sp_status *allocated(bool success) { return success ? NULL : sp_out_of_memory(); }

static inline fate *fate_of(const rewriter *r, const sp_node *node) { return &r->fates[node->id]; }

static inline bool is_op(const sp_node *node, const char *op_name) {
  return node->signature && sp_node_is(node, op_name);
}

static inline void become(const rewriter *r, sp_node *node, const char *op_name) {
  node->op_name = op_name;
  node->op = sp_map_get_name(r->ops, op_name);
  node->signature = NULL;
}

static inline bool remember(rewriter *r, sp_map *map, const edge_key *key, void *value) {
  void *kept = sp_arena_copy(&r->scratch, key, 1, sizeof *key);
  return kept && value && sp_map_put(map, &r->scratch, kept, sizeof *key, value);
}

// ---- arguments.c ----

// Gives a member's copy its edges. Those from outside become the cluster's arguments.
SP_MUST_USE sp_status *sp_wire_member(rewriter *r, const sp_node *node);
// The core of each piece of a checked TPUPartitioned* node, or NULL if piece i is on core i. Equal
// shardings give one address.
SP_MUST_USE sp_status *sp_order_of_pieces(rewriter *r, draft *owner, const sp_node *node,
                                          const int **out);

// ---- results.c ----

// Each appends what stands on the host for edges of the original graph.
SP_MUST_USE sp_status *sp_add_host_input(rewriter *r, sp_port port, sp_ports *inputs);
SP_MUST_USE sp_status *sp_add_host_controls(rewriter *r, const sp_nodes *controls, sp_nodes *out);
// Each makes the node's copy pass on outputs of a launch.
SP_MUST_USE sp_status *sp_wire_replicated_output(rewriter *r, const sp_node *node);
SP_MUST_USE sp_status *sp_wire_partitioned_output(rewriter *r, const sp_node *node);
