#include <string.h>

#include "edit/internal.h"
#include "proto/encode.h"

void sp_message_append(sp_editor *editor, void *list, size_t *count, void *item) {
  void **old, **items = SP_EDIT_NEW(editor, void *, *count + 1);
  if (!items) return;
  memcpy((void *)&old, list, sizeof old);
  if (*count) memcpy((void *)items, (void *)old, *count * sizeof *old);
  items[(*count)++] = item;
  memcpy(list, (void *)&items, sizeof items);
}

// ---- Signatures ----

Sp__SignatureDef *sp_editor_add_signature(sp_editor *editor, const char *name) {
  Sp__MetaGraphDef *meta = editor->meta;
  Sp__MetaGraphDef__SignatureEntry *entry =
      sp_editor_message(editor, &sp__meta_graph_def__signature_entry__descriptor);
  if (!entry || !(entry->value = sp_editor_message(editor, &sp__signature_def__descriptor)))
    return NULL;
  entry->key = (char *)sp_editor_format(editor, "%s", name);
  entry->value->method_name = "tensorflow/serving/predict";
  size_t kept = 0;
  for (size_t i = 0; i < meta->n_signature_def; i++)
    if (strcmp(meta->signature_def[i]->key, name) != 0)
      meta->signature_def[kept++] = meta->signature_def[i];
  meta->n_signature_def = kept;
  sp_message_append(editor, (void *)&meta->signature_def, &meta->n_signature_def, entry);
  return entry->value;
}

static void add_tensor(sp_editor *editor, Sp__SignatureDef__TensorEntry ***list, size_t *count,
                       const char *key, const char *tensor, Sp__DataType type,
                       const Sp__TensorShapeProto *shape) {
  Sp__SignatureDef__TensorEntry *entry =
      sp_editor_message(editor, &sp__signature_def__tensor_entry__descriptor);
  Sp__TensorInfo *info = sp_editor_message(editor, &sp__tensor_info__descriptor);
  if (!entry || !info) return;
  entry->key = (char *)sp_editor_format(editor, "%s", key);
  entry->value = info;
  info->encoding_case = SP__TENSOR_INFO__ENCODING_NAME;
  info->name = (char *)tensor;
  info->dtype = type;
  info->tensor_shape = shape ? (Sp__TensorShapeProto *)shape : sp_editor_shape(editor, -1, NULL);
  sp_message_append(editor, (void *)list, count, entry);
}

static void add_outlet(Sp__SignatureDef__TensorEntry ***list, size_t *count, const char *key,
                       sp_outlet value, const Sp__TensorShapeProto *shape) {
  add_tensor(value.vertex->body->editor, list, count, key,
             value.index < 0 ? value.vertex->name : sp_outlet_name(value), sp_outlet_type(value),
             shape ? shape : sp_outlet_shape(value));
}

void sp_signature_add_input(Sp__SignatureDef *signature, const char *key, sp_outlet value,
                            const Sp__TensorShapeProto *shape) {
  if (signature) add_outlet(&signature->inputs, &signature->n_inputs, key, value, shape);
}

void sp_signature_add_output(Sp__SignatureDef *signature, const char *key, sp_outlet value,
                             const Sp__TensorShapeProto *shape) {
  if (signature) add_outlet(&signature->outputs, &signature->n_outputs, key, value, shape);
}

// MLIR has a signature, but no message for it.
static void describe_signature(sp_editor *editor, const sp_signature *signature) {
  Sp__SignatureDef *def = sp_editor_add_signature(editor, signature->name);
  for (size_t i = 0; def && i < signature->input_count; i++) {
    sp_tensor_spec spec = signature->input_specs[i];
    add_tensor(editor, &def->inputs, &def->n_inputs, signature->input_keys[i],
               signature->input_tensors[i], (Sp__DataType)spec.dtype,
               sp_editor_shape(editor, spec.rank, spec.dims));
  }
  for (size_t i = 0; def && i < signature->output_count; i++) {
    sp_tensor_spec spec = signature->output_specs[i];
    add_tensor(editor, &def->outputs, &def->n_outputs, signature->output_keys[i],
               signature->output_tensors[i], (Sp__DataType)spec.dtype,
               sp_editor_shape(editor, spec.rank, spec.dims));
  }
}

void sp_editor_read_meta(sp_editor *editor) {
  const sp_model *model = editor->model;
  Sp__MetaGraphDef outline = SP__META_GRAPH_DEF__INIT;
  if (model->meta) outline = *model->meta;
  outline.graph_def = NULL;
  sp_bytes bytes;
  if (!sp_editor_note(editor, sp_proto_encode(&outline, &editor->arena, &bytes)) ||
      !sp_editor_note(editor, sp_proto_decode(outline.base.descriptor, bytes, &editor->arena,
                                              (void *)&editor->meta)))
    return;
  for (int i = 0; !model->meta && i < model->signature_count; i++)
    describe_signature(editor, &model->signatures[i]);
}

// ---- Collections ----

Sp__CollectionDef *sp_editor_collection(const sp_editor *editor, const char *name) {
  const Sp__MetaGraphDef *meta = editor->meta;
  for (size_t i = meta->n_collection_def; i-- > 0;)
    if (!strcmp(meta->collection_def[i]->key, name)) return meta->collection_def[i]->value;
  return NULL;
}

void sp_editor_set_collection(sp_editor *editor, const char *name, Sp__CollectionDef *collection) {
  Sp__MetaGraphDef *meta = editor->meta;
  size_t kept = 0;
  for (size_t i = 0; i < meta->n_collection_def; i++)
    if (strcmp(meta->collection_def[i]->key, name) != 0)
      meta->collection_def[kept++] = meta->collection_def[i];
  meta->n_collection_def = kept;
  if (!collection) return;
  Sp__MetaGraphDef__CollectionEntry *entry =
      sp_editor_message(editor, &sp__meta_graph_def__collection_entry__descriptor);
  if (!entry) return;
  entry->key = (char *)name;
  entry->value = collection;
  sp_message_append(editor, (void *)&meta->collection_def, &meta->n_collection_def, entry);
}

// ---- Unknown fields, whose data protobuf-c keeps with its length in front ----

sp_bytes sp_unknown_field(const void *message, uint32_t number) {
  const ProtobufCMessage *base = message;
  for (unsigned i = base->n_unknown_fields; i-- > 0;) {
    const ProtobufCMessageUnknownField *field = &base->unknown_fields[i];
    sp_bytes content = {(const char *)field->data, field->len};
    if (field->tag == number && field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
        sp_take_varint(&content, &(uint64_t){0}))
      return content;
  }
  return (sp_bytes){0};
}

void sp_set_unknown_field(sp_editor *editor, void *message, uint32_t number, sp_bytes content) {
  ProtobufCMessage *base = message;
  ProtobufCMessageUnknownField *fields =
      SP_EDIT_NEW(editor, ProtobufCMessageUnknownField, base->n_unknown_fields + 1);
  if (!fields) return;
  unsigned count = 0;
  for (unsigned i = 0; i < base->n_unknown_fields; i++)
    if (base->unknown_fields[i].tag != number) fields[count++] = base->unknown_fields[i];
  if (content.data) {
    sp_text text = {0};
    sp_put_varint(&text, content.size);
    sp_text_append(&text, content.data, content.size);
    uint8_t *data = text.failed ? NULL : sp_arena_copy(&editor->arena, text.data, text.size, 1);
    if (data)
      fields[count++] = (ProtobufCMessageUnknownField){number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
                                                       text.size, data};
    else sp_editor_note(editor, sp_out_of_memory());
    sp_text_free(&text);
  }
  base->unknown_fields = fields;
  base->n_unknown_fields = count;
}
