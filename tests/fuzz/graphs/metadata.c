// Changes what surrounds a graph: signatures, the saver, collections and assets.
#include <string.h>

#include "fuzz/fuzz.h"
#include "fuzz/graphs/mutation.h"
#include "proto/reflect.h"

// One field and one string, each drawn evenly from those seen so far.
typedef struct {
  size_t fields_seen, texts_seen;
  ProtobufCMessage *message;
  const ProtobufCFieldDescriptor *field;
  char *text;
} draw;

static size_t item_size(const ProtobufCFieldDescriptor *field) {
  switch (field->type) {
  case PROTOBUF_C_TYPE_BYTES: return sizeof(ProtobufCBinaryData);
  case PROTOBUF_C_TYPE_INT64: return sizeof(int64_t);
  case PROTOBUF_C_TYPE_STRING:
  case PROTOBUF_C_TYPE_MESSAGE: return sizeof(void *);
  default: return sizeof(int32_t);
  }
}

static size_t item_count(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
  void *quantifier = sp_field_quantifier(message, field);
  if (sp_field_is_list(field)) return *(size_t *)quantifier;
  return !sp_field_in_oneof(field) || *(uint32_t *)quantifier == field->id;
}

static void *item_at(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field, size_t i) {
  void *member = sp_field_member(message, field);
  return sp_field_is_list(field) ? *(char **)member + i * item_size(field) : member;
}

static void draw_from(mutation *m, ProtobufCMessage *message, draw *d) {
  if (!message || message == &m->graph->base) return;
  for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
    if (one_in(m, ++d->fields_seen)) d->message = message, d->field = field;
    for (size_t i = 0; i < item_count(message, field); i++) {
      void *item = item_at(message, field, i);
      if (field->type == PROTOBUF_C_TYPE_MESSAGE) draw_from(m, *(ProtobufCMessage **)item, d);
      if (field->type == PROTOBUF_C_TYPE_STRING && one_in(m, ++d->texts_seen))
        d->text = *(char **)item;
    }
  }
}

static char *any_text(mutation *m, const draw *d) {
  static char *const words[] = {"", "^", ":0", "../x", "saved_model_main_op", "legacy_init_op"};
  static const char *const endings[] = {"", "", ":0", ":0", ":0", ":1", ":-1", ":2147483647"};
  if (d->text && one_in(m, 3)) return d->text;
  if (!m->graph->n_node || one_in(m, 5)) return ANY_OF(m, words);
  const char *name = m->graph->node[below(m, m->graph->n_node)]->name;
  char *text = sp_arena_format(m->arena, "%s%s", name, ANY_OF(m, endings));
  REQUIRE(text);
  return text;
}

static void change_field(mutation *m, ProtobufCMessage *root, char *text);

// A collection's bytes mostly describe a variable.
static void change_packed(mutation *m, ProtobufCBinaryData *data, char *text) {
  sp_bytes bytes = sp_proto_bytes(*data);
  ProtobufCMessage *variable;
  if (one_in(m, 4) ||
      !accepted(sp_proto_decode(&sp__variable_def__descriptor, bytes, m->arena, &variable))) {
    change_bytes(m, data);
    return;
  }
  change_field(m, variable, text);
  REQUIRE_OK(sp_proto_encode(variable, m->arena, &bytes));
  *data = (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static void change_item(mutation *m, const draw *d, void *item) {
  switch (d->field->type) {
  case PROTOBUF_C_TYPE_STRING: *(char **)item = any_text(m, d); break;
  case PROTOBUF_C_TYPE_BYTES: change_packed(m, item, d->text); break;
  case PROTOBUF_C_TYPE_INT64: *(int64_t *)item = awkward_int(m, *(int64_t *)item); break;
  case PROTOBUF_C_TYPE_BOOL: *(int32_t *)item = !*(int32_t *)item; break;
  case PROTOBUF_C_TYPE_ENUM: *(int32_t *)item = (int32_t)any_dtype(m); break;
  case PROTOBUF_C_TYPE_MESSAGE:
    *(void **)item = sp_field_is_list(d->field) || sp_field_in_oneof(d->field) || one_in(m, 2)
                         ? new_message(m, d->field->descriptor)
                         : NULL;
    break;
  default: *(int32_t *)item = (int32_t)awkward_int(m, 0);
  }
}

static void change_field(mutation *m, ProtobufCMessage *root, char *text) {
  draw d = {.text = text, .texts_seen = text ? 8 : 0};
  draw_from(m, root, &d);
  REQUIRE(d.field);
  void *member = sp_field_member(d.message, d.field);
  void *quantifier = sp_field_quantifier(d.message, d.field);
  size_t count = item_count(d.message, d.field);
  if (sp_field_is_list(d.field) && (!count || one_in(m, 2))) {
    size_t length = !count || one_in(m, 2) ? count + 1 : below(m, count);
    resize(m, member, quantifier, item_size(d.field), length);
    if (count) return;
  } else if (!count) {
    *(uint32_t *)quantifier = d.field->id;
  }
  change_item(m, &d, item_at(d.message, d.field, below(m, count)));
}

Sp__MetaGraphDef *meta_graph_in(ProtobufCMessage *message) {
  if (message->descriptor == &sp__meta_graph_def__descriptor) return (Sp__MetaGraphDef *)message;
  if (message->descriptor != &sp__saved_model__descriptor) return NULL;
  const Sp__SavedModel *saved = (Sp__SavedModel *)message;
  return saved->n_meta_graphs ? saved->meta_graphs[0] : NULL;
}

void mutate_meta_graph(Sp__MetaGraphDef *meta, sp_arena *arena, unsigned seed) {
  mutation m = {arena, seed, meta->graph_def};
  ProtobufCMessage *whole = &meta->base;
  do {
    if (one_in(&m, 3)) {
      mutate_graph(m.graph, arena, (unsigned)below(&m, UINT32_MAX));
    } else if (whole->n_unknown_fields && one_in(&m, 8)) { // Such as the object graph.
      ProtobufCMessageUnknownField *last = &whole->unknown_fields[whole->n_unknown_fields - 1];
      last->data = memcpy(allocate(&m, last->len, 1), last->data, last->len);
      last->data[below(&m, last->len)] = (uint8_t)below(&m, 20);
    } else {
      change_field(&m, whole, NULL);
    }
    meta->graph_def = m.graph;
  } while (one_in(&m, 3));
}
