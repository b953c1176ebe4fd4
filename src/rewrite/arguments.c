// The edges into a cluster.
#include "rewrite/boundary.h"
#include "rewrite/draft.h"

sp_status *sp_order_of_pieces(rewriter *r, draft *owner, const sp_node *node, const int **out) {
  const sp_bytes *annotation = sp_sharding_annotation(node);
  sp_tiling tiling;
  *out = NULL;
  SP_TRY(sp_tiling_of_node(node, &tiling));
  if (!annotation || !annotation->size || !tiling.axis_count) return NULL;
  *out = sp_map_get(&owner->orders, annotation->data, annotation->size);
  if (*out) return NULL;
  sp_sharding sharding;
  SP_TRY(sp_parse_sharding(*annotation, owner->cluster->placement.cores_per_replica, r->arena,
                           &sharding));
  *out = sharding.core_of_piece;
  return allocated(!*out || sp_map_put(&owner->orders, &r->scratch, annotation->data,
                                       annotation->size, (void *)*out));
}

static sp_status *add_pieces(rewriter *r, draft *owner, sp_port port, const sp_route *first,
                             int replicas) {
  int pieces = (int)first->tiling.piece_count;
  if ((int64_t)replicas * pieces > SP_MOST_LAUNCH_EDGES - owner->inputs.count)
    return sp_node_error(owner->launch, SP_INVALID_ARGUMENT, "it has more than %d inputs",
                         SP_MOST_LAUNCH_EDGES);
  for (int i = 0; i < replicas * pieces; i++) {
    sp_route route;
    SP_TRY(sp_route_input(port, &owner->cluster->placement, i / pieces, i % pieces, &r->scratch,
                          &route));
    SP_TRY(sp_check_routes_agree(first, &route));
    SP_TRY(allocated(SP_PUSH(&r->scratch, &owner->inputs, route.source)));
    // TPUStrategy makes boundary ops while it traces the cluster, so they can hang on its nodes.
    for (int c = 0; c < route.controls.count; c++)
      if (fate_of(r, route.controls.items[c])->draft != owner)
        SP_TRY(allocated(SP_PUSH(&r->scratch, &owner->controls, route.controls.items[c])));
  }
  return NULL;
}

static sp_status *add_argument(rewriter *r, draft *owner, sp_port port, sp_node **parameter) {
  sp_cluster *cluster = owner->cluster;
  sp_route route;
  SP_TRY(sp_route_input(port, &cluster->placement, 0, 0, &r->scratch, &route));
  sp_cluster_argument argument = {
      .source = route.replicated ? route.replicated : port.node,
      .tiling = route.tiling,
      .layout.tiling = route.tiling,
      .per_replica = route.replicated && !sp_is_packed(route.replicated),
      .is_variable = sp_port_type(port) == SP_RESOURCE,
      .is_packed_tile =
          route.partitioned && sp_is_packed(route.partitioned) && route.tiling.piece_count > 1,
      .first_input = owner->inputs.count,
      .first_parameter = cluster->parameter_count,
  };
  argument.is_broadcast = !argument.per_replica;
  if (route.partitioned)
    SP_TRY(sp_order_of_pieces(r, owner, route.partitioned, &argument.layout.core_of_piece));
  SP_TRY(add_pieces(r, owner, port, &route,
                    argument.per_replica ? cluster->placement.replica_count : 1));
  cluster->parameter_count += (int)route.tiling.piece_count;
  *parameter =
      sp_graph_add_parameter(&cluster->body, r->arena, port.node->name, sp_port_type(port));
  return allocated(*parameter && SP_PUSH(r->arena, &cluster->arguments, argument));
}

static sp_status *port_in_body(rewriter *r, draft *owner, sp_port port, sp_port *out) {
  if (fate_of(r, port.node)->draft == owner) {
    *out = (sp_port){fate_of(r, port.node)->copy, port.index};
    return NULL;
  }
  edge_key key = {port.node->id, port.index};
  *out = (sp_port){sp_map_get(&owner->arguments, &key, sizeof key), 0};
  if (out->node) return NULL;
  SP_TRY(add_argument(r, owner, port, &out->node));
  return allocated(remember(r, &owner->arguments, &key, out->node));
}

sp_status *sp_wire_member(rewriter *r, const sp_node *node) {
  draft *owner = fate_of(r, node)->draft;
  sp_node *copy = fate_of(r, node)->copy;
  for (int i = 0; i < node->inputs.count; i++) {
    sp_port port;
    SP_TRY(port_in_body(r, owner, node->inputs.items[i], &port));
    SP_TRY(allocated(SP_PUSH(r->arena, &copy->inputs, port)));
  }
  for (int i = 0; i < node->controls.count; i++) {
    sp_node *control = node->controls.items[i];
    if (fate_of(r, control)->draft != owner)
      SP_TRY(allocated(SP_PUSH(&r->scratch, &owner->controls, control)));
    else if (control != owner->metadata)
      SP_TRY(allocated(SP_PUSH(r->arena, &copy->controls, fate_of(r, control)->copy)));
  }
  return NULL;
}
