#include "rewrite/control_flow.h"

#include "graph/tiling.h"
#include "rewrite/flow/outline.h"

// TPUStrategy makes boundary ops while it traces a cluster, so they can hang on a pivot inside it.
// They belong to the host, and must not follow that pivot into a loop or branch.
static void detach_boundary_op(sp_node *node) {
  if (!sp_node_is(node, "TPUReplicatedInput") && !sp_is_partitioned_input(node)) return;
  int kept = 0;
  for (int i = 0; i < node->controls.count; i++) {
    sp_node *control = node->controls.items[i];
    if (!control->cluster_name || sp_node_is(control, "TPUReplicateMetadata"))
      node->controls.items[kept++] = control;
  }
  node->controls.count = kept;
}

// Where a loop's gradient saves a predicate, TensorFlow forgets to put the stack in the cluster.
static void adopt_stacks(const sp_node *node) {
  for (int i = 0; node->cluster_name && i < node->inputs.count; i++) {
    sp_node *source = node->inputs.items[i].node;
    if (!source->cluster_name && sp_node_is(source, "StackV2"))
      source->cluster_name = node->cluster_name;
  }
}

sp_status *sp_structure_control_flow(sp_graph *graph, const sp_map *ops, sp_arena *arena) {
  bool has_work = false;
  for (int i = 0; i < graph->nodes.count && !has_work; i++)
    has_work = sp_role_of(graph->nodes.items[i]) != SP_ORDINARY;
  if (!has_work) return NULL;

  for (int i = 0; i < graph->nodes.count; i++) {
    detach_boundary_op(graph->nodes.items[i]);
    adopt_stacks(graph->nodes.items[i]);
  }
  sp_outliner outliner = {ops, arena};
  sp_status *status = sp_outline_loops(&outliner, graph);
  if (!status) status = sp_outline_conditionals(&outliner, graph);
  sp_arena_free(&outliner.scratch);
  return status;
}
