// _TPUReplicate: a cluster that TensorFlow has already turned into one node and a function.
#pragma once

#include "graph/cluster.h"

// Fills in the cluster, and lists the node's inputs in the order that its launch takes them.
SP_MUST_USE sp_status *sp_read_encapsulated(const sp_node *node, sp_arena *arena,
                                            sp_cluster *cluster, sp_ports *inputs);
