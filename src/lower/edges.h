// Where whole tensors meet the pieces that a launch gives and takes.
#pragma once

#include "graph/cluster.h"
#include "ir/tiles.h"

// Unless the cluster is flattened, each piece is a parameter or result, and the program joins and
// cuts them. If it is, the program takes and gives whole tensors, and the partitioner is told their
// tiles.
typedef struct sp_edges {
  sp_builder *builder;
  int cores;    // Of each replica; 0 unless the cluster is flattened.
  bool gathers; // Tensors are to be whole on every core as long as they are in the cluster.
  SP_VECTOR(sp_tiles) parameters, results;
} sp_edges;

// Adds the next argument's parameters. Without `has_value` they are placeholders, and it gives
// NULL.
sp_value sp_take_argument(sp_edges *edges, const sp_cluster_argument *argument, bool has_value);
// Adds the last parameter, which seeds the random streams.
sp_value sp_take_seed(sp_edges *edges);
// Every axis must divide exactly.
void sp_give_result(sp_edges *edges, sp_value whole, const sp_sharding *layout);
