#include "check/structure/structure.h"

#include <string.h>

#include "base/numbers.h"
#include "check/structure/survey.h"
#include "edit/calls.h"
#include "graph/signature.h"

static const sp_rule nested_cluster = {
    "nested-cluster", SP_SEVERITY_ERROR, true,
    "call strategy.run, tpu.replicate or tpu.rewrite once, around the whole computation"};

// ---- Borrowing the rewrite's checks ----

void sp_find_status(sp_findings *findings, const sp_rule *rule, sp_place place, sp_status *status) {
  if (!status) return;
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) findings->out_of_memory = true;
  else sp_find(findings, rule, place, "%s", sp_status_message(status));
  sp_status_free(status);
}

static void view_attr(const sp_vertex *vertex, const char *name, sp_attr_kind kind, bool is_list,
                      sp_node *node) {
  sp_editor *editor = vertex->body->editor;
  sp_attr attr = {name, kind, 1};
  if (is_list) {
    const Sp__AttrValue__ListValue *list = sp_vertex_list(vertex, name);
    attr.count = kind == SP_ATTR_INT ? (int)list->n_i : 0;
    attr.ints = list->i;
  } else {
    attr.values = SP_EDIT_NEW(editor, sp_bytes, 1); // Room for any of the three.
    if (!attr.values) return;
    if (kind == SP_ATTR_INT) *attr.ints = sp_vertex_int(vertex, name);
    if (kind == SP_ATTR_BOOL) *attr.bools = sp_vertex_bool(vertex, name);
    if (kind == SP_ATTR_STRING) *attr.strings = sp_vertex_bytes(vertex, name);
  }
  SP_EDIT_PUSH(editor, &node->attrs, attr);
}

sp_node *sp_view_as_node(const sp_vertex *vertex) {
  static const char *const annotations[] = {"_XlaSharding", "_XlaShardingV2"};
  sp_editor *editor = vertex->body->editor;
  sp_node *node = SP_EDIT_NEW(editor, sp_node, 1);
  if (!node) return NULL;
  *node = (sp_node){vertex->name, vertex->op, .signature = sp_find_op_signature(vertex->op),
                    .inputs.count = vertex->inputs.count,
                    .output_count = sp_vertex_output_count(vertex)};
  sp_attr_spec spec;
  for (const char *list = node->signature->attrs; sp_next_attr(&list, &spec);)
    view_attr(vertex, sp_editor_format(editor, "%.*s", (int)spec.name.size, spec.name.data),
              spec.kind, spec.is_list, node);
  for (int i = 0; i < SP_LENGTH(annotations); i++)
    if (sp_vertex_attr(vertex, annotations[i]))
      view_attr(vertex, annotations[i], SP_ATTR_STRING, false, node);
  return editor->status ? NULL : node;
}

// ---- The functions that clusters call ----

// A function is checked once for each size of cluster that calls it, up to this many.
enum { MOST_SIZES = 8 };

typedef struct {
  sp_placement sizes[MOST_SIZES];
  int count;
} callers;

typedef struct {
  const sp_body *function;
  const marked_cluster *cluster;
} pending_call;

typedef struct {
  sp_editor *editor;
  sp_findings *findings;
  sp_map callers; // By function name.
  SP_VECTOR(pending_call) pending;
} call_walk;

static bool add_size(callers *known, sp_placement size) {
  for (int i = 0; i < known->count; i++)
    if (known->sizes[i].replica_count == size.replica_count &&
        known->sizes[i].cores_per_replica == size.cores_per_replica)
      return false;
  if (known->count == MOST_SIZES) return false;
  known->sizes[known->count++] = size;
  return true;
}

static void follow_calls(call_walk *walk, const sp_vertex *vertex, const marked_cluster *cluster) {
  sp_editor *editor = walk->editor;
  sp_bodies functions = sp_vertex_functions(vertex);
  for (int i = 0; i < functions.count; i++) {
    const sp_body *function = functions.items[i];
    callers *known = sp_map_get_name(&walk->callers, function->name);
    if (!known) {
      known = SP_EDIT_NEW(editor, callers, 1);
      if (!known || !sp_map_put_name(&walk->callers, &editor->arena, function->name, known)) {
        sp_editor_note(editor, sp_out_of_memory());
        return;
      }
    }
    if (add_size(known, cluster->placement))
      SP_EDIT_PUSH(editor, &walk->pending, ((pending_call){function, cluster}));
  }
}

static void check_called(call_walk *walk, pending_call call) {
  const sp_vertices *vertices = &call.function->vertices;
  for (int i = 0; i < vertices->count; i++) {
    const sp_vertex *vertex = vertices->items[i];
    if (sp_vertex_is(vertex, "TPUReplicateMetadata"))
      sp_find(walk->findings, &nested_cluster, place_of(vertex, call.cluster),
              "it starts a cluster in a function that cluster '%s' calls", call.cluster->name);
    sp_check_member(vertex, call.cluster, walk->findings);
    follow_calls(walk, vertex, call.cluster);
  }
}

static void check_members(call_walk *walk, const survey *s) {
  for (int i = 0; i < s->body->vertices.count; i++) {
    if (!s->cluster_of[i]) continue;
    sp_check_member(s->body->vertices.items[i], s->cluster_of[i], walk->findings);
    follow_calls(walk, s->body->vertices.items[i], s->cluster_of[i]);
  }
}

// ---- The whole model ----

static const sp_rule missing_metadata = {
    "missing-metadata", SP_SEVERITY_ERROR, true,
    "keep the cluster's TPUReplicateMetadata when the graph is pruned or edited"};

// The MLIR bridge merely warns, but then the nodes never reach a TPU.
static void check_has_metadata(const survey *s, const marked_cluster *cluster) {
  if (cluster->metadata || !cluster->device_type || strcmp(cluster->device_type, "TPU") != 0)
    return;
  sp_find(s->findings, &missing_metadata, place_of(cluster->first_member, cluster),
          "its cluster '%s' has no TPUReplicateMetadata", cluster->name);
}

sp_status *sp_find_structural_faults(sp_editor *editor, sp_findings *findings) {
  int count = editor->functions.count + 1;
  survey *surveys = SP_EDIT_NEW(editor, survey, count);
  call_walk walk = {editor, findings};
  for (int i = 0; surveys && i < count; i++) {
    surveys[i] = (survey){sp_editor_body(editor, i), findings};
    if (sp_survey_clusters(&surveys[i])) check_members(&walk, &surveys[i]);
  }
  for (int i = 0; i < walk.pending.count; i++) check_called(&walk, walk.pending.items[i]);

  for (int i = 0; surveys && !editor->status && i < count; i++) {
    const survey *s = &surveys[i];
    // The nodes of a function that a cluster calls may carry that cluster's name.
    if (s->body->name && sp_map_get_name(&walk.callers, s->body->name)) continue;
    for (int c = 0; c < s->clusters.count; c++) check_has_metadata(s, s->clusters.items[c]);
    sp_check_cluster_edges(s);
    sp_check_cluster_cycles(s);
  }
  return findings->out_of_memory ? sp_out_of_memory() : sp_editor_check(editor);
}

sp_status *sp_check_model_structure(const sp_model *model, sp_findings *findings) {
  sp_editor *editor;
  sp_status *status = sp_editor_open(model, &editor);
  if (!status) {
    status = sp_find_structural_faults(editor, findings);
    sp_editor_free(editor);
    return status;
  }
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  sp_status_free(status); // What the editor cannot open, import will explain.
  return NULL;
}
