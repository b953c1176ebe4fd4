#include "convert/saver.h"

#include <string.h>

#include "base/numbers.h"
#include "convert/object_graph.h"
#include "edit/build.h"
#include "edit/meta.h"
#include "graph/op_families.h"
#include "proto/decode.h"

#define STRING SP__DATA_TYPE__DT_STRING

bool sp_vertex_makes_mutable_table(const sp_vertex *vertex) {
  return strstr(vertex->op, "Mutable") && strstr(vertex->op, "HashTable");
}

static bool is_resource(const sp_vertex *variable) { return sp_vertex_is(variable, "VarHandleOp"); }

sp_outlet sp_add_variable_read(sp_vertex *variable) {
  sp_body *body = variable->body;
  sp_outlet read = SP_APPLY(body, sp_editor_format(body->editor, "%s/value", variable->name),
                            is_resource(variable) ? "ReadVariableOp" : "Identity", {variable, 0});
  if (is_resource(variable))
    sp_vertex_set_type(read.vertex, "dtype", sp_vertex_type(variable, "dtype"));
  return read;
}

// ---- A new saver ----

typedef struct {
  sp_vertices variables;
  SP_VECTOR(sp_bytes) keys;
} saved_variables;

// As softpod names it in the checkpoint of a model that has no saver.
static const char *key_of(const sp_vertex *variable) {
  const char *shared = sp_vertex_string(variable, "shared_name");
  const char *name = *shared ? shared : variable->name;
  const char *container = sp_vertex_string(variable, "container");
  if (!*container || !strcmp(container, "localhost")) return name;
  return sp_editor_format(variable->body->editor, "%s/%s", container, name);
}

static saved_variables find_saved(sp_conversion *conversion, const sp_bundle *checkpoint) {
  sp_editor *editor = conversion->editor;
  saved_variables saved = {0};
  sp_map seen = {0};
  for (int i = 0; i < editor->graph->vertices.count; i++) {
    sp_vertex *vertex = editor->graph->vertices.items[i];
    if (sp_vertex_makes_mutable_table(vertex))
      sp_conversion_warn(conversion, "the graph has no saver, so table '%s' starts empty",
                         vertex->name);
    const char *key = sp_makes_variable(vertex->op) ? key_of(vertex) : NULL;
    if (!key || sp_map_get_name(&seen, key)) continue;
    if (!sp_map_put_name(&seen, &editor->arena, key, vertex))
      sp_editor_note(editor, sp_out_of_memory());
    if (!sp_table_find(sp_bundle_index(checkpoint), sp_bytes_of(key))) {
      sp_conversion_warn(conversion, "variable '%s' has no value, so it is not saved", key);
      continue;
    }
    SP_EDIT_PUSH(editor, &saved.variables, vertex);
    SP_EDIT_PUSH(editor, &saved.keys, sp_bytes_of(key));
  }
  return saved;
}

// `operands` are the prefix, the keys and the slices, followed by the variables' values.
static sp_vertex *add_restore(sp_body *graph, sp_vertices variables, const sp_outlet *operands) {
  sp_vertex *restore = sp_body_apply(graph, "save/RestoreV2", "RestoreV2", operands, 3).vertex;
  sp_vertex *all = sp_body_add(graph, "save/restore_all", "NoOp");
  sp_vertex_set_types_of(restore, "dtypes", operands + 3, variables.count);
  for (int i = 0; i < variables.count; i++) {
    sp_vertex *variable = variables.items[i];
    const char *op = is_resource(variable) ? "AssignVariableOp" : "Assign";
    sp_vertex_add_control(all,
                          SP_APPLY(graph, "save/Assign", op, {variable, 0}, {restore, i}).vertex);
  }
  return all;
}

sp_status *sp_add_saver(sp_conversion *conversion, const sp_bundle *checkpoint) {
  sp_editor *editor = conversion->editor;
  sp_body *graph = editor->graph;
  saved_variables saved = find_saved(conversion, checkpoint);
  int64_t count = saved.variables.count;
  Sp__SaverDef *def = sp_editor_message(editor, &sp__saver_def__descriptor);
  sp_outlet *operands = SP_EDIT_NEW(editor, sp_outlet, count + 3);
  const sp_bytes *no_slices = SP_EDIT_NEW(editor, sp_bytes, count);
  SP_TRY(sp_editor_check(editor));
  if (!count)
    return sp_error(SP_NOT_FOUND,
                    "the graph has no saver, and the checkpoint holds none of its "
                    "variables by name; convert the .meta file that was saved with it");

  sp_outlet name = sp_body_array(graph, "save/filename", STRING, 0, NULL, &(sp_bytes){"model", 5});
  operands[0] = SP_APPLY(graph, "save/Const", "PlaceholderWithDefault", name);
  sp_vertex_set_shape(operands[0].vertex, "shape", sp_editor_shape(editor, 0, NULL));
  operands[1] = sp_body_array(graph, "save/tensor_names", STRING, 1, &count, saved.keys.items);
  operands[2] = sp_body_array(graph, "save/shape_and_slices", STRING, 1, &count, no_slices);
  for (int i = 0; i < count; i++) operands[3 + i] = sp_add_variable_read(saved.variables.items[i]);
  sp_outlet save = sp_body_apply(graph, "save/SaveV2", "SaveV2", operands, (int)count + 3);
  sp_outlet done = SP_APPLY(graph, "save/control_dependency", "Identity", operands[0]);
  sp_vertex_add_control(done.vertex, save.vertex);

  def->filename_tensor_name = (char *)sp_outlet_name(operands[0]);
  def->save_tensor_name = (char *)sp_outlet_name(done);
  def->restore_op_name = (char *)add_restore(graph, saved.variables, operands)->name;
  def->version = SP__SAVER_DEF__CHECKPOINT_FORMAT_VERSION__V2;
  editor->meta->saver_def = def;
  return sp_editor_check(editor);
}

// ---- Collections ----

static bool has_tensor(const sp_editor *editor, const char *name) {
  return sp_body_find_tensor(editor->graph, name).vertex;
}

// TensorFlow insists on an initialiser and a snapshot. Adds nothing if the variable has gone.
static void add_variable(sp_editor *editor, Sp__VariableDef *def,
                         Sp__CollectionDef__BytesList *out) {
  sp_vertex *variable = sp_body_find_tensor(editor->graph, def->variable_name).vertex;
  const Sp__SaverDef *saver = editor->meta->saver_def;
  if (!variable || !sp_makes_variable(variable->op)) return;
  if (!has_tensor(editor, def->initializer_name)) {
    if (!saver) return;
    def->initializer_name = saver->restore_op_name;
  }
  if (!has_tensor(editor, def->snapshot_name))
    def->snapshot_name = (char *)sp_outlet_name(sp_add_variable_read(variable));
  if (!has_tensor(editor, def->initial_value_name)) def->initial_value_name = "";
  sp_bytes bytes;
  if (sp_editor_note(editor, sp_proto_encode(def, &editor->arena, &bytes)))
    out->value[out->n_value++] = (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static void mend_collection(sp_editor *editor, const char *name) {
  Sp__CollectionDef *collection = sp_editor_collection(editor, name);
  if (!collection || collection->kind_case != SP__COLLECTION_DEF__KIND_BYTES_LIST) return;
  Sp__CollectionDef__BytesList *list = collection->bytes_list;
  size_t count = list->n_value;
  list->n_value = 0;
  for (size_t i = 0; i < count; i++) {
    Sp__VariableDef *def;
    sp_status *status =
        sp_proto_decode(&sp__variable_def__descriptor, sp_proto_bytes(list->value[i]),
                        &editor->arena, (void *)&def);
    if (!sp_editor_note(editor, sp_annotate(status, "the collection '%s'", name))) return;
    add_variable(editor, def, list);
  }
}

// Otherwise tf.saved_model.load would share the variables among all models with those names.
static void collect_variables(sp_editor *editor) {
  int count = editor->graph->vertices.count;
  Sp__CollectionDef *collection = sp_editor_message(editor, &sp__collection_def__descriptor);
  Sp__CollectionDef__BytesList *list =
      sp_editor_message(editor, &sp__collection_def__bytes_list__descriptor);
  if (!collection || !list || !(list->value = SP_EDIT_NEW(editor, ProtobufCBinaryData, count)))
    return;
  sp_map makers = {0}; // Several nodes for one variable must go on sharing it by name.
  for (int i = 0; i < count; i++) {
    sp_vertex *vertex = editor->graph->vertices.items[i];
    if (!sp_makes_variable(vertex->op)) continue;
    if (sp_map_get_name(&makers, key_of(vertex))) return;
    if (!sp_map_put_name(&makers, &editor->arena, key_of(vertex), vertex))
      sp_editor_note(editor, sp_out_of_memory());
    Sp__VariableDef def = SP__VARIABLE_DEF__INIT;
    def.variable_name = (char *)sp_outlet_name((sp_outlet){vertex, 0});
    def.is_resource = is_resource(vertex);
    add_variable(editor, &def, list);
  }
  collection->kind_case = SP__COLLECTION_DEF__KIND_BYTES_LIST;
  collection->bytes_list = list;
  if (list->n_value) sp_editor_set_collection(editor, "variables", collection);
}

void sp_mend_variable_collections(sp_editor *editor) {
  static const char *const names[] = {
      "variables",        "trainable_variables",      "local_variables", "model_variables",
      "metric_variables", "moving_average_variables", "global_step"};
  for (int i = 0; i < SP_LENGTH(names); i++) mend_collection(editor, names[i]);
  if (editor->meta->saver_def && !sp_editor_collection(editor, "variables") &&
      !sp_object_graph(editor))
    collect_variables(editor);
}
