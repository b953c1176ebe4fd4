#include "rewrite/boundary.h"

#include <inttypes.h>

static sp_status *add_controls_of(const sp_node *node, sp_arena *arena, sp_nodes *controls) {
  for (int i = 0; i < node->controls.count; i++)
    if (!SP_PUSH(arena, controls, node->controls.items[i])) return sp_out_of_memory();
  return NULL;
}

static bool is_host_identity(const sp_node *node) {
  return !node->cluster_name && node->signature && sp_node_is(node, "Identity");
}

sp_status *sp_skip_identities(sp_port *port, sp_arena *arena, sp_nodes *controls) {
  for (; is_host_identity(port->node); *port = port->node->inputs.items[0])
    SP_TRY(add_controls_of(port->node, arena, controls));
  return NULL;
}

static sp_status *check_against_sharding(const sp_node *node, const sp_tiling *tiling, int cores,
                                         sp_arena *arena) {
  const sp_bytes *annotation = sp_sharding_annotation(node);
  if (!annotation || !tiling->axis_count) return NULL;
  sp_sharding sharding;
  SP_TRY(sp_parse_sharding(*annotation, cores, arena, &sharding));
  for (int axis = 0; axis < sharding.tiling.least_rank; axis++)
    if (sharding.tiling.parts[axis] != sp_parts_along(tiling, axis))
      return sp_error(SP_INVALID_ARGUMENT,
                      "it cuts axis %d into %" PRId64 " parts, but its _XlaSharding into %" PRId64,
                      axis, sp_parts_along(tiling, axis), sharding.tiling.parts[axis]);
  return NULL;
}

sp_status *sp_fit_partitioning(const sp_node *node, int cores, sp_arena *arena, sp_tiling *out) {
  SP_TRY(sp_tiling_of_node(node, out));
  // TensorFlow's shape function allows an empty partition_dims only one split, whatever the cores.
  bool is_one_copy = !out->axis_count && out->piece_count == 1 &&
                     (sp_is_packed(node) || sp_is_partitioned_output(node));
  if (out->piece_count != cores && !is_one_copy)
    return sp_error(SP_INVALID_ARGUMENT,
                    "it has %" PRId64 " partitions, but its cluster has %d cores per replica",
                    out->piece_count, cores);
  return check_against_sharding(node, out, cores, arena);
}

sp_status *sp_check_partitioning(const sp_node *node, const sp_placement *placement,
                                 sp_arena *arena, sp_tiling *out) {
  return sp_at_node(sp_fit_partitioning(node, placement->cores_per_replica, arena, out), node);
}

sp_status *sp_fit_replication(const sp_node *node, int replicas) {
  if (sp_is_packed(node) && node->inputs.count != 1)
    return sp_error(SP_INVALID_ARGUMENT, "is_packed needs exactly 1 input, but there are %d",
                    node->inputs.count);
  if (!sp_is_packed(node) && node->inputs.count != replicas)
    return sp_error(SP_INVALID_ARGUMENT,
                    "it has %d inputs, but its cluster has %d replicas and needs one for each",
                    node->inputs.count, replicas);
  return NULL;
}

sp_status *sp_route_input(sp_port port, const sp_placement *placement, int replica, int piece,
                          sp_arena *arena, sp_route *out) {
  *out = (sp_route){.source = port, .tiling = sp_untiled};
  for (;;) {
    int controls_before = out->controls.count, operand;
    SP_TRY(sp_skip_identities(&port, arena, &out->controls));
    const sp_node *node = port.node;
    if (!out->replicated && node->signature && sp_node_is(node, "TPUReplicatedInput")) {
      SP_TRY(sp_at_node(sp_fit_replication(node, placement->replica_count), node));
      out->replicated = node;
      operand = replica;
    } else if (!out->partitioned && sp_is_partitioned_input(node)) {
      // The sharding is the same for every piece, so reading it once keeps the cost linear.
      SP_TRY(piece ? sp_at_node(sp_tiling_of_node(node, &out->tiling), node)
                   : sp_check_partitioning(node, placement, arena, &out->tiling));
      out->partitioned = node;
      operand = piece < out->tiling.piece_count ? piece : 0;
    } else {
      out->controls.count = controls_before; // These identities stay on the host.
      return NULL;
    }
    SP_TRY(add_controls_of(node, arena, &out->controls));
    port = out->source = node->inputs.items[sp_is_packed(node) ? 0 : operand];
  }
}

static bool same_sharding(const sp_node *a, const sp_node *b) {
  const sp_bytes *first = sp_sharding_annotation(a), *second = sp_sharding_annotation(b);
  return !first || !second || sp_bytes_equal(*first, *second);
}

static bool same_packing(const sp_node *a, const sp_node *b) {
  return a && b ? sp_is_packed(a) == sp_is_packed(b) : a == b;
}

sp_status *sp_check_routes_agree(const sp_route *first, const sp_route *other) {
  if (same_packing(first->replicated, other->replicated) &&
      same_packing(first->partitioned, other->partitioned) &&
      sp_same_tiling(&first->tiling, &other->tiling) &&
      (!first->partitioned || same_sharding(first->partitioned, other->partitioned)))
    return NULL;
  return sp_node_error(first->replicated ? first->replicated : first->partitioned,
                       SP_INVALID_ARGUMENT,
                       "'%s' and '%s' must be partitioned, packed and sharded alike",
                       first->source.node->name, other->source.node->name);
}
