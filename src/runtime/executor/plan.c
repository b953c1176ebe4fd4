#include "runtime/executor/plan.h"

#include <limits.h>

#include "base/numbers.h"
#include "lower/flow/control.h"
#include "rewrite/clusters.h"
#include "runtime/launch/arguments.h"
#include "runtime/launch/program_cache.h"
#include "runtime/pod/placement/destinations.h"
#include "runtime/runtime.h"

static sp_planned_node *source_of_edge(const sp_host_plan *plan, const sp_node *node, int edge) {
  return &plan->nodes[sp_source_of_edge(node, edge)->id];
}

static bool is_free_constant(const sp_node *node) {
  return node->op && node->op->lower == sp_lower_const && !sp_edge_count(node) &&
         sp_attr_tensor(node, "value")->type.dtype == node->output_types[0];
}

// A dataset that is serialised and then parsed is that dataset, which keeps its blueprint this way.
static bool parses_a_dataset_again(const sp_node *node) {
  if (!sp_node_is(node, "DatasetFromGraph")) return false;
  const sp_node *source = node->inputs.items[0].node;
  return sp_node_is(source, "DatasetToGraph") || sp_node_is(source, "DatasetToGraphV2");
}

static bool is_passage(const sp_node *node) {
  if (!node->op || node->op->lower != sp_lower_identity || node->output_count > node->inputs.count)
    return false;
  for (int i = 0; i < node->output_count; i++)
    if (sp_port_type(node->inputs.items[i]) != node->output_types[i]) return false;
  return true;
}

static sp_status *count_edges(sp_host_plan *plan) {
  for (int id = 0; id < plan->graph->nodes.count; id++) {
    const sp_node *node = plan->graph->nodes.items[id];
    sp_planned_node *planned = &plan->nodes[id];
    if (node->output_count > INT_MAX - plan->value_count) return sp_out_of_memory();
    planned->node = node;
    planned->first_value = plan->value_count;
    planned->is_given = node->is_parameter || is_free_constant(node);
    planned->is_passage = is_passage(node) || parses_a_dataset_again(node);
    planned->is_slow = node->op && (node->op->flags & SP_OP_SLOW);
    plan->value_count += node->output_count;
    plan->input_count += node->inputs.count;
    plan->may_block |= planned->is_slow;
    for (int edge = 0; edge < sp_edge_count(node); edge++)
      source_of_edge(plan, node, edge)->successor_count++;
  }
  return NULL;
}

// Its sources come before it, so they have been linked.
static sp_status *link_node(sp_host_plan *plan, sp_planned_node *planned, sp_arena *arena) {
  const sp_node *node = planned->node;
  planned->successors = SP_NEW(arena, int, planned->successor_count);
  planned->input_values = SP_NEW(arena, int, node->inputs.count);
  if (!planned->successors || !planned->input_values) return sp_out_of_memory();
  planned->successor_count = 0;
  for (int edge = 0; edge < sp_edge_count(node); edge++) {
    sp_planned_node *source = source_of_edge(plan, node, edge);
    if (source->is_given) continue;
    source->successors[source->successor_count++] = node->id;
    plan->edge_counts[node->id]++;
  }
  for (int i = 0; i < node->inputs.count; i++) {
    planned->input_values[i] = sp_value_of(plan, node->inputs.items[i]);
    plan->read_counts[planned->input_values[i]] += !planned->is_passage;
  }

  if (parses_a_dataset_again(node))
    planned->input_values[0] = plan->nodes[node->inputs.items[0].node->id].input_values[0];

  if (planned->is_given) {
    plan->read_counts[planned->first_value]++;
    if (!node->is_parameter) plan->constants[planned->first_value] = sp_attr_tensor(node, "value");
  } else if (!plan->edge_counts[node->id] && !SP_PUSH(arena, &plan->first_nodes, node->id)) {
    return sp_out_of_memory();
  }
  return NULL;
}

static sp_status *link_nodes(sp_host_plan *plan, sp_arena *arena) {
  const sp_graph *graph = plan->graph;
  plan->constants = SP_NEW(arena, sp_tensor *, plan->value_count);
  plan->read_counts = SP_NEW(arena, int, plan->value_count);
  plan->edge_counts = SP_NEW(arena, int, graph->nodes.count);
  plan->result_values = SP_NEW(arena, int, graph->results.count);
  if (!plan->result_values || !plan->constants || !plan->read_counts || !plan->edge_counts)
    return sp_out_of_memory();
  for (int id = 0; id < graph->nodes.count; id++) SP_TRY(link_node(plan, &plan->nodes[id], arena));
  for (int i = 0; i < graph->results.count; i++)
    plan->read_counts[plan->result_values[i] = sp_value_of(plan, graph->results.items[i])]++;
  return NULL;
}

static sp_status *plan_functions_of(sp_runtime *runtime, const sp_node *node, sp_host_plan *caller,
                                    sp_arena *arena) {
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++) {
      sp_graph *function = attr->funcs[j];
      if (!function) continue;
      sp_arena *home = function->is_outlined ? arena : &runtime->arena;
      SP_TRY(
          sp_annotate(sp_plan_for_host(runtime, function, home), "function '%s'", function->name));
      caller->cores_per_call =
          (int)sp_max_i64(caller->cores_per_call, function->host_plan->cores_per_call);
    }
  }
  return NULL;
}

static sp_status *plan_cluster(sp_runtime *runtime, const sp_cluster *cluster, sp_host_plan *plan,
                               sp_arena *arena) {
  sp_placement placement = sp_stated_placement(cluster);
  if (placement.replica_count == 1 && placement.cores_per_replica > plan->cores_per_call)
    plan->cores_per_call = placement.cores_per_replica;
  if (plan->caches[cluster->index]) return NULL;
  return sp_program_cache_create(runtime, cluster, arena, &plan->caches[cluster->index]);
}

// The graph may already have gone.
static void destroy_nodes(void *object) {
  sp_host_plan *plan = object;
  for (int id = 0; id < plan->node_count; id++) {
    sp_recipe_slot_destroy(&plan->nodes[id].recipe);
    sp_launch_arguments_free(plan->nodes[id].spare_arguments);
  }
}

sp_status *sp_plan_for_host(sp_runtime *runtime, sp_graph *graph, sp_arena *arena) {
  if (graph->host_plan) return NULL;
  sp_host_plan *plan = SP_NEW(arena, sp_host_plan, 1);
  if (!plan) return sp_out_of_memory();
  int cluster_count;
  SP_TRY(sp_form_clusters(graph, &runtime->ops, runtime->settings, arena, &plan->graph,
                          &cluster_count));
  const sp_nodes *nodes = &plan->graph->nodes;
  plan->cores_per_call = 1;
  plan->node_count = nodes->count;
  plan->nodes = SP_NEW(arena, sp_planned_node, nodes->count);
  plan->caches = SP_NEW(arena, sp_program_cache *, cluster_count);
  if (!plan->nodes || !plan->caches || !sp_arena_defer(arena, destroy_nodes, plan))
    return sp_out_of_memory();
  SP_TRY(count_edges(plan));
  SP_TRY(link_nodes(plan, arena));
  for (int id = 0; id < nodes->count; id++) {
    const sp_node *node = nodes->items[id];
    SP_TRY(plan_functions_of(runtime, node, plan, arena));
    if (node->cluster) SP_TRY(plan_cluster(runtime, node->cluster, plan, arena));
  }
  if (runtime->pod) SP_TRY(sp_plan_routes(runtime, plan, arena));
  graph->host_plan = plan;
  return NULL;
}
