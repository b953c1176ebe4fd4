#include "proto/reflect.h"

#include <string.h>

const ProtobufCFieldDescriptor *sp_field_named(const ProtobufCMessageDescriptor *descriptor,
                                               sp_bytes name) {
  for (unsigned i = 0; i < descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
    if (strlen(field->name) == name.size && !memcmp(field->name, name.data, name.size))
      return field;
  }
  return NULL;
}

ProtobufCMessage *sp_message_create(const ProtobufCMessageDescriptor *descriptor, sp_arena *arena) {
  ProtobufCMessage *message = sp_arena_alloc(arena, 1, descriptor->sizeof_message);
  if (message) protobuf_c_message_init(descriptor, message);
  return message;
}

static bool is_map_entry(const ProtobufCMessageDescriptor *descriptor) {
  return descriptor->n_fields == 2 && !strcmp(descriptor->fields[0].name, "key");
}

sp_status *sp_message_complete_maps(ProtobufCMessage *message, sp_arena *arena) {
  const ProtobufCMessageDescriptor *descriptor = message->descriptor;
  for (unsigned i = 0; i < descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    if (sp_field_in_oneof(field) && *(uint32_t *)sp_field_quantifier(message, field) != field->id)
      continue;

    ProtobufCMessage **children = sp_field_member(message, field);
    size_t count = 1;
    if (sp_field_is_list(field)) {
      children = *(ProtobufCMessage ***)sp_field_member(message, field);
      count = *(size_t *)sp_field_quantifier(message, field);
    } else if (!*children) {
      if (!is_map_entry(descriptor)) continue;
      *children = sp_message_create(field->descriptor, arena);
      if (!*children) return sp_out_of_memory();
    }
    for (size_t k = 0; k < count; k++) SP_TRY(sp_message_complete_maps(children[k], arena));
  }
  return NULL;
}
