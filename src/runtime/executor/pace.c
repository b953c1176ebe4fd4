#include "runtime/executor/pace.h"

#include <string.h>

#include "base/map.h"
#include "base/numbers.h"
#include "graph/cluster.h"
#include "graph/signature.h"
#include "runtime/executor/plan.h"
#include "runtime/runtime.h"

typedef struct {
  sp_arena scratch;
  sp_map seen; // Graphs' addresses.
  SP_VECTOR(const sp_graph *) pending;
  sp_pace pace;
} survey;

int64_t sp_batch_capacity(const sp_node *node) {
  const sp_attr *allowed = sp_attr_list(node, "allowed_batch_sizes");
  return allowed->count ? allowed->ints[allowed->count - 1] : sp_attr_int(node, "max_batch_size");
}

// Calls, branches and launches are slow too, but only as slow as what they run.
static bool may_linger(const sp_node *node) {
  static const char others[] = "While StatelessWhile XlaWhile InfeedDequeue InfeedDequeueTuple "
                               "XlaRecvFromHost XlaHostCompute";
  return (node->op->flags & (SP_OP_SLOW | SP_OP_FORWARDS)) == SP_OP_SLOW ||
         sp_node_among(node, others);
}

// Ops on reference variables are not marked stateful, and many that only read are.
static bool has_effects(const sp_node *node) {
  static const char readers[] =
      "Assert CheckNumerics ResourceGather ResourceGatherNd TPUOrdinalSelector TPURoundRobin "
      "VarHandleOp VarIsInitializedOp Variable VariableShape VariableV2";
  if (node->op->flags & (SP_OP_READS_ONLY | SP_OP_RANDOM) || sp_node_among(node, readers))
    return false;
  return node->stateful || (node->signature && strchr(node->signature->inputs, '&'));
}

static sp_status *reach(survey *s, const sp_graph *graph) {
  if (!graph || sp_map_get(&s->seen, (const void *)&graph, sizeof(void *))) return NULL;
  void *key = sp_arena_copy(&s->scratch, (const void *)&graph, 1, sizeof(void *));
  bool added = key && sp_map_put(&s->seen, &s->scratch, key, sizeof(void *), s) &&
               SP_PUSH(&s->scratch, &s->pending, graph);
  return added ? NULL : sp_out_of_memory();
}

static sp_status *visit_node(survey *s, const sp_node *node) {
  if (!node->op) return NULL;
  bool only_calls = node->cluster;
  if (sp_node_is(node, "BatchFunction"))
    s->pace.batch_capacity = sp_max_i64(s->pace.batch_capacity, sp_batch_capacity(node));
  if (node->cluster) SP_TRY(reach(s, &node->cluster->body));
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    if (attr->kind != SP_ATTR_FUNC) continue;
    only_calls = true;
    for (int j = 0; j < attr->count; j++) SP_TRY(reach(s, attr->funcs[j]));
  }
  s->pace.may_linger |= may_linger(node);
  s->pace.has_effects |= !only_calls && has_effects(node);
  return NULL;
}

sp_status *sp_find_pace(sp_runtime *runtime, const sp_graph *graph, sp_pace *out) {
  survey s = {0};
  pthread_mutex_lock(&runtime->preparing); // Another step may be giving a function its host plan.
  sp_status *status = reach(&s, graph);
  while (s.pending.count && !status) {
    const sp_graph *next = s.pending.items[--s.pending.count];
    if (next->host_plan) next = next->host_plan->graph;
    for (int id = 0; id < next->nodes.count && !status; id++)
      status = visit_node(&s, next->nodes.items[id]);
  }
  pthread_mutex_unlock(&runtime->preparing);
  sp_arena_free(&s.scratch);
  if (!status) *out = s.pace;
  return status;
}
