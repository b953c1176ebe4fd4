// The edges out of a cluster.
#include "rewrite/boundary.h"
#include "rewrite/draft.h"

// The first of the launch's outputs that carry a member's output, cut as `layout` says.
static sp_status *find_result(rewriter *r, sp_port port, const sp_sharding *layout, int *out) {
  const sp_tiling *tiling = &layout->tiling;
  draft *owner = fate_of(r, port.node)->draft;
  edge_key key = {port.node->id, port.index, *tiling, layout->core_of_piece};
  const int *known = sp_map_get(&owner->results, &key, sizeof key);
  *out = known ? *known : owner->output_types.count;
  if (known) return NULL;
  if (sp_dtype_in(sp_port_type(port), SP_OBJECTS))
    return sp_node_error(port.node, SP_UNIMPLEMENTED,
                         "a %s cannot leave a TPU cluster; return its value instead",
                         sp_dtype_name(sp_port_type(port)));

  sp_cluster *cluster = owner->cluster;
  int64_t count = cluster->placement.replica_count * tiling->piece_count;
  if (count > SP_MOST_LAUNCH_EDGES - *out)
    return sp_node_error(owner->launch, SP_INVALID_ARGUMENT, "it has more than %d outputs",
                         SP_MOST_LAUNCH_EDGES);
  for (int i = 0; i < count; i++)
    SP_TRY(allocated(SP_PUSH(r->arena, &owner->output_types, sp_port_type(port))));
  owner->launch->output_count = owner->output_types.count;
  owner->launch->output_types = owner->output_types.items;
  sp_port inside = {fate_of(r, port.node)->copy, port.index};
  return allocated(
      SP_PUSH(r->arena, &cluster->body.results, inside) &&
      SP_PUSH(r->arena, &cluster->results, (sp_cluster_result){*tiling, *out, *layout}) &&
      remember(r, &owner->results, &key, sp_arena_copy(&r->scratch, out, 1, sizeof *out)));
}

// An edge that leaves a cluster without a TPUReplicatedOutput reads replica 0.
sp_status *sp_add_host_input(rewriter *r, sp_port port, sp_ports *inputs) {
  const fate *source = fate_of(r, port.node);
  sp_port mapped = {source->draft ? source->draft->launch : source->copy, port.index};
  if (source->draft) SP_TRY(find_result(r, port, &(sp_sharding){sp_untiled}, &mapped.index));
  return allocated(SP_PUSH(r->arena, inputs, mapped));
}

sp_status *sp_add_host_controls(rewriter *r, const sp_nodes *controls, sp_nodes *out) {
  for (int i = 0; i < controls->count; i++) {
    const fate *source = fate_of(r, controls->items[i]);
    if (source->draft && controls->items[i] != source->draft->metadata)
      SP_TRY(allocated(SP_PUSH(r->arena, &source->draft->cluster->body.targets, source->copy)));
    if (!out->count || out->items[out->count - 1] != source->done)
      SP_TRY(allocated(SP_PUSH(r->arena, out, source->done)));
  }
  return NULL;
}

// Makes `copy` pass on the launch's outputs from `first` on, after `skipped` controls.
static sp_status *forward_outputs(rewriter *r, sp_node *copy, const draft *owner, int first,
                                  const sp_nodes *skipped) {
  become(r, copy, "IdentityN");
  for (int i = 0; i < copy->output_count; i++)
    SP_TRY(allocated(SP_PUSH(r->arena, &copy->inputs, (sp_port){owner->launch, first + i})));
  return sp_add_host_controls(r, skipped, &copy->controls);
}

// A TPUReplicatedOutput that no cluster node feeds passes on what the cluster would have.
static sp_status *bypass_cluster(rewriter *r, const sp_node *node, sp_port port) {
  sp_node *copy = fate_of(r, node)->copy;
  become(r, copy, "IdentityN");
  sp_placement placement = {node->output_count, 1};
  for (int replica = 0; replica < node->output_count; replica++) {
    sp_route route;
    SP_TRY(sp_route_input(port, &placement, replica, 0, &r->scratch, &route));
    SP_TRY(sp_add_host_input(r, route.source, &copy->inputs));
    SP_TRY(sp_add_host_controls(r, &route.controls, &copy->controls));
  }
  return NULL;
}

sp_status *sp_wire_replicated_output(rewriter *r, const sp_node *node) {
  sp_port port = node->inputs.items[0];
  sp_nodes skipped = {0};
  SP_TRY(sp_skip_identities(&port, &r->scratch, &skipped));
  const draft *owner = fate_of(r, port.node)->draft;
  if (!owner) return bypass_cluster(r, node, node->inputs.items[0]);
  if (node->output_count != owner->cluster->placement.replica_count)
    return sp_node_error(node, SP_INVALID_ARGUMENT,
                         "num_replicas is %d, but cluster '%s' has %d replicas", node->output_count,
                         owner->launch->name, owner->cluster->placement.replica_count);
  int first;
  SP_TRY(find_result(r, port, &(sp_sharding){sp_untiled}, &first));
  return forward_outputs(r, fate_of(r, node)->copy, owner, first, &skipped);
}

sp_status *sp_wire_partitioned_output(rewriter *r, const sp_node *node) {
  sp_port port = node->inputs.items[0];
  sp_nodes skipped = {0};
  int replica = 0, first;
  SP_TRY(sp_skip_identities(&port, &r->scratch, &skipped));
  if (is_op(port.node, "TPUReplicatedOutput")) {
    for (int i = 0; i < port.node->controls.count; i++)
      SP_TRY(allocated(SP_PUSH(&r->scratch, &skipped, port.node->controls.items[i])));
    replica = port.index;
    port = port.node->inputs.items[0];
    SP_TRY(sp_skip_identities(&port, &r->scratch, &skipped));
  }
  sp_node *copy = fate_of(r, node)->copy;
  draft *owner = fate_of(r, port.node)->draft;
  if (!owner) return sp_add_host_input(r, node->inputs.items[0], &copy->inputs);
  sp_sharding layout = {0};
  SP_TRY(sp_check_partitioning(node, &owner->cluster->placement, &r->scratch, &layout.tiling));
  SP_TRY(sp_order_of_pieces(r, owner, node, &layout.core_of_piece));
  SP_TRY(find_result(r, port, &layout, &first));
  return forward_outputs(r, copy, owner, first + replica * node->output_count, &skipped);
}
