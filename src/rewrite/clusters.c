#include "rewrite/clusters.h"

#include "rewrite/draft.h"
#include "rewrite/encapsulated.h"
#include "rewrite/flatten.h"
#include "rewrite/placement.h"

// ---- Sorting nodes into clusters ----

static bool is_input_boundary(const sp_node *node) {
  return is_op(node, "TPUReplicatedInput") || sp_is_partitioned_input(node);
}

// Boundary ops lie outside their cluster, even when they carry its name.
static bool is_member(const sp_node *node) {
  return node->cluster_name && !is_input_boundary(node) && !sp_is_partitioned_output(node) &&
         !is_op(node, "TPUReplicatedOutput") && !is_op(node, "TPUCompilationResult");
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

// ---- The host ----

static sp_status *wire_launch(rewriter *r, const draft *owner, sp_node *launch) {
  for (int i = 0; i < owner->inputs.count; i++)
    SP_TRY(sp_add_host_input(r, owner->inputs.items[i], &launch->inputs));
  return sp_add_host_controls(r, &owner->controls, &launch->controls);
}

// TPUCompilationResult needs the launch's inputs, for their shapes, but must not wait for the
// launch.
static sp_status *wire_compilation_result(rewriter *r, const sp_node *node) {
  const sp_attr *name = sp_find_attr(node, "_tpu_compilation_status");
  const draft *owner = name ? sp_map_get_name(&r->drafts_by_name, name->strings->data) : NULL;
  sp_node *copy = fate_of(r, node)->copy;
  if (!owner) return sp_add_host_controls(r, &node->controls, &copy->controls);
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
  SP_TRY(sp_add_host_controls(r, &node->controls, &fate->copy->controls));
  if (is_op(node, "TPUReplicatedOutput")) return sp_wire_replicated_output(r, node);
  if (sp_is_partitioned_output(node)) return sp_wire_partitioned_output(r, node);
  if (is_op(node, "_TPUReplicate")) return wire_encapsulated(r, node);
  for (int i = 0; i < node->inputs.count; i++)
    SP_TRY(sp_add_host_input(r, node->inputs.items[i], &fate->copy->inputs));
  if (fate->done == fate->copy) return NULL;
  SP_TRY(sp_add_host_controls(r, &node->controls, &fate->done->controls));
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
    SP_TRY(sp_add_host_input(r, graph->results.items[i], &r->host->results));
  return sp_add_host_controls(r, &graph->targets, &r->host->targets);
}

static sp_status *flatten(rewriter *r) {
  sp_cluster **clusters = SP_NEW(&r->scratch, sp_cluster *, r->drafts.count);
  if (!clusters) return sp_out_of_memory();
  for (int i = 0; i < r->drafts.count; i++) clusters[i] = r->drafts.items[i]->cluster;
  return sp_flatten_clusters(r->host, clusters, r->drafts.count, r->arena);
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
    if (r->fates[i].draft) SP_TRY(sp_wire_member(r, nodes->items[i]));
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

  if (r->partitions) SP_TRY(flatten(r));
  for (int i = 0; i < r->drafts.count; i++)
    if (!r->drafts.items[i]->cluster->is_function)
      SP_TRY(sp_graph_finish(&r->drafts.items[i]->cluster->body));
  return sp_annotate(sp_graph_finish(r->host), "a TPU cluster cannot wait for its own results");
}

sp_status *sp_form_clusters(const sp_graph *graph, const sp_map *ops, sp_settings settings,
                            sp_arena *arena, const sp_graph **out, int *cluster_count) {
  rewriter r = {.graph = graph,
                .ops = ops,
                .arena = arena,
                .partitions = sp_optimises(settings, SP_OPT_PARTITION)};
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
