// Turns bfloat16 into float32. It goes by the schema, so no place that holds a type is missed.
#include "convert/float32.h"

#include <string.h>

#include "base/numbers.h"
#include "convert/object_graph.h"
#include "convert/passes.h"
#include "edit/build.h"
#include "edit/meta.h"
#include "proto/reflect.h"
#include "proto/wire.h"

enum { FULL_TYPE_FIELD = 17 }; // Of an ArgDef. TensorFlow infers it again.

static bool is_bfloat16(Sp__DataType type) {
  return type == SP__DATA_TYPE__DT_BFLOAT16 || type == SP__DATA_TYPE__DT_BFLOAT16_REF;
}

// A short list of values stays short.
static void widen_values(sp_editor *editor, Sp__TensorProto *tensor) {
  sp_bytes packed = sp_proto_bytes(tensor->tensor_content);
  size_t count = packed.size ? packed.size / sizeof(uint16_t) : tensor->n_half_val;
  uint32_t *wide = SP_EDIT_NEW(editor, uint32_t, count);
  if (!wide) return;
  for (size_t i = 0; i < count; i++) {
    uint16_t bits;
    if (packed.size) memcpy(&bits, packed.data + i * sizeof bits, sizeof bits);
    else bits = (uint16_t)tensor->half_val[i];
    wide[i] = (uint32_t)bits << 16;
  }
  tensor->n_half_val = 0;
  if (packed.size) {
    tensor->tensor_content = (ProtobufCBinaryData){count * sizeof *wide, (uint8_t *)wide};
  } else {
    tensor->float_val = (float *)wide;
    tensor->n_float_val = count;
  }
}

// Whether the message has bfloat16 anywhere. With an editor, it also widens it in place.
static bool visit(ProtobufCMessage *message, sp_editor *editor) {
  const ProtobufCMessageDescriptor *descriptor = message->descriptor;
  if (editor && descriptor == &sp__tensor_proto__descriptor &&
      is_bfloat16(((Sp__TensorProto *)message)->dtype))
    widen_values(editor, (Sp__TensorProto *)message);
  bool found = false;
  for (unsigned i = 0; i < descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
    bool is_type = field->descriptor == &sp__data_type__descriptor;
    if (!is_type && field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    if (sp_field_in_oneof(field) && *(uint32_t *)sp_field_quantifier(message, field) != field->id)
      continue;
    void *items = sp_field_member(message, field);
    size_t count = sp_field_is_list(field) ? *(size_t *)sp_field_quantifier(message, field) : 1;
    if (sp_field_is_list(field)) items = *(void **)items;
    for (size_t k = 0; k < count; k++) {
      if (!is_type) {
        ProtobufCMessage *child = ((ProtobufCMessage **)items)[k];
        found |= child && visit(child, editor);
      } else if (is_bfloat16(((Sp__DataType *)items)[k])) {
        found = true;
        if (editor)
          ((Sp__DataType *)items)[k] -= SP__DATA_TYPE__DT_BFLOAT16 - SP__DATA_TYPE__DT_FLOAT;
      }
    }
  }
  return found;
}

// A widened copy of a message that may be the model's, or NULL if there is nothing to widen.
static void *widened(sp_editor *editor, const void *message) {
  if (!message || !visit((ProtobufCMessage *)message, NULL)) return NULL;
  ProtobufCMessage *copy = NULL;
  sp_arena scratch = {0};
  sp_bytes bytes;
  if (sp_editor_note(editor, sp_proto_encode(message, &scratch, &bytes)) &&
      sp_editor_note(editor, sp_proto_decode(((const ProtobufCMessage *)message)->descriptor, bytes,
                                             &editor->arena, (void *)&copy)))
    visit(copy, editor);
  sp_arena_free(&scratch);
  return copy;
}

static void widen_declaration(sp_editor *editor, const Sp__OpDef__ArgDef **declaration) {
  Sp__OpDef__ArgDef *copy = widened(editor, *declaration);
  if (!copy) return;
  sp_set_unknown_field(editor, copy, FULL_TYPE_FIELD, (sp_bytes){0});
  *declaration = copy;
}

static bool depends_on_bits(const sp_vertex *vertex) {
  static const char *const ops[] = {"Bitcast", "DecodeRaw", "DecodePaddedRaw", "ParseTensor",
                                    "XlaCallModule"};
  for (int i = 0; i < SP_LENGTH(ops); i++)
    if (sp_vertex_is(vertex, ops[i])) return true;
  return false;
}

static sp_status *widen_vertex(sp_vertex *vertex) {
  sp_editor *editor = vertex->body->editor;
  widen_declaration(editor, &vertex->declaration);
  bool changed = false;
  for (int i = 0; i < vertex->attrs.count; i++) {
    Sp__AttrEntry *copy = widened(editor, vertex->attrs.items[i]);
    if (copy) vertex->attrs.items[i] = copy;
    changed |= copy != NULL;
  }
  if (!changed) return NULL;
  vertex->origin = NULL; // Its unknown fields hold a full type.
  if (depends_on_bits(vertex))
    return sp_vertex_error(vertex, SP_UNIMPLEMENTED,
                           "it depends on the bits of bfloat16; convert without --float32");
  return NULL;
}

static bool is_idle_cast(const sp_vertex *vertex) {
  return sp_vertex_is(vertex, "Cast") && vertex->inputs.count == 1 &&
         sp_vertex_type(vertex, "SrcT") == sp_vertex_type(vertex, "DstT");
}

sp_status *sp_convert_to_float32(sp_conversion *conversion) {
  sp_editor *editor = conversion->editor;
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(editor, b)); b++) {
    SP_TRY(widen_vertex(&body->header));
    for (int i = 0; i < body->vertices.count; i++) SP_TRY(widen_vertex(body->vertices.items[i]));
    for (int i = 0; i < body->results.count; i++)
      widen_declaration(editor, &body->results.items[i].declaration);
  }
  for (int b = 0; (body = sp_editor_body(editor, b)); b++)
    for (int i = 0; i < body->vertices.count; i++)
      if (is_idle_cast(body->vertices.items[i]))
        sp_vertex_forward(body->vertices.items[i], body->vertices.items[i]->inputs.items, 1);
  visit(&editor->meta->base, editor);
  Sp__SavedObjectGraph *objects = sp_object_graph(editor);
  if (objects) visit(&objects->base, editor);
  sp_set_object_graph(editor, objects);
  return sp_editor_check(editor);
}

bool sp_uses_bfloat16(const sp_editor *editor) {
  const sp_body *body;
  for (int b = 0; (body = sp_editor_body(editor, b)); b++)
    for (int i = 0; i < body->vertices.count; i++)
      if (is_bfloat16(sp_vertex_type(body->vertices.items[i], "T"))) return true;
  return false;
}

// JSON allows spaces after a value, so no length in the message around it changes.
void sp_widen_keras_metadata(char *data, size_t size) {
  static const char *const policies[] = {"\"mixed_bfloat16\"", "\"bfloat16\""};
  static const char wide[] = "\"float32\"";
  for (int i = 0; i < SP_LENGTH(policies); i++) {
    size_t length = strlen(policies[i]);
    for (char *at = data; (at = memmem(at, size - (size_t)(at - data), policies[i], length));) {
      memset(at, ' ', length);
      memcpy(at, wide, sizeof wide - 1);
    }
  }
}
