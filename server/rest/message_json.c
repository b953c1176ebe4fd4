// The recursion is as deep as the message, which the decoder limits.
#include "server/rest/message_json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "proto/reflect.h"
#include "server/json/writer.h"
#include "server/proto/get_model_metadata.pb-c.h"
#include "server/proto/get_model_status.pb-c.h"

typedef struct {
  sp_text *out;
  sp_arena *arena;
  int depth;
  bool is_empty; // Nothing is in the innermost object or array yet.
} printer;

static void put_text(printer *p, const char *text) {
  sp_json_put_string(p->out, (sp_bytes){text ? text : "", text ? strlen(text) : 0});
}

static void open_brackets(printer *p, const char *bracket) {
  sp_json_put(p->out, bracket);
  p->depth++;
  p->is_empty = true;
}

static void close_brackets(printer *p, const char *bracket) {
  p->depth--;
  if (!p->is_empty) sp_text_format(p->out, "\n%*s", p->depth, "");
  sp_json_put(p->out, bracket);
  p->is_empty = false;
}

static void begin_item(printer *p) {
  sp_text_format(p->out, "%s\n%*s", p->is_empty ? "" : ",", p->depth, "");
  p->is_empty = false;
}

static void begin_member(printer *p, const char *key) {
  begin_item(p);
  put_text(p, key);
  sp_json_put(p->out, ": ");
}

// Unlike a tensor's, these are strings when they are not finite.
static void put_real(printer *p, double value, bool is_float) {
  const char *quote = isfinite(value) ? "" : "\"";
  sp_json_put(p->out, quote);
  if (is_float) sp_json_put_float(p->out, (float)value);
  else sp_json_put_double(p->out, value);
  sp_json_put(p->out, quote);
}

static void put_enum(printer *p, const ProtobufCEnumDescriptor *type, int number) {
  const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
  if (value) put_text(p, value->name);
  else sp_json_put_int(p->out, number);
}

static sp_status *put_message(printer *p, ProtobufCMessage *message);

static sp_status *put_value(printer *p, const ProtobufCFieldDescriptor *field, const void *value) {
  switch (field->type) {
  case PROTOBUF_C_TYPE_MESSAGE: return put_message(p, *(ProtobufCMessage *const *)value);
  case PROTOBUF_C_TYPE_STRING: put_text(p, *(const char *const *)value); break;
  case PROTOBUF_C_TYPE_BYTES:
    sv_json_put_base64(p->out, sp_proto_bytes(*(const ProtobufCBinaryData *)value));
    break;
  case PROTOBUF_C_TYPE_ENUM: put_enum(p, field->descriptor, *(const int *)value); break;
  case PROTOBUF_C_TYPE_BOOL: sp_json_put(p->out, *(const int *)value ? "true" : "false"); break;
  case PROTOBUF_C_TYPE_FLOAT: put_real(p, *(const float *)value, true); break;
  case PROTOBUF_C_TYPE_DOUBLE: put_real(p, *(const double *)value, false); break;
  case PROTOBUF_C_TYPE_INT32: sp_json_put_int(p->out, *(const int32_t *)value); break;
  case PROTOBUF_C_TYPE_UINT32: sp_json_put_int(p->out, *(const uint32_t *)value); break;
  case PROTOBUF_C_TYPE_INT64:
    sp_text_format(p->out, "\"%" PRId64 "\"", *(const int64_t *)value);
    break;
  case PROTOBUF_C_TYPE_UINT64:
    sp_text_format(p->out, "\"%" PRIu64 "\"", *(const uint64_t *)value);
    break;
  default: return sp_error(SP_INTERNAL, "field '%s' has a type with no JSON form", field->name);
  }
  return NULL;
}

static size_t item_size(ProtobufCType type) {
  switch (type) {
  case PROTOBUF_C_TYPE_MESSAGE:
  case PROTOBUF_C_TYPE_STRING: return sizeof(void *);
  case PROTOBUF_C_TYPE_BYTES: return sizeof(ProtobufCBinaryData);
  case PROTOBUF_C_TYPE_DOUBLE:
  case PROTOBUF_C_TYPE_INT64:
  case PROTOBUF_C_TYPE_UINT64: return sizeof(int64_t);
  default: return sizeof(int32_t);
  }
}

static bool is_map(const ProtobufCFieldDescriptor *field) {
  if (field->type != PROTOBUF_C_TYPE_MESSAGE) return false;
  const ProtobufCMessageDescriptor *entry = field->descriptor;
  return entry->n_fields == 2 && !strcmp(entry->fields[0].name, "key");
}

static sp_status *put_map(printer *p, ProtobufCMessage *const *entries, size_t count) {
  open_brackets(p, "{");
  for (size_t i = 0; i < count; i++) {
    const ProtobufCFieldDescriptor *key = entries[i]->descriptor->fields, *value = key + 1;
    begin_member(p, *(const char **)sp_field_member(entries[i], key));
    SP_TRY(put_value(p, value, sp_field_member(entries[i], value)));
  }
  close_brackets(p, "}");
  return NULL;
}

static sp_status *put_field(printer *p, ProtobufCMessage *message,
                            const ProtobufCFieldDescriptor *field) {
  void *member = sp_field_member(message, field);
  if (!sp_field_is_list(field)) return put_value(p, field, member);
  size_t count = *(size_t *)sp_field_quantifier(message, field);
  if (is_map(field)) return put_map(p, *(ProtobufCMessage ***)member, count);
  open_brackets(p, "[");
  for (size_t i = 0; i < count; i++) {
    begin_item(p);
    SP_TRY(put_value(p, field, *(char **)member + i * item_size(field->type)));
  }
  close_brackets(p, "]");
  return NULL;
}

static bool is_present(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
  if (sp_field_in_oneof(field))
    return *(uint32_t *)sp_field_quantifier(message, field) == field->id;
  return sp_field_is_list(field) || field->type != PROTOBUF_C_TYPE_MESSAGE ||
         *(void **)sp_field_member(message, field);
}

static sp_status *put_object(printer *p, ProtobufCMessage *message) {
  const ProtobufCMessageDescriptor *type = message->descriptor;
  open_brackets(p, "{");
  for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
    if (!is_present(message, f)) continue;
    begin_member(p, f->name);
    SP_TRY(put_field(p, message, f));
  }
  // Our schema leaves out a dimension's name, which TensorFlow does not use.
  if (type == &sp__tensor_shape_proto__dim__descriptor) {
    begin_member(p, "name");
    put_text(p, "");
  }
  close_brackets(p, "}");
  return NULL;
}

// The only Any holds the signatures, and is printed without its "@type".
static sp_status *put_signatures(printer *p, const Sp__Any *any) {
  ProtobufCMessage *signatures;
  SP_TRY(sp_proto_decode(&sv__signature_def_map__descriptor, sp_proto_bytes(any->value), p->arena,
                         &signatures));
  return put_object(p, signatures);
}

static void put_status(printer *p, const Sv__StatusProto *status) {
  open_brackets(p, "{");
  begin_member(p, "error_code");
  put_text(p, sp_code_name((sp_code)status->error_code));
  begin_member(p, "error_message");
  put_text(p, status->error_message);
  close_brackets(p, "}");
}

static sp_status *put_message(printer *p, ProtobufCMessage *message) {
  const ProtobufCMessageDescriptor *type = message->descriptor;
  if (type == &sp__any__descriptor) return put_signatures(p, (Sp__Any *)message);
  if (type == &sv__int64_value__descriptor) return put_field(p, message, type->fields);
  if (type != &sv__status_proto__descriptor) return put_object(p, message);
  put_status(p, (Sv__StatusProto *)message);
  return NULL;
}

sp_status *sv_write_message(sp_text *out, ProtobufCMessage *message, sp_arena *arena) {
  SP_TRY(put_message(&(printer){.out = out, .arena = arena}, message));
  sp_json_put(out, "\n");
  return sp_text_check(out);
}
