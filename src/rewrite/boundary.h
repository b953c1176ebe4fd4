// Following an edge through the ops at a cluster's boundary, to the host's tensors.
#pragma once

#include "graph/cluster.h"

// Where one piece of one replica's argument comes from.
typedef struct sp_route {
  sp_port source;
  const sp_node *replicated, *partitioned; // The boundary ops on the way, or NULL.
  sp_tiling tiling;
  sp_nodes controls; // Of the nodes that the route skips.
} sp_route;

// `port` enters a cluster. TPUReplicatedInput and TPUPartitionedInput may nest either way round.
SP_MUST_USE sp_status *sp_route_input(sp_port port, const sp_placement *placement, int replica,
                                      int piece, sp_arena *arena, sp_route *out);

// Whether two pieces of an argument are cut and replicated alike.
SP_MUST_USE sp_status *sp_check_routes_agree(const sp_route *first, const sp_route *other);

// Checks a TPUPartitioned* node against its cluster.
SP_MUST_USE sp_status *sp_check_partitioning(const sp_node *node, const sp_placement *placement,
                                             sp_arena *arena, sp_tiling *out);

// These check a TPUPartitioned* node and a TPUReplicatedInput. They follow no edge, and leave
// naming the node to the caller.
SP_MUST_USE sp_status *sp_fit_partitioning(const sp_node *node, int cores, sp_arena *arena,
                                           sp_tiling *out);
SP_MUST_USE sp_status *sp_fit_replication(const sp_node *node, int replicas);

// Skips the host's Identity nodes, and adds their controls to the list.
SP_MUST_USE sp_status *sp_skip_identities(sp_port *port, sp_arena *arena, sp_nodes *controls);
