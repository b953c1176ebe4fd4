// Protobuf's text format, for any message of the schemas.
//
//   fields = { (NAME | "[" URL "]") [":"] (value | "[" [value {"," value}] "]") [";" | ","] }
//   value  = "{" fields "}" | "<" fields ">" | literal
//
// A field that the schema lacks follows the same grammar, with a NULL descriptor and nowhere to go.
#include <string.h>

#include "proto/lexer.h"
#include "proto/reflect.h"
#include "proto/saved_model.pb-c.h"

typedef struct {
  sp_lexer lexer;
  sp_arena *arena;
  sp_text scratch;
  int depth;
  bool is_strict;
} parser;

static sp_status *parse_fields(parser *p, ProtobufCMessage *message, const char *closer);

// ---- Literals ----

static sp_status *parse_integer(parser *p, int64_t low, uint64_t high, void *slot) {
  uint64_t value;
  SP_TRY(sp_lexer_integer(&p->lexer, low, high, &value));
  if (high > UINT32_MAX) *(uint64_t *)slot = value;
  else *(uint32_t *)slot = (uint32_t)value;
  return NULL;
}

static sp_status *parse_real(parser *p, ProtobufCType type, void *slot) {
  double value;
  SP_TRY(sp_lexer_real(&p->lexer, &p->scratch, &value));
  if (type == PROTOBUF_C_TYPE_DOUBLE) *(double *)slot = value;
  else *(float *)slot = (float)value;
  return NULL;
}

static sp_status *parse_bool(parser *p, protobuf_c_boolean *slot) {
  static const char *const spellings[] = {"false", "true", "False", "True", "f", "t"};
  if (p->lexer.kind == SP_TOKEN_NUMBER) return parse_integer(p, 0, 1, slot);
  for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
    *slot = i % 2 == 1;
    if (sp_lexer_accept(&p->lexer, spellings[i])) return NULL;
  }
  return sp_lexer_expected(&p->lexer, "true or false");
}

static sp_status *parse_enum(parser *p, const ProtobufCEnumDescriptor *descriptor, int *slot) {
  if (p->lexer.kind == SP_TOKEN_NUMBER || sp_lexer_sees(&p->lexer, "-"))
    return parse_integer(p, INT32_MIN, INT32_MAX, slot);
  for (unsigned i = 0; i < descriptor->n_values; i++) {
    *slot = descriptor->values[i].value;
    if (sp_lexer_accept(&p->lexer, descriptor->values[i].name)) return NULL;
  }
  const char *what = sp_arena_format(p->arena, "a value of %s", descriptor->short_name);
  return what ? sp_lexer_expected(&p->lexer, what) : sp_out_of_memory();
}

static sp_status *parse_string(parser *p, ProtobufCType type, void *slot) {
  sp_lexer at_string = p->lexer;
  SP_TRY(sp_lexer_string(&p->lexer, &p->scratch));
  size_t size = p->scratch.size;
  char *copy = sp_arena_string(p->arena, p->scratch.data, size);
  if (!copy) return sp_out_of_memory();
  if (type == PROTOBUF_C_TYPE_BYTES) {
    *(ProtobufCBinaryData *)slot = (ProtobufCBinaryData){size, size ? (uint8_t *)copy : NULL};
    return NULL;
  }
  *(char **)slot = copy;
  return strlen(copy) == size ? NULL : sp_lexer_error(&at_string, "a name holds a zero byte");
}

static sp_status *skip_literal(parser *p) {
  sp_lexer *lexer = &p->lexer;
  if (lexer->kind == SP_TOKEN_STRING) return sp_lexer_string(lexer, &p->scratch);
  sp_lexer_accept(lexer, "-");
  if (lexer->kind != SP_TOKEN_NUMBER && lexer->kind != SP_TOKEN_NAME)
    return sp_lexer_expected(lexer, "a value");
  sp_lexer_advance(lexer);
  return NULL;
}

// ---- Values ----

static bool sees_message(const parser *p) {
  return sp_lexer_sees(&p->lexer, "{") || sp_lexer_sees(&p->lexer, "<");
}

// A NULL descriptor skips the message and gives NULL.
static sp_status *parse_message(parser *p, const ProtobufCMessageDescriptor *descriptor,
                                ProtobufCMessage **out) {
  if (!sees_message(p)) return sp_lexer_expected(&p->lexer, "'{'");
  if (p->depth == SP_PROTO_MAX_DEPTH)
    return sp_lexer_error(&p->lexer, "messages nest deeper than the limit of %d",
                          SP_PROTO_MAX_DEPTH);
  const char *closer = sp_lexer_sees(&p->lexer, "{") ? "}" : ">";
  sp_lexer_advance(&p->lexer);
  *out = descriptor ? sp_message_create(descriptor, p->arena) : NULL;
  if (descriptor && !*out) return sp_out_of_memory();
  p->depth++;
  SP_TRY(parse_fields(p, *out, closer));
  p->depth--;
  return NULL;
}

static sp_status *parse_into(parser *p, const ProtobufCFieldDescriptor *field, void *slot) {
  switch (field->type) {
  case PROTOBUF_C_TYPE_INT32:
  case PROTOBUF_C_TYPE_SINT32:
  case PROTOBUF_C_TYPE_SFIXED32: return parse_integer(p, INT32_MIN, INT32_MAX, slot);
  case PROTOBUF_C_TYPE_INT64:
  case PROTOBUF_C_TYPE_SINT64:
  case PROTOBUF_C_TYPE_SFIXED64: return parse_integer(p, INT64_MIN, INT64_MAX, slot);
  case PROTOBUF_C_TYPE_UINT32:
  case PROTOBUF_C_TYPE_FIXED32: return parse_integer(p, 0, UINT32_MAX, slot);
  case PROTOBUF_C_TYPE_UINT64:
  case PROTOBUF_C_TYPE_FIXED64: return parse_integer(p, 0, UINT64_MAX, slot);
  case PROTOBUF_C_TYPE_FLOAT:
  case PROTOBUF_C_TYPE_DOUBLE: return parse_real(p, field->type, slot);
  case PROTOBUF_C_TYPE_BOOL: return parse_bool(p, slot);
  case PROTOBUF_C_TYPE_ENUM: return parse_enum(p, field->descriptor, slot);
  case PROTOBUF_C_TYPE_STRING:
  case PROTOBUF_C_TYPE_BYTES: return parse_string(p, field->type, slot);
  default: return parse_message(p, field->descriptor, slot);
  }
}

static size_t item_size(ProtobufCType type) {
  switch (type) {
  case PROTOBUF_C_TYPE_INT64:
  case PROTOBUF_C_TYPE_SINT64:
  case PROTOBUF_C_TYPE_SFIXED64:
  case PROTOBUF_C_TYPE_UINT64:
  case PROTOBUF_C_TYPE_FIXED64:
  case PROTOBUF_C_TYPE_DOUBLE: return sizeof(uint64_t);
  case PROTOBUF_C_TYPE_BYTES: return sizeof(ProtobufCBinaryData);
  case PROTOBUF_C_TYPE_STRING:
  case PROTOBUF_C_TYPE_MESSAGE: return sizeof(void *);
  default: return sizeof(uint32_t);
  }
}

// A list has no member for its capacity, which is therefore its count rounded up to a power of two.
static void *append_item(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                         sp_arena *arena) {
  size_t *count = sp_field_quantifier(message, field), size = item_size(field->type);
  void **items = sp_field_member(message, field);
  if ((*count & (*count - 1)) == 0) {
    void *larger = sp_arena_alloc(arena, *count ? 2 * *count : 1, size);
    if (!larger) return NULL;
    if (*count) memcpy(larger, *items, *count * size);
    *items = larger;
  }
  return (char *)*items + (*count)++ * size;
}

static sp_status *parse_value(parser *p, ProtobufCMessage *message,
                              const ProtobufCFieldDescriptor *field, bool after_colon) {
  bool is_message = field ? field->type == PROTOBUF_C_TYPE_MESSAGE : sees_message(p);
  if (!is_message && !after_colon) return sp_lexer_expected(&p->lexer, "':'");
  if (!field) {
    ProtobufCMessage *skipped;
    return is_message ? parse_message(p, NULL, &skipped) : skip_literal(p);
  }
  void *slot = sp_field_is_list(field) ? append_item(message, field, p->arena)
                                       : sp_field_member(message, field);
  return slot ? parse_into(p, field, slot) : sp_out_of_memory();
}

// ---- Fields ----

// Everything after a field's name.
static sp_status *parse_values(parser *p, ProtobufCMessage *message,
                               const ProtobufCFieldDescriptor *field) {
  bool colon = sp_lexer_accept(&p->lexer, ":");
  bool may_be_list = !field || sp_field_is_list(field);
  if (!may_be_list || !sp_lexer_accept(&p->lexer, "["))
    return parse_value(p, message, field, colon);
  if (sp_lexer_accept(&p->lexer, "]")) return NULL;
  do {
    SP_TRY(parse_value(p, message, field, colon));
  } while (sp_lexer_accept(&p->lexer, ","));
  return sp_lexer_accept(&p->lexer, "]") ? NULL : sp_lexer_expected(&p->lexer, "',' or ']'");
}

// Refuses a second value where only one fits.
static sp_status *claim_field(parser *p, ProtobufCMessage *message,
                              const ProtobufCFieldDescriptor *field, uint64_t *seen) {
  const ProtobufCMessageDescriptor *descriptor = message->descriptor;
  if (sp_field_is_list(field)) return NULL;
  if (!sp_field_mark(descriptor, field, seen))
    return sp_lexer_error(&p->lexer, "%s.%s appears twice", descriptor->short_name, field->name);
  if (!sp_field_in_oneof(field)) return NULL;
  uint32_t *chosen = sp_field_quantifier(message, field);
  if (*chosen)
    return sp_lexer_error(&p->lexer, "%s cannot have both '%s' and '%s'", descriptor->short_name,
                          protobuf_c_message_descriptor_get_field(descriptor, *chosen)->name,
                          field->name);
  *chosen = field->id;
  return NULL;
}

static sp_status *check_unknown_field(parser *p, const ProtobufCMessage *message) {
  if (!p->is_strict || !message || !message->descriptor->n_fields) return NULL;
  const ProtobufCMessageDescriptor *descriptor = message->descriptor;
  sp_text known = {0};
  sp_text_format(&known, "a field of %s (", descriptor->short_name);
  for (unsigned i = 0; i < descriptor->n_fields; i++)
    sp_text_format(&known, "%s%s", descriptor->fields[i].name,
                   i + 1 < descriptor->n_fields ? ", " : ")");
  sp_status *status = sp_lexer_expected(&p->lexer, sp_text_string(&known));
  sp_text_free(&known);
  return status;
}

static sp_status *parse_named_field(parser *p, ProtobufCMessage *message, uint64_t *seen) {
  const ProtobufCFieldDescriptor *field =
      message ? sp_field_named(message->descriptor, p->lexer.token) : NULL;
  SP_TRY(field ? claim_field(p, message, field, seen) : check_unknown_field(p, message));
  sp_lexer_advance(&p->lexer);
  return parse_values(p, message, field);
}

// An Any written as its content is serialised again. Assets are the only content that is read.
static sp_status *parse_any_content(parser *p, Sp__Any *any) {
  any->type_url = sp_arena_string(p->arena, p->scratch.data, p->scratch.size);
  if (!any->type_url) return sp_out_of_memory();
  const char *name = strrchr(any->type_url, '/');
  if (!name || strcmp(name, "/tensorflow.AssetFileDef") != 0) return parse_values(p, NULL, NULL);

  ProtobufCMessage *content = NULL;
  sp_bytes bytes;
  sp_lexer_accept(&p->lexer, ":");
  SP_TRY(parse_message(p, &sp__asset_file_def__descriptor, &content));
  SP_TRY(sp_proto_encode(content, p->arena, &bytes));
  any->value = (ProtobufCBinaryData){bytes.size, bytes.size ? (uint8_t *)bytes.data : NULL};
  return NULL;
}

// After "[": an extension's name, or the type of an Any's content.
static sp_status *parse_bracketed_field(parser *p, ProtobufCMessage *message) {
  SP_TRY(check_unknown_field(p, message));
  sp_lexer *lexer = &p->lexer;
  p->scratch.size = 0;
  do {
    bool fits = lexer->kind == SP_TOKEN_NAME || lexer->kind == SP_TOKEN_NUMBER ||
                sp_lexer_sees(lexer, ".") || sp_lexer_sees(lexer, "/") || sp_lexer_sees(lexer, "-");
    if (!fits) return sp_lexer_expected(lexer, "a type's name and then ']'");
    sp_text_append(&p->scratch, lexer->token.data, lexer->token.size);
    sp_lexer_advance(lexer);
  } while (!sp_lexer_accept(lexer, "]"));
  SP_TRY(sp_text_check(&p->scratch));
  if (message && message->descriptor == &sp__any__descriptor)
    return parse_any_content(p, (Sp__Any *)message);
  return parse_values(p, NULL, NULL);
}

// Up to and including `closer`, or the end of the text if that is NULL.
static sp_status *parse_fields(parser *p, ProtobufCMessage *message, const char *closer) {
  sp_lexer *lexer = &p->lexer;
  uint64_t seen = 0;
  while (closer ? !sp_lexer_accept(lexer, closer) : lexer->kind != SP_TOKEN_END) {
    if (lexer->kind == SP_TOKEN_NAME) SP_TRY(parse_named_field(p, message, &seen));
    else if (sp_lexer_accept(lexer, "[")) SP_TRY(parse_bracketed_field(p, message));
    else if (!closer) return sp_lexer_expected(lexer, "a field's name");
    else if (*closer == '}') return sp_lexer_expected(lexer, "a field's name or '}'");
    else return sp_lexer_expected(lexer, "a field's name or '>'");
    if (!sp_lexer_accept(lexer, ";")) sp_lexer_accept(lexer, ",");
  }
  return NULL;
}

static sp_status *parse_text(const ProtobufCMessageDescriptor *descriptor, sp_bytes text,
                             bool is_strict, sp_arena *arena, void *out) {
  void *message = sp_message_create(descriptor, arena);
  if (!message) return sp_out_of_memory();
  parser p = {.lexer = sp_lexer_start(text), .arena = arena, .is_strict = is_strict};
  sp_status *status = parse_fields(&p, message, NULL);
  sp_text_free(&p.scratch);
  if (status) return status;
  SP_TRY(sp_message_complete_maps(message, arena));
  memcpy(out, &message, sizeof message);
  return NULL;
}

sp_status *sp_proto_parse_text(const ProtobufCMessageDescriptor *descriptor, sp_bytes text,
                               sp_arena *arena, void *out) {
  return parse_text(descriptor, text, false, arena, out);
}

sp_status *sp_proto_parse_text_strictly(const ProtobufCMessageDescriptor *descriptor, sp_bytes text,
                                        sp_arena *arena, void *out) {
  return parse_text(descriptor, text, true, arena, out);
}
