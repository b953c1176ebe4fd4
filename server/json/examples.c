// The examples of a classify or regress request, written straight in the wire format:
//
//   Example  {1: Features}             Features {1: repeated {1: name, 2: Feature}}
//   Feature  {1, 2 or 3: List}         List     {1: repeated bytes, packed floats or packed int64s}
//
// A feature that is named twice is written twice, and a parser keeps the last.
#include "base/text.h"
#include "server/json/numbers.h"
#include "server/json/requests.h"

// The numbers of Feature's fields.
typedef enum { NO_KIND, BYTES, FLOATS, INTEGERS } feature_kind;
enum { ONLY_FIELD = 1, ENTRY_NAME = 1, ENTRY_FEATURE = 2 };

typedef struct {
  sp_json_cursor cursor;
  sp_text features; // Of the current example.
  // Of the current feature.
  sp_bytes name;
  feature_kind kind;
  sp_text values;
} reader;

// ---- The wire format ----

static void put_varint(sp_text *out, uint64_t value) {
  char bytes[10];
  size_t size = 0;
  for (; value > 0x7f; value >>= 7) bytes[size++] = (char)(value | 0x80);
  bytes[size++] = (char)value;
  sp_text_append(out, bytes, size);
}

// What comes before the `size` bytes of a field.
static void put_header(sp_text *out, unsigned number, size_t size) {
  put_varint(out, number << 3 | SP_WIRE_DELIMITED);
  put_varint(out, size);
}

static void put_field(sp_text *out, unsigned number, sp_bytes bytes) {
  put_header(out, number, bytes.size);
  sp_text_append(out, bytes.data, bytes.size);
}

static size_t field_size(size_t size) {
  size_t total = size + 2;
  for (; size > 0x7f; size >>= 7) total++;
  return total;
}

static void put_feature(reader *r) {
  bool is_packed = r->kind == FLOATS || r->kind == INTEGERS;
  size_t list_size = is_packed ? field_size(r->values.size) : r->values.size;
  size_t feature_size = r->kind ? field_size(list_size) : 0;
  put_header(&r->features, ONLY_FIELD, field_size(r->name.size) + field_size(feature_size));
  put_field(&r->features, ENTRY_NAME, r->name);
  put_header(&r->features, ENTRY_FEATURE, feature_size);
  if (r->kind) put_header(&r->features, r->kind, list_size);
  if (is_packed) put_header(&r->features, ONLY_FIELD, r->values.size);
  sp_text_append(&r->features, r->values.data, r->values.size);
}

// ---- Values ----

static feature_kind kind_of(const char *value) {
  switch (sp_json_kind_at(value)) {
  case SP_JSON_FALSE:
  case SP_JSON_TRUE: return INTEGERS;
  case SP_JSON_NUMBER: return sp_json_is_integer(value) ? INTEGERS : FLOATS;
  case SP_JSON_STRING: return BYTES;
  default: return sp_json_is_base64(value) ? BYTES : NO_KIND;
  }
}

static sp_status *take_bytes(reader *r) {
  sp_bytes bytes;
  sp_status *status = sp_json_take_bytes(&r->cursor, &bytes);
  if (status) return sp_annotate(status, "Feature: %.*s", SP_JSON_QUOTED(r->name));
  put_field(&r->values, ONLY_FIELD, bytes);
  return NULL;
}

static sp_status *take_float(reader *r) {
  char element[8];
  if (sp_json_take_number(&r->cursor, SP_F32, element) != SP_JSON_FITS)
    return sp_json_error(&r->cursor, r->cursor.at,
                         "Feature: %.*s has element out of the range of float",
                         SP_JSON_QUOTED(r->name));
  sp_text_append(&r->values, element, sizeof(float));
  return NULL;
}

static sp_status *take_integer(reader *r) {
  sp_json_cursor *c = &r->cursor;
  uint64_t value = *c->at == 't';
  if (sp_json_kind_at(c->at) != SP_JSON_NUMBER) sp_json_skip(c);
  else if (sp_json_take_number(c, SP_I64, &value) != SP_JSON_FITS)
    return sp_json_error(c, c->at, "Feature: %.*s has %s element. Only int64_t is supported.",
                         SP_JSON_QUOTED(r->name), *c->at == '-' ? "too negative an" : "uint64_t");
  put_varint(&r->values, value);
  return NULL;
}

static sp_status *take_value(reader *r) {
  static const char *const names[] = {[BYTES] = "bytes", [FLOATS] = "float", [INTEGERS] = "int64"};
  const sp_json_cursor *c = &r->cursor;
  feature_kind kind = kind_of(c->at);
  if (!kind)
    return sp_json_error(c, c->at, "Feature: %.*s has element with unexpected JSON type: %s",
                         SP_JSON_QUOTED(r->name), sp_json_kind_name(c->at));
  if (r->kind && kind != r->kind)
    return sp_json_error(c, c->at, "Unexpected element type in feature: %.*s expecting type: %s",
                         SP_JSON_QUOTED(r->name), names[r->kind]);
  r->kind = kind;
  return kind == BYTES ? take_bytes(r) : kind == FLOATS ? take_float(r) : take_integer(r);
}

// ---- Examples ----

static sp_status *take_feature(reader *r) {
  sp_json_cursor *c = &r->cursor;
  SP_TRY(sp_json_take_key(c, &r->name));
  r->kind = NO_KIND;
  r->values.size = 0;
  if (*c->at != '[') SP_TRY(take_value(r));
  else
    for (bool more = sp_json_enter(c); more; more = sp_json_next(c)) SP_TRY(take_value(r));
  SP_TRY(sp_text_check(&r->values));
  put_feature(r);
  return sp_text_check(&r->features);
}

static sp_status *take_example(reader *r, sp_bytes *out) {
  sp_json_cursor *c = &r->cursor;
  if (*c->at != '{')
    return sp_json_error(c, c->at, "Example must be JSON object but got JSON %s",
                         sp_json_kind_name(c->at));
  r->features.size = 0;
  for (bool more = sp_json_enter(c); more; more = sp_json_next(c)) SP_TRY(take_feature(r));
  *out = (sp_bytes){"", 0};
  if (!r->features.size) return NULL;

  sp_text *example = &r->values;
  example->size = 0;
  put_field(example, ONLY_FIELD, (sp_bytes){r->features.data, r->features.size});
  SP_TRY(sp_text_check(example));
  *out = (sp_bytes){sp_arena_copy(c->arena, example->data, example->size, 1), example->size};
  return out->data ? NULL : sp_out_of_memory();
}

static size_t count_items(sp_json_cursor c) {
  size_t count = 0;
  for (bool more = sp_json_enter(&c); more; more = sp_json_next(&c), count++) sp_json_skip(&c);
  return count;
}

static sp_status *take_examples(reader *r, const sp_json_request *request, sp_json_examples *out) {
  sp_json_cursor *c = &r->cursor;
  c->at = request->context;
  if (c->at) SP_TRY(take_example(r, &out->context));

  c->at = request->examples;
  if (!c->at)
    return sp_json_value_error(
        c, request->root, "When method is classify, key 'examples' is expected and was not found");
  if (*c->at != '[')
    return sp_json_value_error(c, request->root, "Expecting 'examples' value to be an list/array");
  out->count = count_items(*c);
  if (!out->count)
    return sp_json_value_error(c, request->root, "'examples' value is an empty array");
  sp_bytes *item = SP_NEW(c->arena, sp_bytes, out->count);
  if (!item) return sp_out_of_memory();
  out->items = item;
  for (bool more = sp_json_enter(c); more; more = sp_json_next(c)) SP_TRY(take_example(r, item++));
  return NULL;
}

sp_status *sp_json_read_examples(const sp_json_request *request, sp_arena *arena,
                                 sp_json_examples *out) {
  reader r = {{.body = request->body, .arena = arena}};
  *out = (sp_json_examples){0};
  sp_status *status = take_examples(&r, request, out);
  sp_text_free(&r.features);
  sp_text_free(&r.values);
  return status;
}
