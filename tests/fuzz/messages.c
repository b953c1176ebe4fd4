#include "fuzz/messages.h"

#include <string.h>

#include "proto/reflect.h"

static void require_values(ProtobufCMessage *message);

static void require_field(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
  bool is_message = field->type == PROTOBUF_C_TYPE_MESSAGE;
  if (!is_message && field->type != PROTOBUF_C_TYPE_STRING) return;
  void **items = sp_field_member(message, field);
  size_t count = 1;
  if (sp_field_is_list(field)) {
    items = *items;
    count = *(size_t *)sp_field_quantifier(message, field);
  } else if (sp_field_in_oneof(field)) {
    count = *(uint32_t *)sp_field_quantifier(message, field) == field->id;
  } else if (is_message) {
    count = *items != NULL;
  }
  for (size_t i = 0; i < count; i++) {
    REQUIRE(items[i]);
    if (is_message) require_values(items[i]);
  }
}

static void require_values(ProtobufCMessage *message) {
  for (unsigned i = 0; i < message->descriptor->n_fields; i++)
    require_field(message, &message->descriptor->fields[i]);
}

sp_bytes require_sound_message(const void *message, sp_arena *arena) {
  require_values((ProtobufCMessage *)message);
  sp_bytes first, second;
  ProtobufCMessage *again;
  REQUIRE_OK(sp_proto_encode(message, arena, &first));
  const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;
  sp_status *status = sp_proto_decode(type, first, arena, &again);
  // A map's entry at the deepest level has been given a value, which lies deeper still.
  if (strstr(sp_status_message(status), "nest deeper")) {
    sp_status_free(status);
    return (sp_bytes){"", 0};
  }
  REQUIRE_OK(status);
  REQUIRE_OK(sp_proto_encode(again, arena, &second));
  REQUIRE(same_bytes(first, second));
  return first;
}
