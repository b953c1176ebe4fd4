#include "rewrite/encapsulated.h"

#include "rewrite/placement.h"

// The node's inputs are each replica's in turn, and then all that the replicas share.
static sp_status *add_arguments(const sp_node *node, int per_replica, sp_arena *arena,
                                sp_cluster *cluster, sp_ports *inputs) {
  int replicas = cluster->placement.replica_count;
  for (int i = 0; i < cluster->body.parameters.count; i++) {
    const sp_node *parameter = cluster->body.parameters.items[i];
    sp_cluster_argument argument = {parameter,
                                    sp_untiled,
                                    .per_replica = i < per_replica,
                                    .is_variable = parameter->output_types[0] == SP_RESOURCE,
                                    .is_broadcast = i >= per_replica,
                                    .first_input = inputs->count,
                                    .first_parameter = i,
                                    .layout = {sp_untiled}};
    for (int replica = 0; replica < (argument.per_replica ? replicas : 1); replica++) {
      int input = i + (argument.per_replica ? replica : replicas - 1) * per_replica;
      if (!SP_PUSH(arena, inputs, node->inputs.items[input])) return sp_out_of_memory();
    }
    if (!SP_PUSH(arena, &cluster->arguments, argument)) return sp_out_of_memory();
  }
  cluster->parameter_count = cluster->arguments.count;
  return NULL;
}

sp_status *sp_read_encapsulated(const sp_node *node, sp_arena *arena, sp_cluster *cluster,
                                sp_ports *inputs) {
  SP_TRY(sp_read_placement(node, arena, &cluster->placement));
  cluster->body = *sp_attr_func(node, "computation");
  cluster->is_function = true;
  cluster->soft_placement = sp_attr_bool(node, "allow_soft_placement");

  int replicas = cluster->placement.replica_count, results = cluster->body.results.count;
  int64_t distributed = sp_attr_int(node, "num_distributed_variables");
  int64_t listed = sp_input_range(node, "inputs").count;
  int per_replica =
      distributed >= 0 && distributed <= listed ? (int)((listed - distributed) / replicas) : -1;
  if (per_replica < 0 || node->output_count != (int64_t)replicas * results ||
      node->inputs.count != cluster->body.parameters.count + (int64_t)per_replica * (replicas - 1))
    return sp_error(SP_INVALID_ARGUMENT,
                    "its %d inputs and %d outputs do not fit %d replicas of function '%s'",
                    node->inputs.count, node->output_count, replicas, cluster->body.name);
  SP_TRY(add_arguments(node, per_replica, arena, cluster, inputs));
  for (int i = 0; i < results; i++)
    if (!SP_PUSH(arena, &cluster->results,
                 (sp_cluster_result){sp_untiled, i * replicas, {sp_untiled}}))
      return sp_out_of_memory();
  return sp_read_padding_map(node, arena, cluster);
}
