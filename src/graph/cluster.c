#include "graph/cluster.h"

sp_placement sp_stated_placement(const sp_cluster *cluster) {
  sp_placement stated = cluster->placement;
  if (!stated.spmd_cores) return stated;
  stated.cores_per_replica = stated.spmd_cores;
  stated.replica_count /= stated.spmd_cores;
  return stated;
}

bool sp_is_marked_outside(const sp_node *node, bool caller_is_marked) {
  return caller_is_marked || sp_find_attr(node, "_xla_outside_compilation");
}

static bool makes_strings(const sp_node *node) {
  for (int i = 0; i < node->output_count; i++) {
    // A loop only hands on a string that it was given.
    bool is_handed_on = sp_find_attr(node, "body") && i < node->inputs.count;
    if (node->output_types[i] == SP_STRING && !is_handed_on) return true;
  }
  return false;
}

bool sp_runs_outside(const sp_node *node, bool caller_is_marked, bool soft_placement) {
  const sp_op *op = node->op;
  if (!op || (op->flags & SP_OP_TRANSPARENT)) return false;
  if (op->flags & (SP_OP_CALLS_HOST | SP_OP_CLUSTER_ONLY)) return op->flags & SP_OP_CALLS_HOST;
  if (sp_is_marked_outside(node, caller_is_marked)) return true;
  return soft_placement && (!op->lower || makes_strings(node));
}
