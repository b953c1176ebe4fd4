#include "runtime/executor/unsupported.h"

#include "base/map.h"
#include "base/text.h"
#include "base/words.h"
#include "graph/advice.h"
#include "graph/cluster.h"
#include "graph/op_families.h"
#include "runtime/executor/plan.h"
#include "runtime/runtime.h"

// A graph is on the host, or has IN_CLUSTER with any of the other bits.
enum { ON_HOST = 0, IN_CLUSTER = 1, SOFT_PLACEMENT = 2, MARKED_OUTSIDE = 4, PLACES = 8 };

typedef struct {
  sp_runtime *runtime;
  sp_arena scratch;
  sp_map visited[PLACES]; // Graphs' addresses.
  sp_map reported;        // Op names.
  sp_text list;
  int count;
} survey;

static bool runs_outside(const sp_node *node, int place) {
  return place && sp_runs_outside(node, place & MARKED_OUTSIDE, place & SOFT_PLACEMENT);
}

// NULL if it can.
static const char *why_it_cannot_run(const sp_node *node, int place) {
  const sp_op *op = node->op;
  if (node->is_parameter) return NULL;
  if (!op) return node->signature ? "softpod does not implement it" : "TensorFlow has no such op";
  if (place && !runs_outside(node, place))
    return op->lower ? NULL
                     : "it runs only on the host; move it out of the cluster, wrap it in "
                       "outside_compilation, or call tf.config.set_soft_device_placement(True)";
  bool needs_replica = !place && (op->flags & SP_OP_CLUSTER_ONLY);
  return (op->run || op->lower) && !needs_replica ? NULL : "it runs only inside a TPU cluster";
}

// A foreign call goes by what it asks for.
static const char *name_of_op(const sp_node *node) {
  const sp_attr *request = node->op ? sp_find_attr(node, "request") : NULL;
  bool is_named = request && request->kind == SP_ATTR_STRING && request->count;
  return is_named ? request->strings[0].data : node->op_name;
}

static sp_status *report(survey *s, const sp_graph *graph, const sp_node *node, int place) {
  const char *reason = why_it_cannot_run(node, place);
  if (!reason || sp_map_get_name(&s->reported, name_of_op(node))) return NULL;
  s->count++;
  sp_text_format(&s->list, "\n  %s, in node '%s'", name_of_op(node), node->name);
  if (*graph->name) sp_text_format(&s->list, " of '%s'", graph->name);
  const char *advice = node->op ? NULL : sp_advice_for_missing_op(node->op_name);
  sp_text_format(&s->list, ": %s", advice ? advice : reason);
  return sp_map_put_name(&s->reported, &s->scratch, name_of_op(node), s) ? NULL
                                                                         : sp_out_of_memory();
}

static sp_status *visit(survey *s, const sp_graph *graph, int place);

static sp_status *visit_functions(survey *s, const sp_node *node, int place) {
  if (runs_outside(node, place)) place = ON_HOST;
  else if (place && sp_is_marked_outside(node, false)) place |= MARKED_OUTSIDE;
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++) {
      if (!attr->funcs[j]) continue;
      if (!place) SP_TRY(sp_plan_for_host(s->runtime, attr->funcs[j], &s->runtime->arena));
      SP_TRY(visit(s, attr->funcs[j], place));
    }
  }
  return NULL;
}

static sp_status *visit(survey *s, const sp_graph *graph, int place) {
  if (sp_map_get(&s->visited[place], (const void *)&graph, sizeof(void *))) return NULL;
  void *key = sp_arena_copy(&s->scratch, (const void *)&graph, 1, sizeof(void *));
  if (!key || !sp_map_put(&s->visited[place], &s->scratch, key, sizeof(void *), s))
    return sp_out_of_memory();

  if (!place) graph = graph->host_plan->graph;
  for (int id = 0; id < graph->nodes.count; id++) {
    const sp_node *node = graph->nodes.items[id];
    if (place && (sp_node_is(node, "TPUReplicatedOutput") || sp_node_is(node, "_TPUReplicate")))
      return sp_node_error(node, SP_INVALID_ARGUMENT, "TPU clusters cannot nest");
    SP_TRY(report(s, graph, node, place));
    const sp_cluster *cluster = node->cluster;
    if (cluster)
      SP_TRY(visit(s, &cluster->body, IN_CLUSTER | (cluster->soft_placement ? SOFT_PLACEMENT : 0)));
    SP_TRY(visit_functions(s, node, place));
  }
  return NULL;
}

// In a step's own graph every node runs, so a placeholder that is left will fail.
static sp_status *check_placeholders(const sp_graph *step) {
  for (int id = 0; id < step->nodes.count; id++) {
    const sp_node *node = step->nodes.items[id];
    if (node->signature && sp_node_among(node, SP_PLACEHOLDER_OPS))
      return sp_error(SP_INVALID_ARGUMENT, "placeholder '%s' needs a value of type %s%s; feed it",
                      node->name, sp_dtype_name(node->output_types[0]),
                      sp_shape_text(sp_attr_shape(node, "shape")).text);
  }
  return NULL;
}

sp_status *sp_check_support(sp_runtime *runtime, const sp_graph *step) {
  survey s = {runtime};
  sp_status *status = visit(&s, step, ON_HOST);
  if (!status) status = sp_text_check(&s.list);
  if (!status && s.count)
    status = sp_error(SP_NOT_FOUND, "the program uses %d unsupported op%s:%s", s.count,
                      sp_plural(s.count), sp_text_string(&s.list));
  sp_text_free(&s.list);
  sp_arena_free(&s.scratch);
  return status ? status : check_placeholders(step->host_plan->graph);
}
