// A TPU cluster after the rewrite: one replica's graph, and how a launch node's edges reach it.
#pragma once

#include "graph/tiling.h"

enum { SP_MAX_CORES = 1 << 16 };
// The most inputs, and the most outputs, of one launch.
enum { SP_MOST_LAUNCH_EDGES = 1 << 24 };

// The rows of the nodes that run a cluster and that only compile it.
#define SP_LAUNCH_OP "_TPULaunch"
#define SP_COMPILE_OP "_TPUCompileOnly"

// One parameter of the body. Its pieces are the launch's inputs from `first_input` on, by replica
// and then by piece, and the compiled program's parameters from `first_parameter` on.
typedef struct sp_cluster_argument {
  const sp_node *source; // For messages.
  sp_tiling tiling;
  bool per_replica; // Otherwise the inputs are one replica's, and all replicas share them.
  bool is_variable;
  bool is_broadcast;   // The graph gives each of its own replicas the same value.
  bool is_packed_tile; // One operand stands for tiles that a write would make differ.
  int first_input, first_parameter;
  sp_sharding layout; // As the graph states it. Unless the cluster is flattened, it has `tiling`.
} sp_cluster_argument;

// One result of the body. Its pieces are the launch's outputs from `first_output` on, by replica
// and then by piece.
typedef struct sp_cluster_result {
  sp_tiling tiling;
  int first_output;
  sp_sharding layout; // The same.
} sp_cluster_result;

// What TPUReplicateMetadata says.
typedef struct sp_placement {
  int replica_count, cores_per_replica;
  const int *core_ids; // [replica][logical core], or NULL without a device assignment.
  int system_cores;    // The size of the graph's own topology, or 0.
  bool asks_for_spmd;
  // Not 0 once the cluster is flattened: each of the graph's replicas has become this many, of one
  // core each. See rewrite/flatten.h.
  int spmd_cores;
} sp_placement;

// One entry of padding_map: an argument's true size along an axis is another argument.
typedef struct sp_padding {
  int argument, axis, size_argument;
} sp_padding;

typedef struct sp_cluster {
  int index; // Among the clusters of its graph.
  sp_placement placement;
  sp_graph body;
  bool is_function; // The body is a function's, and shares its nodes.
  SP_VECTOR(sp_cluster_argument) arguments;
  SP_VECTOR(sp_cluster_result) results;
  bool soft_placement; // Ops that a core cannot run move to the host.
  SP_VECTOR(sp_padding) paddings;
  int parameter_count; // The pieces of all arguments.
} sp_cluster;

// The replicas and cores that the graph asked for, whether or not the cluster is flattened.
sp_placement sp_stated_placement(const sp_cluster *cluster);

// The host calls of a partitioned replica are made by its logical core 0. The others get zeros.
static inline bool sp_makes_host_calls(const sp_cluster *cluster, int replica) {
  return !cluster->placement.spmd_cores || replica % cluster->placement.spmd_cores == 0;
}

// Whether the participants of a flattened cluster get different tiles of the argument.
static inline bool sp_deals_tiles(const sp_cluster_argument *argument) {
  return argument->per_replica && argument->layout.tiling.axis_count &&
         argument->layout.tiling.piece_count > argument->tiling.piece_count;
}

static inline int sp_input_of_piece(const sp_cluster_argument *argument, int replica, int piece) {
  int row = argument->per_replica ? replica : 0;
  return argument->first_input + row * (int)argument->tiling.piece_count + piece;
}

// Whether the node, or the call that it is part of, is marked for outside compilation.
bool sp_is_marked_outside(const sp_node *node, bool caller_is_marked);
// Whether a node of a cluster is run by the host, whatever its inputs turn out to be.
bool sp_runs_outside(const sp_node *node, bool caller_is_marked, bool soft_placement);
