#include "rewrite/clusters.h"

#include "rewrite/boundary.h"
#include "rewrite/encapsulated.h"
#include "rewrite/placement.h"

// The most inputs, and the most outputs, of one launch.
enum { MOST_EDGES = 1 << 24 };

// A cluster that is being formed. Its ports and nodes are the original graph's.
typedef struct {
  sp_cluster *cluster;
  sp_node *launch;
  const sp_node *metadata, *first_member;
  sp_ports inputs;
  sp_nodes controls;
  sp_map arguments; // edge_key to the body's parameter.
  sp_map results;   // edge_key to an int: the launch's first output for it.
  SP_VECTOR(sp_dtype) output_types;
} draft;

typedef struct {
  int64_t node, index;
  sp_tiling tiling;
} edge_key;

// What becomes of one node.
typedef struct {
  draft *draft;  // Its cluster.
  sp_node *copy; // In the cluster's body, or else on the host.
  sp_node *done; // The host node that stands for it as a control input.
} fate;

typedef struct {
  const sp_graph *graph;
  const sp_map *ops;
  sp_arena *arena, scratch;
  sp_graph *host;
  fate *fates; // By node id.
  sp_map drafts_by_name;
  SP_VECTOR(draft *) drafts;
} rewriter;

static sp_status *allocated(bool success) { return success ? NULL : sp_out_of_memory(); }

static fate *fate_of(const rewriter *r, const sp_node *node) { return &r->fates[node->id]; }

static bool is_op(const sp_node *node, const char *op_name) {
  return node->signature && sp_node_is(node, op_name);
}

static bool is_input_boundary(const sp_node *node) {
  return is_op(node, "TPUReplicatedInput") || sp_is_partitioned_input(node);
}

// Boundary ops lie outside their cluster, even when they carry its name.
static bool is_member(const sp_node *node) {
  return node->cluster_name && !is_input_boundary(node) && !sp_is_partitioned_output(node) &&
         !is_op(node, "TPUReplicatedOutput") && !is_op(node, "TPUCompilationResult");
}

static void become(const rewriter *r, sp_node *node, const char *op_name) {
  node->op_name = op_name;
  node->op = sp_map_get_name(r->ops, op_name);
  node->signature = NULL;
}

// A node like `original`, with no edges.
static sp_node *copy_node(const rewriter *r, sp_graph *graph, const sp_node *original) {
  sp_node *copy = sp_graph_add_node(graph, r->arena, original->name, original->op_name, 0);
  if (!copy) return NULL;
  int id = copy->id;
  *copy = *original;
  copy->id = id;
  copy->position = original->id;
  copy->inputs = (sp_ports){0};
  copy->controls = (sp_nodes){0};
  return copy;
}

// ---- Sorting nodes into clusters ----

static sp_status *find_draft(rewriter *r, const sp_node *member, draft **out) {
  const char *name = member->cluster_name;
  *out = sp_map_get_name(&r->drafts_by_name, name);
  if (*out) return NULL;
  draft *fresh = *out = SP_NEW(&r->scratch, draft, 1);
  sp_cluster *cluster = SP_NEW(r->arena, sp_cluster, 1);
  sp_node *launch = sp_graph_add_node(r->host, r->arena, name, SP_LAUNCH_OP, 0);
  if (!fresh || !cluster || !launch) return sp_out_of_memory();
  *fresh = (draft){cluster, launch, .first_member = member};
  *cluster = (sp_cluster){r->drafts.count, .placement = {1, 1}, .body.name = name};
  become(r, launch, SP_LAUNCH_OP);
  launch->cluster = cluster;
  launch->position = member->id;
  launch->stateful = true;
  return allocated(SP_PUSH(&r->scratch, &r->drafts, fresh) &&
                   sp_map_put_name(&r->drafts_by_name, &r->scratch, name, fresh));
}

static sp_status *adopt_metadata(rewriter *r, draft *owner, const sp_node *node) {
  if (owner->metadata)
    return sp_node_error(node, SP_INVALID_ARGUMENT,
                         "cluster '%s' already has the TPUReplicateMetadata '%s'",
                         node->cluster_name, owner->metadata->name);
  owner->cluster->soft_placement = sp_attr_bool(node, "allow_soft_placement");
  owner->metadata = node;
  return sp_at_node(sp_read_placement(node, r->arena, &owner->cluster->placement), node);
}

static sp_status *sort_node(rewriter *r, const sp_node *node) {
  fate *fate = fate_of(r, node);
  if (is_member(node)) {
    SP_TRY(find_draft(r, node, &fate->draft));
    sp_graph *body = &fate->draft->cluster->body;
    fate->done = fate->draft->launch;
    fate->copy = copy_node(r, body, node);
    if (!fate->copy) return sp_out_of_memory();
    if (is_op(node, "TPUReplicateMetadata")) return adopt_metadata(r, fate->draft, node);
    return allocated(!node->stateful || SP_PUSH(r->arena, &body->targets, fate->copy));
  }
  fate->done = fate->copy = copy_node(r, r->host, node);
  if (fate->copy && is_input_boundary(node)) {
    // The node itself cannot run on the host, but something may wait for its inputs.
    fate->done = sp_graph_add_node(r->host, r->arena, node->name, "NoOp", 0);
    if (fate->done) become(r, fate->done, "NoOp");
  }
  return allocated(fate->copy && fate->done);
}

static sp_status *check_has_metadata(const draft *owner) {
  const sp_node *member = owner->first_member;
  bool is_named =
      sp_find_attr(member, "_tpu_replicate") || sp_find_attr(member, "_replication_info");
  if (owner->metadata || !is_named) return NULL;
  return sp_node_error(member, SP_INVALID_ARGUMENT, "its cluster '%s' has no TPUReplicateMetadata",
                       member->cluster_name);
}

// ---- Edges into a cluster ----

static sp_status *add_pieces(rewriter *r, draft *owner, sp_port port, const sp_route *first,
                             int replicas) {
  int pieces = (int)first->tiling.piece_count;
  if ((int64_t)replicas * pieces > MOST_EDGES - owner->inputs.count)
    return sp_node_error(owner->launch, SP_INVALID_ARGUMENT, "it has more than %d inputs",
                         MOST_EDGES);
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
      .per_replica = route.replicated && !sp_is_packed(route.replicated),
      .is_variable = sp_port_type(port) == SP_RESOURCE,
      .is_packed_tile =
          route.partitioned && sp_is_packed(route.partitioned) && route.tiling.piece_count > 1,
      .first_input = owner->inputs.count,
      .first_parameter = cluster->parameter_count,
  };
  SP_TRY(add_pieces(r, owner, port, &route,
                    argument.per_replica ? cluster->placement.replica_count : 1));
  cluster->parameter_count += (int)route.tiling.piece_count;
  *parameter =
      sp_graph_add_parameter(&cluster->body, r->arena, port.node->name, sp_port_type(port));
  return allocated(*parameter && SP_PUSH(r->arena, &cluster->arguments, argument));
}

static bool remember(rewriter *r, sp_map *map, const edge_key *key, void *value) {
  void *kept = sp_arena_copy(&r->scratch, key, 1, sizeof *key);
  return kept && value && sp_map_put(map, &r->scratch, kept, sizeof *key, value);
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

static sp_status *wire_member(rewriter *r, const sp_node *node) {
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

// ---- Edges out of a cluster ----

// The first of the launch's outputs that carry a member's output, cut as `tiling` says.
static sp_status *find_result(rewriter *r, sp_port port, const sp_tiling *tiling, int *out) {
  draft *owner = fate_of(r, port.node)->draft;
  edge_key key = {port.node->id, port.index, *tiling};
  const int *known = sp_map_get(&owner->results, &key, sizeof key);
  *out = known ? *known : owner->output_types.count;
  if (known) return NULL;
  if (sp_dtype_in(sp_port_type(port), SP_OBJECTS))
    return sp_node_error(port.node, SP_UNIMPLEMENTED,
                         "a %s cannot leave a TPU cluster; return its value instead",
                         sp_dtype_name(sp_port_type(port)));

  sp_cluster *cluster = owner->cluster;
  int64_t count = cluster->placement.replica_count * tiling->piece_count;
  if (count > MOST_EDGES - *out)
    return sp_node_error(owner->launch, SP_INVALID_ARGUMENT, "it has more than %d outputs",
                         MOST_EDGES);
  for (int i = 0; i < count; i++)
    SP_TRY(allocated(SP_PUSH(r->arena, &owner->output_types, sp_port_type(port))));
  owner->launch->output_count = owner->output_types.count;
  owner->launch->output_types = owner->output_types.items;
  sp_port inside = {fate_of(r, port.node)->copy, port.index};
  return allocated(
      SP_PUSH(r->arena, &cluster->body.results, inside) &&
      SP_PUSH(r->arena, &cluster->results, (sp_cluster_result){*tiling, *out}) &&
      remember(r, &owner->results, &key, sp_arena_copy(&r->scratch, out, 1, sizeof *out)));
}

// An edge that leaves a cluster without a TPUReplicatedOutput reads replica 0.
static sp_status *add_host_input(rewriter *r, sp_port port, sp_ports *inputs) {
  const fate *source = fate_of(r, port.node);
  sp_port mapped = {source->draft ? source->draft->launch : source->copy, port.index};
  if (source->draft) SP_TRY(find_result(r, port, &sp_untiled, &mapped.index));
  return allocated(SP_PUSH(r->arena, inputs, mapped));
}

static sp_status *add_host_controls(rewriter *r, const sp_nodes *controls, sp_nodes *out) {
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
  return add_host_controls(r, skipped, &copy->controls);
}

// A TPUReplicatedOutput that no cluster node feeds passes on what the cluster would have.
static sp_status *bypass_cluster(rewriter *r, const sp_node *node, sp_port port) {
  sp_node *copy = fate_of(r, node)->copy;
  become(r, copy, "IdentityN");
  sp_placement placement = {node->output_count, 1};
  for (int replica = 0; replica < node->output_count; replica++) {
    sp_route route;
    SP_TRY(sp_route_input(port, &placement, replica, 0, &r->scratch, &route));
    SP_TRY(add_host_input(r, route.source, &copy->inputs));
    SP_TRY(add_host_controls(r, &route.controls, &copy->controls));
  }
  return NULL;
}

static sp_status *wire_replicated_output(rewriter *r, const sp_node *node) {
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
  SP_TRY(find_result(r, port, &sp_untiled, &first));
  return forward_outputs(r, fate_of(r, node)->copy, owner, first, &skipped);
}

static sp_status *wire_partitioned_output(rewriter *r, const sp_node *node) {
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
  const draft *owner = fate_of(r, port.node)->draft;
  if (!owner) return add_host_input(r, node->inputs.items[0], &copy->inputs);
  sp_tiling tiling;
  SP_TRY(sp_check_partitioning(node, &owner->cluster->placement, &r->scratch, &tiling));
  SP_TRY(find_result(r, port, &tiling, &first));
  return forward_outputs(r, copy, owner, first + replica * node->output_count, &skipped);
}

// ---- The host ----

static sp_status *wire_launch(rewriter *r, const draft *owner, sp_node *launch) {
  for (int i = 0; i < owner->inputs.count; i++)
    SP_TRY(add_host_input(r, owner->inputs.items[i], &launch->inputs));
  return add_host_controls(r, &owner->controls, &launch->controls);
}

// TPUCompilationResult needs the launch's inputs, for their shapes, but must not wait for the
// launch.
static sp_status *wire_compilation_result(rewriter *r, const sp_node *node) {
  const sp_attr *name = sp_find_attr(node, "_tpu_compilation_status");
  const draft *owner = name ? sp_map_get_name(&r->drafts_by_name, name->strings->data) : NULL;
  sp_node *copy = fate_of(r, node)->copy;
  if (!owner) return add_host_controls(r, &node->controls, &copy->controls);
  become(r, copy, SP_COMPILE_OP);
  copy->cluster = owner->cluster;
  // It reports on the whole cluster, also on results that this step does not fetch.
  sp_graph *body = &owner->cluster->body;
  for (int i = 0; i < body->nodes.count; i++)
    SP_TRY(allocated(SP_PUSH(r->arena, &body->targets, body->nodes.items[i])));
  return wire_launch(r, owner, copy);
}

// The launch takes the node's inputs by argument, and gives its outputs by result.
static sp_status *wire_encapsulated(rewriter *r, const sp_node *node) {
  draft *owner;
  sp_node named = {.id = node->id, .cluster_name = node->name};
  SP_TRY(find_draft(r, &named, &owner));
  sp_cluster *cluster = owner->cluster;
  SP_TRY(sp_at_node(sp_read_encapsulated(node, r->arena, cluster, &owner->inputs), node));
  int replicas = cluster->placement.replica_count, results = cluster->results.count;
  sp_node *launch = owner->launch, *copy = fate_of(r, node)->copy;
  launch->output_count = node->output_count;
  launch->output_types = SP_NEW(r->arena, sp_dtype, node->output_count);
  if (!launch->output_types) return sp_out_of_memory();
  launch->controls = copy->controls;
  copy->controls = (sp_nodes){0};
  copy->attrs.count = 0; // Its function is not for the host.
  become(r, copy, "IdentityN");
  for (int i = 0; i < node->output_count; i++) {
    sp_port port = {launch, i % results * replicas + i / results};
    launch->output_types[port.index] = node->output_types[i];
    SP_TRY(allocated(SP_PUSH(r->arena, &copy->inputs, port)));
  }
  return allocated(SP_PUSH(r->arena, &copy->controls, launch));
}

static sp_status *wire_host_node(rewriter *r, const sp_node *node) {
  const fate *fate = fate_of(r, node);
  if (is_op(node, "TPUCompilationResult")) return wire_compilation_result(r, node);
  SP_TRY(add_host_controls(r, &node->controls, &fate->copy->controls));
  if (is_op(node, "TPUReplicatedOutput")) return wire_replicated_output(r, node);
  if (sp_is_partitioned_output(node)) return wire_partitioned_output(r, node);
  if (is_op(node, "_TPUReplicate")) return wire_encapsulated(r, node);
  for (int i = 0; i < node->inputs.count; i++)
    SP_TRY(add_host_input(r, node->inputs.items[i], &fate->copy->inputs));
  if (fate->done == fate->copy) return NULL;
  SP_TRY(add_host_controls(r, &node->controls, &fate->done->controls));
  for (int i = 0; i < node->inputs.count; i++)
    SP_TRY(allocated(
        SP_PUSH(r->arena, &fate->done->controls, fate_of(r, node->inputs.items[i].node)->done)));
  return NULL;
}

static sp_status *wire_interface(rewriter *r) {
  const sp_graph *graph = r->graph;
  for (int i = 0; i < graph->parameters.count; i++)
    SP_TRY(allocated(
        SP_PUSH(r->arena, &r->host->parameters, fate_of(r, graph->parameters.items[i])->copy)));
  for (int i = 0; i < graph->results.count; i++)
    SP_TRY(add_host_input(r, graph->results.items[i], &r->host->results));
  return add_host_controls(r, &graph->targets, &r->host->targets);
}

static sp_status *rewrite(rewriter *r) {
  const sp_nodes *nodes = &r->graph->nodes;
  r->host = SP_NEW(r->arena, sp_graph, 1);
  r->fates = SP_NEW(&r->scratch, fate, nodes->count);
  if (!r->host || !r->fates) return sp_out_of_memory();
  r->host->name = r->graph->name;

  for (int i = 0; i < nodes->count; i++) SP_TRY(sort_node(r, nodes->items[i]));
  for (int i = 0; i < r->drafts.count; i++) SP_TRY(check_has_metadata(r->drafts.items[i]));
  for (int i = 0; i < nodes->count; i++)
    if (r->fates[i].draft) SP_TRY(wire_member(r, nodes->items[i]));
  for (int i = 0; i < r->drafts.count; i++) {
    const draft *owner = r->drafts.items[i];
    if (owner->metadata)
      SP_TRY(sp_at_node(sp_read_padding_map(owner->metadata, r->arena, owner->cluster),
                        owner->metadata));
  }
  for (int i = 0; i < nodes->count; i++)
    if (!r->fates[i].draft) SP_TRY(wire_host_node(r, nodes->items[i]));
  for (int i = 0; i < r->drafts.count; i++)
    SP_TRY(wire_launch(r, r->drafts.items[i], r->drafts.items[i]->launch));
  SP_TRY(wire_interface(r));

  for (int i = 0; i < r->drafts.count; i++)
    if (!r->drafts.items[i]->cluster->is_function)
      SP_TRY(sp_graph_finish(&r->drafts.items[i]->cluster->body));
  return sp_annotate(sp_graph_finish(r->host), "a TPU cluster cannot wait for its own results");
}

sp_status *sp_form_clusters(const sp_graph *graph, const sp_map *ops, sp_arena *arena,
                            const sp_graph **out, int *cluster_count) {
  rewriter r = {.graph = graph, .ops = ops, .arena = arena};
  bool has_work = graph->cluster_members.count;
  for (int i = 0; i < graph->nodes.count && !has_work; i++)
    has_work = is_op(graph->nodes.items[i], "TPUReplicatedOutput") ||
               is_op(graph->nodes.items[i], "_TPUReplicate");
  sp_status *status = has_work ? rewrite(&r) : NULL;
  *out = has_work ? r.host : graph;
  *cluster_count = r.drafts.count;
  sp_arena_free(&r.scratch);
  return status;
}
