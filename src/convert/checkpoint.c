#include "convert/checkpoint.h"

#include "edit/build.h"
#include "graph/tensor_proto.h"
#include "io/bundle_write.h"

#define OBJECT_GRAPH_KEY "_CHECKPOINTABLE_OBJECT_GRAPH"

typedef struct {
  sp_editor *editor;
  const sp_bundle *source;
  bool float32;
  sp_map taken; // Tensors by key.
  sp_map whole; // The keys of the outputs of the graph's RestoreV2 nodes that are not slices.
  SP_VECTOR(sp_saved_tensor) tensors;
} copier;

// Slices are joined, and can still be read apart.
static sp_status *take(copier *self, sp_bytes key, sp_tensor **out) {
  sp_arena *arena = &self->editor->arena;
  if ((*out = sp_map_get(&self->taken, key.data, key.size))) return NULL;
  SP_TRY(sp_bundle_read(self->source, key, sp_bytes_of(""), out));
  if (self->float32 && sp_tensor_dtype(*out) == SP_BF16) {
    sp_tensor *narrow = *out;
    sp_status *status = sp_tensor_cast(narrow, SP_F32, out);
    sp_tensor_release(narrow);
    if (status) return status;
  }
  bool kept = sp_arena_hold_tensor(arena, *out) &&
              sp_map_put(&self->taken, arena, key.data, key.size, *out) &&
              SP_PUSH(arena, &self->tensors, (sp_saved_tensor){key, {"", 0}, *out});
  return kept ? NULL : sp_out_of_memory();
}

// In the graph, a RestoreV2 is followed by the assignment, whose variable has a shape.
static sp_status *check_shape(const sp_vertex *assign, copier *self) {
  if (assign->inputs.count != 2) return NULL;
  sp_outlet value = sp_outlet_source(assign->inputs.items[1]);
  const sp_vertex *variable = assign->inputs.items[0].vertex, *restore = value.vertex;
  const Sp__AttrValue *declared = sp_vertex_attr(variable, "shape");
  if (!sp_vertex_is(restore, "RestoreV2") || restore->inputs.count != 3 || !declared ||
      declared->value_case != SP__ATTR_VALUE__VALUE_SHAPE || sp_vertex_is(variable, "Variable"))
    return NULL;
  const sp_bytes *name = sp_map_get_name(&self->whole, sp_outlet_name(value));
  if (!name) return NULL;
  const sp_tensor *tensor = sp_map_get(&self->taken, name->data, name->size);
  sp_shape shape;
  SP_TRY(sp_shape_from_proto(declared->shape, &shape));
  if (sp_shape_accepts(&shape, &tensor->type)) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "the checkpoint's '%.*s' is %s, but the variable is %s",
                  (int)name->size, name->data, sp_type_text(&tensor->type).text,
                  sp_shape_text(&shape).text);
}

// Sets *needs_all if the keys are known only at run time.
static sp_status *take_restored(copier *self, sp_vertex *restore, bool *needs_all) {
  bool is_whole = restore->inputs.count == 3;
  const sp_tensor *keys = is_whole ? sp_outlet_constant(restore->inputs.items[1]) : NULL;
  const sp_tensor *slices = is_whole ? sp_outlet_constant(restore->inputs.items[2]) : NULL;
  if (!keys || !slices || keys->type.dtype != SP_STRING || slices->type.dtype != SP_STRING ||
      sp_tensor_element_count(keys) != sp_tensor_element_count(slices)) {
    *needs_all = true;
    return NULL;
  }
  for (int i = 0; i < sp_tensor_element_count(keys); i++) {
    sp_bytes *key = (sp_bytes *)keys->data + i;
    sp_outlet output = {restore, i};
    sp_tensor *tensor;
    SP_TRY(take(self, *key, &tensor));
    sp_dtype wanted = (sp_dtype)sp_outlet_type(output);
    if (tensor->type.dtype != wanted)
      return sp_error(SP_INVALID_ARGUMENT, "the checkpoint's '%.*s' is %s, but the graph needs %s",
                      (int)key->size, key->data, sp_dtype_name(tensor->type.dtype),
                      sp_dtype_name(wanted));
    if (!restore->body->name && !((const sp_bytes *)slices->data)[i].size &&
        !sp_map_put_name(&self->whole, &self->editor->arena, sp_outlet_name(output), key))
      return sp_out_of_memory();
  }
  return NULL;
}

sp_status *sp_write_converted_checkpoint(sp_editor *editor, const sp_bundle *source,
                                         const sp_convert_options *options, const char *prefix) {
  copier self = {editor, source, options->float32};
  bool needs_all = false;
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(editor, b)); b++)
    for (int i = 0; i < body->vertices.count; i++)
      if (sp_vertex_is(body->vertices.items[i], "RestoreV2"))
        SP_TRY(take_restored(&self, body->vertices.items[i], &needs_all));
  for (int i = 0; i < editor->graph->vertices.count; i++) {
    const sp_vertex *vertex = editor->graph->vertices.items[i];
    if (sp_vertex_is(vertex, "AssignVariableOp") || sp_vertex_is(vertex, "Assign"))
      SP_TRY(check_shape(vertex, &self));
  }
  needs_all |= !self.tensors.count;
  const sp_table *index = sp_bundle_index(source);
  for (int i = 0; i < index->count; i++) {
    sp_bytes key = index->items[i].key;
    bool is_tensor = key.size && *key.data; // The key of a slice starts with a zero byte.
    if (is_tensor && (needs_all || sp_bytes_equal(key, sp_bytes_of(OBJECT_GRAPH_KEY))))
      SP_TRY(take(&self, key, &(sp_tensor *){0}));
  }
  SP_TRY(sp_editor_check(editor));
  return sp_bundle_write(prefix, self.tensors.items, self.tensors.count, options->cancel);
}
