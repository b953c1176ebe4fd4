#include "convert/meta_graph.h"

#include <string.h>

#include "base/numbers.h"
#include "base/words.h"
#include "convert/saver.h"
#include "edit/meta.h"
#include "import/signatures.h"
#include "proto/decode.h"
#include "proto/encode.h"

// Fields that src/proto leaves out.
enum { STRIPPED_OP_LIST = 2, OP_LIST_OP = 1, OP_NAME = 1, SPARSE_PARTS = 3, COMPONENTS = 2 };

// ---- Signatures ----

static sp_status *add_named(sp_editor *editor, const char *name, sp_vertices *out) {
  sp_vertex *vertex = sp_body_find_tensor(editor->graph, name).vertex;
  if (!vertex || sp_vertex_is(vertex, SP_MISSING_OP))
    return sp_error(SP_INVALID_ARGUMENT, "the meta graph names '%s', which the graph lacks", name);
  SP_EDIT_PUSH(editor, out, vertex);
  return NULL;
}

static sp_status *add_parts(sp_editor *editor, const Sp__TensorInfo *info, int depth,
                            sp_vertices *out) {
  if (info->encoding_case == SP__TENSOR_INFO__ENCODING_COO_SPARSE) {
    for (uint32_t number = 1; number <= SPARSE_PARTS; number++) {
      sp_bytes name = sp_unknown_field(info->coo_sparse, number);
      if (name.size)
        SP_TRY(add_named(editor, sp_editor_format(editor, "%.*s", (int)name.size, name.data), out));
    }
    return NULL;
  }
  if (info->encoding_case != SP__TENSOR_INFO__ENCODING_COMPOSITE_TENSOR ||
      depth > SP_PROTO_MAX_DEPTH)
    return add_named(editor, sp_tensor_info_name(info), out);
  const ProtobufCMessage *composite = &info->composite_tensor->base;
  for (unsigned i = 0; i < composite->n_unknown_fields; i++) {
    ProtobufCMessage one = {.n_unknown_fields = 1, .unknown_fields = &composite->unknown_fields[i]};
    sp_bytes bytes = sp_unknown_field(&one, COMPONENTS);
    if (!bytes.data) continue;
    Sp__TensorInfo *component;
    SP_TRY(sp_proto_decode(info->base.descriptor, bytes, &editor->arena, (void *)&component));
    SP_TRY(add_parts(editor, component, depth + 1, out));
  }
  return NULL;
}

sp_status *sp_signature_vertices(sp_editor *editor, Sp__SignatureDef__TensorEntry *const *entries,
                                 size_t count, sp_vertices *out) {
  for (size_t i = 0; i < count; i++) SP_TRY(add_parts(editor, entries[i]->value, 0, out));
  return sp_editor_check(editor);
}

sp_status *sp_find_signature_def(const sp_editor *editor, const char *name,
                                 const Sp__SignatureDef **out) {
  const sp_model *model = editor->model;
  if (!name) name = model->signature_count == 1 ? model->signatures->name : "serving_default";
  for (size_t i = editor->meta->n_signature_def; i-- > 0;) {
    if (strcmp(editor->meta->signature_def[i]->key, name) != 0) continue;
    *out = editor->meta->signature_def[i]->value;
    return NULL;
  }
  if (model->signature_count)
    SP_TRY(sp_model_find_signature(model, name, &(const sp_signature *){0}));
  return sp_error(SP_NOT_FOUND,
                  "it has no signature; name its tensors with --inputs and --outputs");
}

static sp_status *add_loading_roots(sp_editor *editor, sp_vertices *roots) {
  const sp_model *model = editor->model;
  const char *names[] = {model->saver_prefix_tensor, model->restore_op, model->save_op};
  for (int i = 0; i < SP_LENGTH(names); i++)
    if (names[i]) SP_TRY(add_named(editor, names[i], roots));
  for (int i = 0; i < model->asset_count; i++)
    SP_TRY(add_named(editor, model->assets[i].tensor, roots));
  sp_vertex *init = sp_init_vertex(editor);
  if (init) SP_EDIT_PUSH(editor, roots, init);
  return NULL;
}

sp_status *sp_keep_signature(sp_editor *editor, const char *name) {
  const Sp__SignatureDef *signature;
  sp_vertices roots = {0};
  SP_TRY(sp_find_signature_def(editor, name, &signature));
  SP_TRY(sp_signature_vertices(editor, signature->inputs, signature->n_inputs, &roots));
  SP_TRY(sp_signature_vertices(editor, signature->outputs, signature->n_outputs, &roots));
  SP_TRY(add_loading_roots(editor, &roots));
  sp_body_prune(editor->graph, roots.items, roots.count);

  Sp__MetaGraphDef *meta = editor->meta;
  size_t kept = 0;
  for (size_t i = 0; i < meta->n_signature_def; i++) {
    Sp__MetaGraphDef__SignatureEntry *entry = meta->signature_def[i];
    if (entry->value == signature || !strcmp(entry->key, SP_INIT_OP_SIGNATURE))
      meta->signature_def[kept++] = entry;
  }
  meta->n_signature_def = kept;
  sp_editor_set_collection(editor, "queue_runners", NULL);
  return sp_editor_check(editor);
}

// ---- The init op ----

// A saver restores a mutable table with the op that fills a constant one.
static bool fills_table(const sp_vertex *vertex) {
  if (sp_starts_with(vertex->op, "InitializeTable")) return true;
  return sp_starts_with(vertex->op, "LookupTableImport") && vertex->inputs.count &&
         sp_starts_with(sp_outlet_source(vertex->inputs.items[0]).vertex->op, "HashTable");
}

sp_vertex *sp_init_vertex(const sp_editor *editor) {
  for (size_t i = editor->meta->n_signature_def; i-- > 0;) {
    const Sp__MetaGraphDef__SignatureEntry *entry = editor->meta->signature_def[i];
    if (strcmp(entry->key, SP_INIT_OP_SIGNATURE) != 0 || !entry->value->n_outputs) continue;
    const char *name = sp_tensor_info_name(entry->value->outputs[0]->value);
    return sp_body_find_tensor(editor->graph, name).vertex;
  }
  const Sp__CollectionDef *ops = sp_editor_collection(editor, "saved_model_main_op");
  if (!ops) ops = sp_editor_collection(editor, "legacy_init_op");
  if (!ops || ops->kind_case != SP__COLLECTION_DEF__KIND_NODE_LIST || !ops->node_list->n_value)
    return NULL;
  return sp_body_find_tensor(editor->graph, ops->node_list->value[0]).vertex;
}

void sp_add_table_init_op(sp_editor *editor) {
  if (editor->model->folder || sp_init_vertex(editor)) return;
  sp_body *graph = editor->graph;
  sp_vertex *init = NULL;
  for (int i = 0; i < graph->vertices.count; i++) {
    if (!fills_table(graph->vertices.items[i])) continue;
    if (!init) init = sp_body_add(graph, "init_all_tables", "NoOp");
    sp_vertex_add_control(init, graph->vertices.items[i]);
  }
  if (!init) return;
  Sp__SignatureDef *signature = sp_editor_add_signature(editor, SP_INIT_OP_SIGNATURE);
  sp_signature_add_output(signature, SP_INIT_OP_SIGNATURE, (sp_outlet){init, -1}, NULL);
}

// ---- Mending ----

// The contexts of TensorFlow 1's loops and branches list every node in them, and serve only to
// build gradients. Other savers than the meta graph's own may have lost their nodes.
static bool is_stale(const char *collection) {
  return sp_starts_with(collection, "_tpu") || !strcmp(collection, "while_context") ||
         !strcmp(collection, "cond_context") || !strcmp(collection, "savers");
}

static void mend_collections(sp_editor *editor) {
  Sp__MetaGraphDef *meta = editor->meta;
  size_t kept = 0;
  for (size_t i = 0; i < meta->n_collection_def; i++) {
    Sp__MetaGraphDef__CollectionEntry *entry = meta->collection_def[i];
    if (is_stale(entry->key)) continue;
    if (entry->value->kind_case == SP__COLLECTION_DEF__KIND_NODE_LIST) {
      Sp__CollectionDef__NodeList *list = entry->value->node_list;
      size_t left = 0;
      for (size_t k = 0; k < list->n_value; k++)
        if (sp_body_find_tensor(editor->graph, list->value[k]).vertex)
          list->value[left++] = list->value[k];
      if (!(list->n_value = left)) continue;
    }
    meta->collection_def[kept++] = entry;
  }
  meta->n_collection_def = kept;
  sp_mend_variable_collections(editor);
}

static sp_map ops_in_use(sp_editor *editor) {
  sp_map ops = {0};
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(editor, b)); b++)
    for (int i = 0; i < body->vertices.count; i++)
      if (!sp_map_put_name(&ops, &editor->arena, body->vertices.items[i]->op, body))
        sp_editor_note(editor, sp_out_of_memory());
  return ops;
}

// An older TensorFlow uses the list to drop attributes that it does not know.
static void mend_op_list(sp_editor *editor, Sp__MetaGraphDef__MetaInfoDef *info) {
  sp_bytes rest = sp_unknown_field(info, STRIPPED_OP_LIST);
  sp_map used = ops_in_use(editor);
  sp_text list = {0};
  for (sp_wire_field op, name; rest.size && !sp_take_field(&rest, &op);) {
    sp_bytes fields = op.value;
    if (op.number == OP_LIST_OP && !sp_take_field(&fields, &name) && name.number == OP_NAME &&
        sp_map_get(&used, name.value.data, name.value.size))
      sp_put_bytes_field(&list, OP_LIST_OP, op.value);
  }
  sp_editor_note(editor, sp_text_check(&list));
  sp_set_unknown_field(editor, info, STRIPPED_OP_LIST, (sp_bytes){list.data, list.size});
  sp_text_free(&list);
}

void sp_mend_meta_graph(sp_editor *editor) {
  Sp__MetaGraphDef *meta = editor->meta;
  mend_collections(editor);
  if (!meta->meta_info_def)
    meta->meta_info_def = sp_editor_message(editor, &sp__meta_graph_def__meta_info_def__descriptor);
  if (!meta->meta_info_def) return;
  meta->meta_info_def->n_tags = 0;
  sp_message_append(editor, (void *)&meta->meta_info_def->tags, &meta->meta_info_def->n_tags,
                    "serve");
  mend_op_list(editor, meta->meta_info_def);
}
