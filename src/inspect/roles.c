#include "inspect/roles.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/tensor_proto.h"
#include "import/library.h"

#define RESOURCE_OPS                                                                               \
  SP_VARIABLE_OPS " _XlaAotOnlyVarHandleOp " SP_ITERATOR_OPS " HashTable HashTableV2"
#define ITERATOR_INITIALISERS "MakeIterator MultiDeviceIteratorInit"
#define INITIALISERS                                                                               \
  "Assign AssignVariableOp InitializeTable* LookupTableImport* " ITERATOR_INITIALISERS

// ---- Traits ----

static const struct {
  const char *ops;
  unsigned trait;
} op_traits[] = {
    {"Save SaveV2 SaveSlices Restore RestoreV2 MergeV2Checkpoints", SP_USES_CHECKPOINT},
    {"WriteFile CreateSummaryFileWriter DatasetToTFRecord Shutdown*", SP_NEEDS_PERMISSION},
    {"InfeedEnqueue* _XlaSendFromHost*", SP_FILLS_INFEED},
    {"InfeedDequeue* XlaRecvFromHost", SP_TAKES_INFEED},
    {"OutfeedDequeue*", SP_TAKES_OUTFEED},
    {ITERATOR_INITIALISERS, SP_STARTS_ITERATOR},
    {"Parse* Decode* StringToNumber ReadFile MatchingFiles* TFRecordDataset* TextLineDataset "
     "FixedLengthRecordDataset* CSVDataset* InitializeTableFromTextFile*",
     SP_INTERPRETS_STRINGS},
};

// `known` holds each function's traits, by name.
static unsigned own_traits(sp_notebook *book, sp_map *known, const sp_vertex *vertex, int depth) {
  unsigned traits = sp_cluster_mark(vertex).size ? SP_USES_TPU : 0;
  for (int i = 0; i < SP_LENGTH(op_traits); i++)
    if (sp_vertex_among(vertex, op_traits[i].ops)) traits |= op_traits[i].trait;
  if (sp_vertex_among(vertex, "XlaHostCompute _XlaHostComputeMlir") &&
      sp_vertex_list(vertex, "Toutputs")->n_type)
    traits |= SP_TAKES_INFEED;
  if (sp_vertex_is(vertex, "BatchFunction") &&
      sp_vertex_int(vertex, "batch_timeout_micros") > SP_LONG_WAIT_SECONDS * INT64_C(1000000))
    traits |= SP_MAY_WAIT_LONG;
  sp_bodies callees = sp_vertex_functions(vertex);
  for (int i = 0; i < callees.count && depth < SP_MAX_CALL_DEPTH; i++) {
    const sp_body *callee = callees.items[i];
    unsigned *inner = sp_map_get_name(known, callee->name);
    if (!inner && (inner = SP_NOTE_NEW(book, unsigned, 1))) {
      sp_note_put(book, known, callee->name, strlen(callee->name), inner);
      for (int id = 0; id < callee->vertices.count && !book->failed; id++)
        *inner |= own_traits(book, known, callee->vertices.items[id], depth + 1);
    }
    if (inner) traits |= *inner;
  }
  return traits;
}

static void inherit(sp_role *role, sp_role *before) {
  role->traits |= before->traits;
  if (before->depth >= role->depth) role->depth = before->depth + 1;
  if (before->loops > role->loops) role->loops = before->loops;
  before->has_users = true;
}

static bool only_sets_up(const sp_roles *roles, const sp_vertex *vertex) {
  if (roles->of[vertex->id].traits & (SP_USES_TPU | SP_USES_CHECKPOINT | SP_MAY_BE_DEAD))
    return false;
  if (sp_vertex_among(vertex, INITIALISERS " Configure*")) return true;
  for (int i = 0; i < vertex->controls.count; i++)
    if (!roles->of[vertex->controls.items[i]->id].only_sets_up) return false;
  return sp_vertex_is(vertex, "NoOp");
}

static void spread_traits(sp_describer *s, sp_roles *roles) {
  sp_map known = {0};
  sp_vertices order = sp_body_sorted(s->editor->graph);
  for (int k = 0; k < order.count; k++) {
    sp_vertex *vertex = order.items[k];
    sp_role *role = &roles->of[vertex->id];
    role->traits = role->own_traits = own_traits(s->book, &known, vertex, 0);
    for (int i = 0; i < vertex->inputs.count; i++)
      inherit(role, &roles->of[vertex->inputs.items[i].vertex->id]);
    for (int i = 0; i < vertex->controls.count; i++)
      inherit(role, &roles->of[vertex->controls.items[i]->id]);
    if (sp_vertex_among(vertex, "Switch RefSwitch Enter RefEnter")) role->traits |= SP_MAY_BE_DEAD;
    role->loops +=
        sp_vertex_among(vertex, "Enter RefEnter") - sp_vertex_among(vertex, "Exit RefExit");
    if (!role->loops && sp_vertex_among(vertex, "Merge RefMerge Exit RefExit"))
      role->traits &= ~(unsigned)SP_MAY_BE_DEAD;
    role->only_sets_up = only_sets_up(roles, vertex);
    for (int i = 0;
         role->only_sets_up && sp_vertex_is(vertex, "NoOp") && i < vertex->controls.count; i++) {
      sp_role *member = &roles->of[vertex->controls.items[i]->id];
      if (!member->group) member->group = vertex;
    }
  }
}

// What a TF1 loop's body does reaches its exits only by the edges that lead back.
static void spread_round_loops(sp_describer *s, sp_roles *roles) {
  sp_body *graph = s->editor->graph;
  const sp_vertices *users = sp_body_users(graph);
  sp_vertices pending = {0};
  for (int id = 0; users && id < graph->vertices.count; id++)
    if (sp_vertex_among(graph->vertices.items[id], SP_NEXT_ITERATION_OPS))
      SP_NOTE_PUSH(s->book, &pending, graph->vertices.items[id]);
  while (pending.count) {
    int id = pending.items[--pending.count]->id;
    unsigned traits = roles->of[id].traits & ~(unsigned)SP_MAY_BE_DEAD;
    for (int i = 0; i < users[id].count; i++) {
      sp_role *user = &roles->of[users[id].items[i]->id];
      if (traits & ~user->traits) SP_NOTE_PUSH(s->book, &pending, users[id].items[i]);
      user->traits |= traits;
    }
  }
}

// ---- Clusters and resources ----

static void link_member(sp_notebook *book, sp_roles *roles, sp_map *firsts, sp_vertex *vertex) {
  sp_bytes mark = sp_cluster_mark(vertex);
  if (!mark.size) return;
  sp_vertex *first = sp_map_get(firsts, mark.data, mark.size);
  if (!first) sp_note_put(book, firsts, mark.data, mark.size, first = vertex);
  roles->of[vertex->id].next_member = roles->of[first->id].next_member;
  roles->of[first->id].next_member = vertex;
}

sp_resource_role *sp_resource_role_of(const sp_roles *roles, const sp_vertex *vertex) {
  return sp_vertex_among(vertex, RESOURCE_OPS)
             ? sp_map_get_name(&roles->resources, sp_resource_name(vertex))
             : NULL;
}

// TensorFlow makes a resource's initialiser before any other assignment to it.
static void note_uses(sp_roles *roles, sp_vertex *user) {
  const sp_role *role = &roles->of[user->id];
  bool restores = role->traits & SP_USES_CHECKPOINT;
  if (!restores && !role->only_sets_up) return;
  int initialised = sp_vertex_among(user, ITERATOR_INITIALISERS) ? 1 : 0;
  for (int i = 0; i < user->inputs.count; i++) {
    sp_resource_role *resource =
        sp_resource_role_of(roles, sp_outlet_source(user->inputs.items[i]).vertex);
    if (resource && restores) resource->is_saved = true;
    else if (resource && i == initialised && !resource->initialiser) resource->initialiser = user;
  }
}

// ---- Steps ----

bool sp_is_fetchable(sp_vertex *vertex) {
  sp_dtype dtype = SP_NO_DTYPE;
  sp_status_free(sp_dtype_from_proto(sp_outlet_type((sp_outlet){vertex, 0}), &dtype));
  return sp_dtype_in(dtype, SP_PLAIN | SP_STRINGS) && !sp_cluster_mark(vertex).size;
}

// 0 for a node that is no step's purpose.
static int64_t appeal(const sp_role *role, sp_vertex *vertex) {
  unsigned traits = role->traits;
  bool on_tpu = traits & SP_USES_TPU, is_train = !strcmp(vertex->name, "train");
  if ((role->has_users && !is_train) || !vertex->origin ||
      (traits & (SP_USES_CHECKPOINT | SP_NEEDS_PERMISSION | SP_MAY_BE_DEAD)) ||
      (!on_tpu && (traits & (SP_FILLS_INFEED | SP_TAKES_OUTFEED))) ||
      sp_vertex_among(vertex, "TPUCompilationResult NextIteration RefNextIteration"))
    return 0;
  bool is_slight = role->only_sets_up || !role->depth ||
                   !strcmp(vertex->op, "VarIsInitializedOp") || strstr(vertex->op, "Dataset") ||
                   strstr(vertex->op, "StringHandle") ||
                   sp_vertex_among(vertex, "ReadVariableOp IsVariableInitialized");
  int64_t tier = is_train ? 5 : on_tpu ? (sp_cluster_mark(vertex).size ? 3 : 4) : is_slight ? 1 : 2;
  return tier << 32 | role->depth;
}

typedef struct {
  int64_t appeal;
  sp_vertex *vertex;
} candidate;

static int by_appeal(const void *left, const void *right) {
  const candidate *a = left, *b = right;
  if (a->appeal != b->appeal) return a->appeal > b->appeal ? -1 : 1;
  return a->vertex->id - b->vertex->id;
}

static void rank_steps(sp_notebook *book, const sp_vertices *all, sp_roles *roles) {
  candidate *candidates = SP_NOTE_NEW(book, candidate, all->count);
  if (!candidates) return;
  for (int id = 0; id < all->count; id++)
    candidates[id] = (candidate){appeal(&roles->of[id], all->items[id]), all->items[id]};
  qsort(candidates, (size_t)all->count, sizeof *candidates, by_appeal);
  // Something slight is no stand-in for a purpose that fails.
  for (int i = 0; i < all->count && candidates[i].appeal; i++)
    if (candidates[i].appeal >> 32 >= sp_min_i64(candidates[0].appeal >> 32, 4))
      SP_NOTE_PUSH(book, &roles->steps, candidates[i].vertex);
}

bool sp_find_roles(sp_describer *s, sp_roles *out) {
  const sp_vertices *all = &s->editor->graph->vertices;
  *out = (sp_roles){SP_NOTE_NEW(s->book, sp_role, all->count)};
  if (!out->of) return false;
  spread_traits(s, out);
  spread_round_loops(s, out);
  sp_map firsts = {0};
  for (int id = 0; id < all->count; id++) {
    sp_vertex *vertex = all->items[id];
    link_member(s->book, out, &firsts, vertex);
    if (!sp_vertex_among(vertex, RESOURCE_OPS)) continue;
    const char *name = sp_resource_name(vertex);
    sp_note_put(s->book, &out->resources, name, strlen(name),
                SP_NOTE_NEW(s->book, sp_resource_role, 1));
  }
  for (int id = 0; id < all->count; id++) note_uses(out, all->items[id]);
  rank_steps(s->book, all, out);
  return !s->book->failed;
}
