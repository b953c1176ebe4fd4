#include "convert/object_graph.h"

#include "edit/meta.h"
#include "proto/decode.h"

enum { OBJECT_GRAPH_FIELD = 7 }; // Of MetaGraphDef. Running a model never decodes it.

Sp__SavedObjectGraph *sp_object_graph(sp_editor *editor) {
  sp_bytes bytes = sp_unknown_field(editor->meta, OBJECT_GRAPH_FIELD);
  Sp__SavedObjectGraph *objects = NULL;
  if (!bytes.data) return NULL;
  sp_status *status =
      sp_proto_decode(&sp__saved_object_graph__descriptor, bytes, &editor->arena, (void *)&objects);
  sp_editor_note(editor, sp_annotate(status, "reading the object graph, which --signature drops"));
  return objects;
}

void sp_set_object_graph(sp_editor *editor, const Sp__SavedObjectGraph *objects) {
  sp_bytes bytes = {0};
  if (objects) sp_editor_note(editor, sp_proto_encode(objects, &editor->arena, &bytes));
  sp_set_unknown_field(editor, editor->meta, OBJECT_GRAPH_FIELD, bytes);
}

static void add_root(sp_editor *editor, const char *name, sp_bodies *roots) {
  sp_body *function = sp_editor_function(editor, name);
  if (function) SP_EDIT_PUSH(editor, roots, function);
}

void sp_drop_unused_functions(sp_editor *editor) {
  const Sp__SavedObjectGraph *objects = sp_object_graph(editor);
  sp_bodies roots = {0};
  for (size_t i = 0; objects && i < objects->n_concrete_functions; i++)
    add_root(editor, objects->concrete_functions[i]->key, &roots);
  for (size_t i = 0; objects && i < objects->n_nodes; i++)
    if (objects->nodes[i]->captured_tensor)
      add_root(editor, objects->nodes[i]->captured_tensor->concrete_function, &roots);
  sp_editor_prune_functions(editor, roots.items, roots.count);
}
