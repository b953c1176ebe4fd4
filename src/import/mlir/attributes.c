// Attributes, as MLIR writes them.
#include <string.h>

#include "base/numbers.h"
#include "import/mlir/syntax.h"
#include "proto/decode.h"

const mlir_attr *sp_mlir_find(const mlir_entries *entries, const char *name) {
  for (int i = entries->count; i-- > 0;)
    if (sp_mlir_is(entries->items[i].name, name)) return entries->items[i].value;
  return NULL;
}

sp_bytes sp_mlir_find_string(const mlir_entries *entries, const char *name) {
  const mlir_attr *attr = sp_mlir_find(entries, name);
  bool is_string = attr && (attr->kind == MLIR_STRING || attr->kind == MLIR_SYMBOL);
  return is_string ? attr->string : (sp_bytes){"", 0};
}

static mlir_attr *new_attr(mlir_reader *r, int kind) {
  mlir_attr *attr = MLIR_NEW(r, mlir_attr);
  attr->kind = kind;
  attr->at = sp_mlir_here(r);
  return attr;
}

static const mlir_type *element_type(mlir_reader *r, Sp__DataType dtype) {
  mlir_type *type = MLIR_NEW(r, mlir_type);
  type->dtype = dtype;
  return type;
}

const mlir_attr *sp_mlir_string_attr(mlir_reader *r, int kind, sp_bytes string) {
  mlir_attr *attr = new_attr(r, kind);
  attr->string = string;
  attr->text_size = string.size;
  return attr;
}

const mlir_attr *sp_mlir_integer_attr(mlir_reader *r, Sp__DataType dtype, int64_t value) {
  mlir_attr *attr = new_attr(r, MLIR_NUMBER);
  attr->type = element_type(r, dtype);
  attr->number = (mlir_number){attr->at, .magnitude = (uint64_t)value, .real = (double)value};
  return attr;
}

// ---- Single values ----

static void parse_number(mlir_reader *r, mlir_attr *attr) {
  attr->kind = MLIR_NUMBER;
  attr->number = sp_mlir_number(r);
  if (sp_mlir_accept(r, ":")) attr->type = sp_mlir_parse_type(r);
  else if (sp_mlir_is_letter(*attr->at)) attr->type = element_type(r, SP__DATA_TYPE__DT_BOOL);
  else if (attr->number.is_real) attr->type = element_type(r, SP__DATA_TYPE__DT_DOUBLE);
  else attr->type = element_type(r, SP__DATA_TYPE__DT_INT64);
}

static void *parse_embedded(mlir_reader *r, const mlir_attr *attr, sp_bytes text,
                            const ProtobufCMessageDescriptor *descriptor) {
  void *message;
  sp_status *status = sp_proto_parse_text(descriptor, text, r->arena, (void *)&message);
  if (status) sp_mlir_escape(r, attr->at, sp_annotate(status, "inside this string"));
  return message;
}

// Older importers wrote types, shapes and tensors as strings with a prefix.
static void parse_string(mlir_reader *r, mlir_attr *attr) {
  sp_bytes string = sp_mlir_string(r, r->arena);
  if (sp_mlir_accept(r, ":")) sp_mlir_parse_type(r);
  if (sp_mlir_strip(&string, "tfdtype$")) {
    const ProtobufCEnumValue *dtype =
        protobuf_c_enum_descriptor_get_value_by_name(&sp__data_type__descriptor, string.data);
    if (!dtype) MLIR_FAIL(r, attr->at, "TensorFlow has no data type '%.*s'", MLIR_SHOW(string));
    attr->kind = MLIR_TYPE;
    attr->type = element_type(r, (Sp__DataType)(dtype->value % MLIR_REFERENCE_OFFSET));
  } else if (sp_mlir_strip(&string, "tfshape$")) {
    attr->kind = MLIR_SHAPE;
    attr->shape = parse_embedded(r, attr, string, &sp__tensor_shape_proto__descriptor);
  } else if (sp_mlir_strip(&string, "tftensor$")) {
    attr->kind = MLIR_ELEMENTS;
    attr->tensor = parse_embedded(r, attr, string, &sp__tensor_proto__descriptor);
    attr->type = element_type(r, attr->tensor->dtype);
  } else {
    attr->kind = MLIR_STRING;
    attr->string = string;
  }
}

// Of a nested reference, @module::@function, the last name counts.
const mlir_attr *sp_mlir_parse_symbol(mlir_reader *r) {
  mlir_attr *attr = new_attr(r, MLIR_SYMBOL);
  do {
    sp_mlir_expect(r, "@");
    if (sp_mlir_peek(r) == '"') {
      attr->string = sp_mlir_string(r, r->arena);
      continue;
    }
    sp_bytes name = sp_mlir_word(r);
    if (!name.size) sp_mlir_expected(r, "a symbol's name");
    attr->string = (sp_bytes){sp_mlir_allocated(r, sp_arena_string(r->arena, name.data, name.size)),
                              name.size};
  } while (sp_mlir_accept(r, "::"));
  attr->text_size = attr->string.size;
  return attr;
}

// ---- Collections ----

static void parse_array(mlir_reader *r, mlir_attr *attr) {
  attr->kind = MLIR_ARRAY;
  while (sp_mlir_more(r, attr->entries.count, "]")) {
    mlir_entry item = {.value = sp_mlir_parse_attr(r)};
    MLIR_PUSH(r, &attr->entries, item);
  }
}

// array<i32: 1, 2>
static void parse_typed_array(mlir_reader *r, mlir_attr *attr) {
  attr->kind = MLIR_ARRAY;
  sp_mlir_expect(r, "<");
  const mlir_type *type = sp_mlir_parse_type(r);
  sp_mlir_accept(r, ":");
  while (sp_mlir_more(r, attr->entries.count, ">")) {
    mlir_attr *item = new_attr(r, MLIR_NUMBER);
    item->type = type;
    item->number = sp_mlir_number(r);
    MLIR_PUSH(r, &attr->entries, (mlir_entry){.value = item});
  }
}

void sp_mlir_parse_dictionary(mlir_reader *r, mlir_entries *out) {
  if (sp_mlir_peek(r) != '{') return;
  if (sp_mlir_accept(r, "{-#")) { // The file's metadata.
    r->at -= strlen("{-#");
    return;
  }
  sp_mlir_expect(r, "{");
  for (int i = 0; sp_mlir_more(r, i, "}"); i++) {
    mlir_entry entry = {sp_mlir_peek(r) == '"' ? sp_mlir_string(r, &r->scratch) : sp_mlir_word(r)};
    if (!entry.name.size) sp_mlir_expected(r, "an attribute's name");
    entry.value = sp_mlir_accept(r, "=") ? sp_mlir_parse_attr(r) : new_attr(r, MLIR_UNIT);
    MLIR_PUSH(r, out, entry);
  }
}

// ---- Dialects and keywords ----

static void skip_body_and_type(mlir_reader *r, mlir_attr *attr) {
  if (sp_mlir_peek(r) == '<') sp_mlir_skip_brackets(r);
  if (sp_mlir_accept(r, ":")) attr->type = sp_mlir_parse_type(r);
}

static void parse_shape(mlir_reader *r, mlir_attr *attr) {
  mlir_type type = {0};
  sp_mlir_expect(r, "<");
  sp_mlir_parse_dims(r, &type);
  sp_mlir_expect(r, ">");
  attr->kind = MLIR_SHAPE;
  attr->shape = sp_mlir_shape(r, &type);
}

// <@name, {attributes}>. An MLIR function is already specialised, so they change nothing.
static void parse_function_reference(mlir_reader *r, mlir_attr *attr) {
  sp_mlir_expect(r, "<");
  *attr = sp_mlir_peek(r) == '"' ? *sp_mlir_parse_attr(r) : *sp_mlir_parse_symbol(r);
  if (sp_mlir_accept(r, ",")) sp_mlir_parse_attr(r);
  sp_mlir_expect(r, ">");
}

// Whether "<word" is next.
static bool encloses(mlir_reader *r, const char *word) {
  const char *start = r->at;
  bool found = sp_mlir_accept(r, "<") && sp_mlir_accept_word(r, word);
  r->at = start;
  return found;
}

// #tf_type<shape<2>> is another spelling of #tf_type.shape<2>.
static void parse_enclosed(mlir_reader *r, mlir_attr *attr) {
  sp_mlir_expect(r, "<");
  if (sp_mlir_is(sp_mlir_word(r), "shape")) parse_shape(r, attr);
  else parse_function_reference(r, attr);
  sp_mlir_expect(r, ">");
}

static void parse_dialect_attr(mlir_reader *r, mlir_attr *attr) {
  sp_bytes name = sp_mlir_sigil_name(r), member = name;
  const mlir_attr *alias = sp_map_get(&r->aliases, name.data, name.size);
  bool is_ours = sp_mlir_strip(&member, "#tf_type") || sp_mlir_strip(&member, "#tf");
  if (alias) *attr = *alias;
  else if (is_ours && sp_mlir_is(member, ".shape")) parse_shape(r, attr);
  else if (is_ours && sp_mlir_is(member, ".func")) parse_function_reference(r, attr);
  else if (is_ours && (encloses(r, "shape") || encloses(r, "func"))) parse_enclosed(r, attr);
  else if (is_ours && encloses(r, "tensor_proto")) sp_mlir_parse_tensor_proto(r, attr);
  else if (sp_mlir_peek(r) == '<' || memchr(name.data, '.', name.size)) skip_body_and_type(r, attr);
  else if (!sp_mlir_strip(&member, "#loc")) // Only a location may be defined after its use.
    MLIR_FAIL(r, name.data, "the attribute alias %.*s is not defined", MLIR_SHOW(name));
}

static bool is_opaque_keyword(sp_bytes word) {
  static const char *const keywords[] = {"affine_map", "affine_set", "sparse", "strided"};
  for (int i = 0; i < SP_LENGTH(keywords); i++)
    if (sp_mlir_is(word, keywords[i])) return true;
  return false;
}

static void parse_keyword_or_type(mlir_reader *r, mlir_attr *attr) {
  sp_bytes word = sp_mlir_word(r);
  if (sp_mlir_is(word, "dense")) {
    sp_mlir_parse_dense(r, attr);
  } else if (sp_mlir_is(word, "opaque")) {
    sp_mlir_parse_tensor_proto(r, attr);
  } else if (sp_mlir_is(word, "dense_resource")) {
    attr->kind = MLIR_ELIDED;
    skip_body_and_type(r, attr);
  } else if (sp_mlir_is(word, "array")) {
    parse_typed_array(r, attr);
  } else if (sp_mlir_is(word, "unit")) {
    attr->kind = MLIR_UNIT;
  } else if (is_opaque_keyword(word)) {
    skip_body_and_type(r, attr);
  } else {
    r->at = word.data;
    if (sp_mlir_is(word, "true") || sp_mlir_is(word, "false")) {
      parse_number(r, attr);
    } else if (sp_mlir_is(word, "loc")) {
      sp_mlir_skip_location(r);
    } else {
      attr->kind = MLIR_TYPE;
      attr->type = sp_mlir_parse_type(r);
    }
  }
}

const mlir_attr *sp_mlir_parse_attr(mlir_reader *r) {
  char first = sp_mlir_peek(r);
  if (first == '@') return sp_mlir_parse_symbol(r);
  mlir_attr *attr = new_attr(r, first == '{' ? MLIR_DICTIONARY : MLIR_OPAQUE);
  sp_mlir_descend(r);
  if (first == '"') parse_string(r, attr);
  else if (first == '#') parse_dialect_attr(r, attr);
  else if (first == '{') sp_mlir_parse_dictionary(r, &attr->entries);
  else if (first == '-' || sp_mlir_is_digit(first)) parse_number(r, attr);
  else if (sp_mlir_accept(r, "[")) parse_array(r, attr);
  else if (first == '(' || first == '!' || sp_mlir_is_letter(first)) parse_keyword_or_type(r, attr);
  else sp_mlir_expected(r, "an attribute's value");
  sp_mlir_ascend(r);
  if (!attr->text_size) attr->text_size = (size_t)(r->at - attr->at);
  return attr;
}
