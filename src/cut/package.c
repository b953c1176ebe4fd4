// Makes a model of a forward pass: a saver for just its variables, under the keys that the old
// saver gave them, the initialisers that it still needs, and a signature.
#include <string.h>

#include "base/words.h"
#include "cut/cutter.h"
#include "proto/decode.h"

#define STRING SP__DATA_TYPE__DT_STRING

typedef struct {
  sp_vertex *vertex;
  bool is_saved;
  sp_bytes key, slice;
  sp_vertex *initialiser;
} variable;

typedef struct {
  sp_cutter *cutter;
  sp_editor *editor;
  sp_body *graph;
  SP_VECTOR(variable) variables;
  int *slots; // By id, until the graph is pruned: 1 + a variable's index, or -1 for a table.
  bool has_tables;
  sp_vertices setup,
      unsaved; // What runs on loading, and the initialisers of a model with no saver.
} package;

// ---- What the pass needs ----

static sp_status *list_state(package *p) {
  sp_vertices cone = sp_cut_cone(p->cutter);
  p->slots = SP_EDIT_NEW(p->editor, int, p->graph->vertices.count);
  for (int i = 0; p->slots && i < cone.count; i++) {
    sp_vertex *v = cone.items[i];
    if (sp_starts_with(v->op, "Mutable"))
      return sp_vertex_error(v, SP_UNIMPLEMENTED,
                             "a cut cannot keep a table that changes; name what it looks up with "
                             "--inputs");
    if (sp_vertex_among(v, "HashTable HashTableV2")) {
      p->slots[v->id] = -1;
      p->has_tables = true;
    } else if (sp_variable_behind((sp_outlet){v}) == v) {
      SP_EDIT_PUSH(p->editor, &p->variables, (variable){v});
      p->slots[v->id] = p->variables.count;
    }
  }
  return sp_editor_check(p->editor);
}

static variable *variable_set_by(const package *p, const sp_vertex *v) {
  if (!sp_vertex_among(v, "AssignVariableOp Assign")) return NULL;
  const sp_vertex *target = sp_variable_behind(sp_input_of(v, 0));
  return target && p->slots[target->id] ? &p->variables.items[p->slots[target->id] - 1] : NULL;
}

static void find_keys(package *p, sp_vertex *restore_op) {
  sp_vertices cone = sp_cone(p->graph, &restore_op, 1);
  for (int i = 0; i < cone.count; i++) {
    variable *set = variable_set_by(p, cone.items[i]);
    sp_outlet value = sp_origin(sp_input_of(cone.items[i], 1));
    if (set && sp_vertex_is(value.vertex, "RestoreV2"))
      set->is_saved = sp_outlet_string(sp_input_of(value.vertex, 1), value.index, &set->key) &&
                      sp_outlet_string(sp_input_of(value.vertex, 2), value.index, &set->slice);
  }
}

// A variable's first assignment outside a cluster is the one that TensorFlow made along with it.
static sp_status *find_initialisers(package *p) {
  const sp_model *model = p->editor->model;
  sp_vertex *init_op = model->init_op ? sp_body_find(p->graph, model->init_op) : NULL;
  if (init_op && p->has_tables) SP_EDIT_PUSH(p->editor, &p->setup, init_op);
  for (int i = 0; i < p->graph->vertices.count; i++) {
    sp_vertex *v = p->graph->vertices.items[i], *target = sp_origin(sp_input_of(v, 0)).vertex;
    variable *set = variable_set_by(p, v);
    if (set && !set->is_saved && !set->initialiser && !sp_vertex_attr(v, "_tpu_replicate")) {
      set->initialiser = v;
      SP_EDIT_PUSH(p->editor, model->restore_op ? &p->setup : &p->unsaved, v);
    }
    bool fills = sp_starts_with(v->op, "InitializeTable") ||
                 sp_vertex_among(v, "LookupTableImport LookupTableImportV2");
    if (fills && !init_op && target->body == p->graph && p->slots[target->id] < 0)
      SP_EDIT_PUSH(p->editor, &p->setup, v);
  }
  for (int i = 0; model->restore_op && i < p->variables.count; i++)
    if (!p->variables.items[i].is_saved && !p->variables.items[i].initialiser)
      return sp_vertex_error(p->variables.items[i].vertex, SP_FAILED_PRECONDITION,
                             "the outputs need this variable, but the saver does not restore it");
  return sp_editor_check(p->editor);
}

// ---- Pruning ----

// Annotations tie a node to a cluster, to nodes that have gone, or to the old batch size.
static void drop_annotations(sp_body *body) {
  for (int i = 0; i < body->vertices.count; i++) {
    sp_vertex *v = body->vertices.items[i];
    __typeof__(v->attrs) kept = {0};
    for (int k = 0; k < v->attrs.count; k++)
      if (v->attrs.items[k]->key[0] != '_') SP_EDIT_PUSH(body->editor, &kept, v->attrs.items[k]);
    v->attrs = kept;
    v->device = "";
  }
}

static void add_roots(package *p, sp_vertices *roots, sp_cut_ends ends) {
  for (int i = 0; i < ends.count; i++) SP_EDIT_PUSH(p->editor, roots, ends.items[i].vertex);
}

static void name_by_keys(const package *p, sp_cut_ends ends) {
  for (int i = 0; i < ends.count; i++) {
    const char *name = sp_cut_node_name(p->editor, ends.items[i].key);
    if (!sp_body_find(p->graph, name)) sp_vertex_rename(ends.items[i].vertex, name);
  }
}

static void prune(package *p) {
  sp_vertices roots = {0};
  add_roots(p, &roots, p->cutter->inputs);
  add_roots(p, &roots, p->cutter->outputs);
  for (int i = 0; i < p->setup.count; i++) SP_EDIT_PUSH(p->editor, &roots, p->setup.items[i]);
  for (int i = 0; i < p->unsaved.count; i++) SP_EDIT_PUSH(p->editor, &roots, p->unsaved.items[i]);
  sp_body_prune(p->graph, roots.items, roots.count);
  sp_editor_prune_functions(p->editor, NULL, 0);
  drop_annotations(p->graph);
  for (int i = 0; i < p->editor->functions.count; i++)
    if (!p->editor->functions.items[i]->origin) drop_annotations(p->editor->functions.items[i]);
  name_by_keys(p, p->cutter->inputs);
  name_by_keys(p, p->cutter->outputs);
}

// ---- The saver ----

static bool is_resource(const variable *v) { return sp_vertex_is(v->vertex, "VarHandleOp"); }

static sp_outlet add_read(const package *p, const variable *v) {
  const char *name = sp_editor_format(p->editor, "%s/snapshot", v->vertex->name);
  if (!is_resource(v)) return SP_APPLY(p->graph, name, "Identity", {v->vertex});
  sp_outlet read = SP_APPLY(p->graph, name, "ReadVariableOp", {v->vertex});
  sp_vertex_set_type(read.vertex, "dtype", sp_vertex_type(v->vertex, "dtype"));
  return read;
}

static sp_vertex *add_group(const package *p, const char *name, sp_vertices members) {
  sp_vertex *group = sp_body_add(p->graph, name, "NoOp");
  for (int i = 0; i < members.count; i++) sp_vertex_add_control(group, members.items[i]);
  return group;
}

// `operands` are the prefix, the keys, the slices, and then the values to save.
static sp_vertex *add_restore(package *p, sp_outlets operands) {
  sp_vertex *restore =
      sp_body_apply(p->graph, "save/RestoreV2", "RestoreV2", operands.items, 3).vertex;
  sp_vertex_set_types_of(restore, "dtypes", operands.items + 3, operands.count - 3);
  sp_vertices assigns = {0};
  for (int i = 0; i < p->variables.count; i++) {
    variable *v = &p->variables.items[i];
    if (!v->is_saved) continue;
    v->initialiser = SP_APPLY(p->graph, sp_editor_format(p->editor, "%s/restore", v->vertex->name),
                              is_resource(v) ? "AssignVariableOp" : "Assign", {v->vertex},
                              {restore, assigns.count})
                         .vertex;
    if (is_resource(v)) sp_vertex_set_bool(v->initialiser, "validate_shape", true);
    SP_EDIT_PUSH(p->editor, &assigns, v->initialiser);
  }
  return add_group(p, "save/restore_all", assigns);
}

static Sp__SaverDef *add_saver(package *p, const sp_outlet *reads) {
  sp_editor *e = p->editor;
  SP_VECTOR(sp_bytes) keys = {0}, slices = {0};
  for (int i = 0; i < p->variables.count; i++) {
    if (!p->variables.items[i].is_saved) continue;
    SP_EDIT_PUSH(e, &keys, p->variables.items[i].key);
    SP_EDIT_PUSH(e, &slices, p->variables.items[i].slice);
  }
  Sp__SaverDef *saver = SP_EDIT_NEW(e, Sp__SaverDef, 1);
  if (!keys.count || !saver || e->status) return NULL;
  int64_t count = keys.count;
  sp_outlet prefix =
      SP_APPLY(p->graph, "save/Const", "PlaceholderWithDefault",
               sp_body_array(p->graph, "save/filename", STRING, 0, NULL, &(sp_bytes){"model", 5}));
  sp_vertex_set_shape(prefix.vertex, "shape", sp_editor_shape(e, 0, NULL));
  sp_outlets operands = {0};
  SP_EDIT_PUSH(e, &operands, prefix);
  SP_EDIT_PUSH(e, &operands, sp_body_array(p->graph, "save/keys", STRING, 1, &count, keys.items));
  SP_EDIT_PUSH(e, &operands,
               sp_body_array(p->graph, "save/slices", STRING, 1, &count, slices.items));
  for (int i = 0; i < p->variables.count; i++)
    if (p->variables.items[i].is_saved) SP_EDIT_PUSH(e, &operands, reads[i]);
  if (e->status) return NULL;
  sp_outlet saved = SP_APPLY(p->graph, "save/control_dependency", "Identity", prefix);
  sp_vertex_add_control(
      saved.vertex,
      sp_body_apply(p->graph, "save/SaveV2", "SaveV2", operands.items, operands.count).vertex);
  sp__saver_def__init(saver);
  saver->filename_tensor_name = (char *)sp_editor_format(e, "%s:0", prefix.vertex->name);
  saver->save_tensor_name = (char *)sp_editor_format(e, "%s:0", saved.vertex->name);
  saver->restore_op_name = (char *)add_restore(p, operands)->name;
  saver->version = SP__SAVER_DEF__CHECKPOINT_FORMAT_VERSION__V2;
  return saver;
}

// ---- The meta graph ----

// TensorFlow 2's loader gives each model its own copy of only the variables that are listed here.
static void list_variables(const package *p, const sp_outlet *reads) {
  sp_editor *e = p->editor;
  Sp__CollectionDef *collection = sp_editor_message(e, &sp__collection_def__descriptor);
  Sp__CollectionDef__BytesList *list =
      sp_editor_message(e, &sp__collection_def__bytes_list__descriptor);
  ProtobufCBinaryData *items = SP_EDIT_NEW(e, ProtobufCBinaryData, p->variables.count);
  if (!collection || !list || !items) return;
  sp_editor_set_collection(e, "variables", collection);
  list->value = items;
  collection->kind_case = SP__COLLECTION_DEF__KIND_BYTES_LIST;
  collection->bytes_list = list;
  for (int i = 0; i < p->variables.count; i++) {
    const variable *v = &p->variables.items[i];
    if (!v->initialiser) continue;
    Sp__VariableDef def = SP__VARIABLE_DEF__INIT;
    def.variable_name = (char *)sp_editor_format(e, "%s:0", v->vertex->name);
    def.initializer_name = (char *)v->initialiser->name;
    def.snapshot_name = (char *)sp_editor_format(e, "%s:0", reads[i].vertex->name);
    def.is_resource = is_resource(v);
    sp_bytes bytes;
    if (sp_editor_note(e, sp_proto_encode(&def, &e->arena, &bytes)))
      items[list->n_value++] = (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
  }
}

static void list_setup(package *p) {
  sp_editor *e = p->editor;
  Sp__CollectionDef *collection = sp_editor_message(e, &sp__collection_def__descriptor);
  Sp__CollectionDef__NodeList *list =
      sp_editor_message(e, &sp__collection_def__node_list__descriptor);
  char **name = SP_EDIT_NEW(e, char *, 1);
  if (!collection || !list || !name) return;
  sp_editor_set_collection(e, "saved_model_main_op", collection);
  *name = (char *)add_group(p, "setup", p->setup)->name;
  p->cutter->init_op = *name;
  list->value = name;
  list->n_value = 1;
  collection->kind_case = SP__COLLECTION_DEF__KIND_NODE_LIST;
  collection->node_list = list;
}

// Assets, in either of their two forms, serve only tables.
static void clear_meta_graph(const package *p) {
  sp_editor *e = p->editor;
  Sp__CollectionDef *assets = sp_editor_collection(e, "saved_model_assets");
  Sp__MetaGraphDef old = *e->meta;
  sp__meta_graph_def__init(e->meta);
  e->meta->meta_info_def = old.meta_info_def;
  if (!p->has_tables) return;
  e->meta->asset_file_def = old.asset_file_def;
  e->meta->n_asset_file_def = old.n_asset_file_def;
  sp_editor_set_collection(e, "saved_model_assets", assets);
}

sp_status *sp_cut_package(sp_cutter *c) {
  sp_editor *e = c->editor;
  package p = {c, e, c->graph};
  SP_TRY(list_state(&p));
  const char *restore_name = e->model->restore_op;
  sp_vertex *restore_op = restore_name ? sp_body_find(c->graph, restore_name) : NULL;
  if (restore_op) find_keys(&p, restore_op);
  SP_TRY(find_initialisers(&p));
  prune(&p);

  sp_outlet *reads = SP_EDIT_NEW(e, sp_outlet, p.variables.count + 1);
  if (!reads) return sp_out_of_memory();
  clear_meta_graph(&p);
  for (int i = 0; i < p.variables.count; i++) reads[i] = add_read(&p, &p.variables.items[i]);
  e->meta->saver_def = add_saver(&p, reads);
  if (p.variables.count) list_variables(&p, reads);
  if (p.unsaved.count) add_group(&p, "init", p.unsaved);
  if (p.setup.count) list_setup(&p);
  sp_add_signature(e, "serving_default", c->inputs, c->outputs);
  return sp_editor_check(e);
}
