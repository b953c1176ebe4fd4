#include "check/roots.h"

#include <string.h>

#include "base/words.h"
#include "check/kernels.h"
#include "graph/signature.h"
#include "import/importer.h"

// What a node is, or follows from.
enum { CLUSTER = 1, PLACEHOLDER = 2, SAVER = 4, INITIALISER = 8 };

typedef struct {
  SP_VECTOR(int) readers;
  unsigned traits;
  int loops; // How many TensorFlow 1 loops it is inside.
  bool is_reached, has_real_reader;
} vertex;

typedef struct {
  sp_arena *arena;
  sp_map functions; // By name: a function_state.
  sp_map exits;     // The names of the clusters that something outside them waits for.
  sp_node_source nodes;
  vertex *vertices;
  SP_VECTOR(int) pending;
} search;

typedef struct {
  const Sp__FunctionDef *definition;
  bool is_searched, has_cluster;
} function_state;

static bool is_among(const Sp__NodeDef *node, const char *ops) {
  return sp_is_among(sp_bytes_of(node->op), ops);
}

// ---- Nodes that launch a cluster ----

static bool launches(search *s, const Sp__NodeDef *node, int depth);

static bool function_launches(search *s, const char *name, int depth) {
  function_state *state = sp_map_get_name(&s->functions, name);
  if (!state || state->is_searched || depth > SP_MAX_CALL_DEPTH) return state && state->has_cluster;
  state->is_searched = true;
  for (size_t i = 0; i < state->definition->n_node_def && !state->has_cluster; i++)
    state->has_cluster = launches(s, state->definition->node_def[i], depth + 1);
  return state->has_cluster;
}

static bool launches(search *s, const Sp__NodeDef *node, int depth) {
  if (is_among(node, "TPUCompilationResult")) return false;
  if (is_among(node, "_TPUReplicate") || function_launches(s, node->op, depth)) return true;
  for (size_t i = 0; i < node->n_attr; i++) {
    const Sp__AttrValue *value = node->attr[i]->value;
    if (sp_is_among(sp_bytes_of(node->attr[i]->key), "_tpu_replicate _xla_compile_device_type"))
      return true;
    if (value->value_case == SP__ATTR_VALUE__VALUE_FUNC &&
        function_launches(s, value->func->name, depth))
      return true;
    for (size_t j = 0; value->value_case == SP__ATTR_VALUE__VALUE_LIST && j < value->list->n_func;
         j++)
      if (function_launches(s, value->list->func[j]->name, depth)) return true;
  }
  return false;
}

static sp_status *index_functions(search *s, const Sp__FunctionDefLibrary *library) {
  for (size_t i = 0; library && i < library->n_function; i++) {
    function_state *state = SP_NEW(s->arena, function_state, 1);
    if (!state) return sp_out_of_memory();
    state->definition = library->function[i];
    if (state->definition->signature &&
        !sp_map_put_name(&s->functions, s->arena, state->definition->signature->name, state))
      return sp_out_of_memory();
  }
  return NULL;
}

// ---- Spreading traits downstream ----

// Empty if the node is no member of one.
static sp_bytes cluster_of(const Sp__NodeDef *node) {
  const Sp__AttrValue *value =
      sp_lookup_attr(node->attr, node->n_attr, sp_bytes_of("_tpu_replicate"), NULL);
  bool is_set = value && value->value_case == SP__ATTR_VALUE__VALUE_S;
  return is_set ? (sp_bytes){(const char *)value->s.data, value->s.len} : sp_bytes_of("");
}

static sp_status *link_node(search *s, int index) {
  const Sp__NodeDef *node = s->nodes.defs[index];
  vertex *v = &s->vertices[index];
  if (launches(s, node, 0)) v->traits |= CLUSTER;
  if (is_among(node, "Placeholder PlaceholderV2 IteratorGetNext")) v->traits |= PLACEHOLDER;
  if (is_among(node, "SaveV2 RestoreV2 Save Restore SaveSlices RestoreSlice")) v->traits |= SAVER;
  if (is_among(node, "Assign InitializeTableV2 InitializeTableFromTextFileV2 LookupTableImportV2"))
    v->traits |= INITIALISER;
  for (size_t i = 0; i < node->n_input; i++) {
    const char *name = node->input[i] + (node->input[i][0] == '^');
    Sp__NodeDef *const *source = sp_map_get(&s->nodes.by_name, name, strcspn(name, ":"));
    if (!source) continue;
    vertex *from = &s->vertices[source - s->nodes.defs];
    bool is_real = !is_among(node, "TPUCompilationResult");
    from->has_real_reader |= is_real;
    sp_bytes left = cluster_of(*source);
    if (is_real && left.size && !cluster_of(node).size &&
        !sp_map_put(&s->exits, s->arena, left.data, left.size, s))
      return sp_out_of_memory();
    if (!SP_PUSH(s->arena, &from->readers, index)) return sp_out_of_memory();
  }
  v->is_reached = !node->n_input;
  return !v->is_reached || SP_PUSH(s->arena, &s->pending, index) ? NULL : sp_out_of_memory();
}

// A node is pending once, and once more for each trait that it gains.
static sp_status *spread(search *s) {
  while (s->pending.count) {
    const vertex *from = &s->vertices[s->pending.items[--s->pending.count]];
    for (int i = 0; i < from->readers.count; i++) {
      int index = from->readers.items[i];
      vertex *to = &s->vertices[index];
      if (to->is_reached && !(from->traits & ~to->traits)) continue;
      const Sp__NodeDef *node = s->nodes.defs[index];
      if (!to->is_reached)
        to->loops = from->loops + is_among(node, "Enter RefEnter") - is_among(node, "Exit RefExit");
      to->is_reached = true;
      to->traits |= from->traits;
      if (!SP_PUSH(s->arena, &s->pending, index)) return sp_out_of_memory();
    }
  }
  return NULL;
}

// TensorFlow prunes what a cluster's results do not need, as the summaries of a model_fn.
static bool is_left_over(const search *s, const Sp__NodeDef *node) {
  if (is_among(node, "TPUCompilationResult MergeSummary")) return true;
  sp_bytes cluster = cluster_of(node);
  const sp_op_signature *signature = sp_find_op_signature(node->op);
  bool is_effect = signature && !*signature->outputs && sp_find_tpu_kernel(node->op);
  return cluster.size && !is_effect && sp_map_get(&s->exits, cluster.data, cluster.size);
}

static bool is_end(const search *s, int index) {
  const vertex *v = &s->vertices[index];
  return !v->has_real_reader && v->loops <= 0 && !is_left_over(s, s->nodes.defs[index]);
}

// For clusters that lead to no end, as in a cycle.
static bool take_all_members(const search *s, sp_roots *out) {
  for (int i = 0; i < s->nodes.count; i++)
    if (cluster_of(s->nodes.defs[i]).size && s->vertices[i].loops <= 0 &&
        !SP_PUSH(s->arena, &out->clusters, s->nodes.defs[i]->name))
      return false;
  return true;
}

sp_status *sp_find_roots(const Sp__GraphDef *graph, sp_arena *arena, sp_roots *out) {
  *out = (sp_roots){0};
  search s = {arena, .vertices = SP_NEW(arena, vertex, graph->n_node)};
  if (!s.vertices) return sp_out_of_memory();
  SP_TRY(index_functions(&s, graph->library));
  SP_TRY(sp_index_nodes(graph->node, graph->n_node, arena, &s.nodes));
  for (int i = 0; i < s.nodes.count; i++) SP_TRY(link_node(&s, i));
  SP_TRY(spread(&s));
  bool ok = true, has_inputs = false;
  for (int i = 0; i < s.nodes.count; i++)
    has_inputs |= is_end(&s, i) && graph->node[i]->n_input &&
                  (s.vertices[i].traits & ~INITIALISER) == PLACEHOLDER;
  for (int i = 0; ok && i < s.nodes.count; i++) {
    if (!is_end(&s, i)) continue;
    unsigned traits = s.vertices[i].traits;
    const Sp__NodeDef *node = graph->node[i];
    bool is_output = has_inputs ? (traits & ~INITIALISER) == PLACEHOLDER && node->n_input : !traits;
    if (traits & CLUSTER) ok = SP_PUSH(arena, &out->clusters, node->name);
    else if (is_output) ok = SP_PUSH(arena, &out->outputs, node->name);
  }
  return ok && (out->clusters.count || take_all_members(&s, out)) ? NULL : sp_out_of_memory();
}
