#include "runtime/support.h"

#include "base/map.h"
#include "base/text.h"
#include "graph/cluster.h"
#include "runtime/plan.h"

typedef enum { ON_HOST, IN_CLUSTER } place;

typedef struct {
  sp_arena scratch;
  sp_map visited[2], reported[2]; // By place: graphs' addresses, and op names.
  sp_text list;
  int count;
} survey;

// NULL if it can.
static const char *why_it_cannot_run(const sp_node *node, place where) {
  const sp_op *op = node->op;
  if (node->is_parameter) return NULL;
  if (!op) return node->signature ? "softpod does not implement it" : "TensorFlow has no such op";
  if (where == IN_CLUSTER)
    return op->lower ? NULL : "it runs only on the host; move it out of the TPU cluster";
  bool lowers = op->lower && !(op->flags & SP_OP_CLUSTER_ONLY);
  return op->run || lowers ? NULL : "it runs only inside a TPU cluster";
}

static sp_status *report(survey *s, const sp_graph *graph, const sp_node *node, place where) {
  const char *reason = why_it_cannot_run(node, where);
  sp_map *reported = &s->reported[node->op ? where : ON_HOST];
  if (!reason || sp_map_get_name(reported, node->op_name)) return NULL;
  s->count++;
  sp_text_format(&s->list, "\n  %s, in node '%s'", node->op_name, node->name);
  if (*graph->name) sp_text_format(&s->list, " of '%s'", graph->name);
  sp_text_format(&s->list, ": %s", reason);
  return sp_map_put_name(reported, &s->scratch, node->op_name, s) ? NULL : sp_out_of_memory();
}

static sp_status *visit(survey *s, const sp_graph *graph, place where) {
  if (sp_map_get(&s->visited[where], (const void *)&graph, sizeof(void *))) return NULL;
  void *key = sp_arena_copy(&s->scratch, (const void *)&graph, 1, sizeof(void *));
  if (!key || !sp_map_put(&s->visited[where], &s->scratch, key, sizeof(void *), s))
    return sp_out_of_memory();

  if (where == ON_HOST) graph = graph->host_plan->graph;
  for (int id = 0; id < graph->nodes.count; id++) {
    const sp_node *node = graph->nodes.items[id];
    if (where == IN_CLUSTER && sp_node_is(node, "TPUReplicatedOutput"))
      return sp_node_error(node, SP_INVALID_ARGUMENT, "TPU clusters cannot nest");
    SP_TRY(report(s, graph, node, where));
    if (node->cluster) SP_TRY(visit(s, &node->cluster->body, IN_CLUSTER));
    for (int i = 0; i < node->attrs.count; i++) {
      const sp_attr *attr = &node->attrs.items[i];
      for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++)
        if (attr->funcs[j]) SP_TRY(visit(s, attr->funcs[j], where));
    }
  }
  return NULL;
}

// In a step's own graph every node runs, so a placeholder that is left will fail.
static sp_status *check_placeholders(const sp_graph *step) {
  for (int id = 0; id < step->nodes.count; id++) {
    const sp_node *node = step->nodes.items[id];
    if (node->signature && (sp_node_is(node, "Placeholder") || sp_node_is(node, "PlaceholderV2")))
      return sp_error(SP_INVALID_ARGUMENT, "placeholder '%s' needs a value of type %s%s; feed it",
                      node->name, sp_dtype_name(node->output_types[0]),
                      sp_shape_text(sp_attr_shape(node, "shape")).text);
  }
  return NULL;
}

sp_status *sp_check_support(const sp_graph *step) {
  survey s = {0};
  sp_status *status = visit(&s, step, ON_HOST);
  if (!status) status = sp_text_check(&s.list);
  if (!status && s.count)
    status = sp_error(SP_NOT_FOUND, "the program uses %d unsupported op%s:%s", s.count,
                      s.count == 1 ? "" : "s", sp_text_string(&s.list));
  sp_text_free(&s.list);
  sp_arena_free(&s.scratch);
  return status ? status : check_placeholders(step->host_plan->graph);
}
