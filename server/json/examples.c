// The examples of a classify or regress request, written straight in the wire format:
//
//   Example  {1: Features}             Features {1: repeated {1: name, 2: Feature}}
//   Feature  {1, 2 or 3: List}         List     {1: repeated bytes, packed floats or packed int64s}
//
// A feature that is named twice is written twice, and a parser keeps the last.
#include "proto/encode.h"
#include "server/json/numbers.h"
#include "server/json/requests.h"

// The numbers of Feature's fields.
typedef enum { NO_KIND, BYTES, FLOATS, INTEGERS } feature_kind;
enum { ONLY_FIELD = 1, ENTRY_NAME = 1, ENTRY_FEATURE = 2 };

typedef struct {
  sv_json_cursor cursor;
  sp_text features; // Of the current example.
  // Of the current feature.
  sp_bytes name;
  feature_kind kind;
  sp_text values;
} reader;

static size_t field_size(size_t size) { return sp_bytes_field_size(ONLY_FIELD, size); }

static void put_feature(reader *r) {
  bool is_packed = r->kind == FLOATS || r->kind == INTEGERS;
  size_t list_size = is_packed ? field_size(r->values.size) : r->values.size;
  size_t feature_size = r->kind ? field_size(list_size) : 0;
  sp_put_field_header(&r->features, ONLY_FIELD,
                      field_size(r->name.size) + field_size(feature_size));
  sp_put_bytes_field(&r->features, ENTRY_NAME, r->name);
  sp_put_field_header(&r->features, ENTRY_FEATURE, feature_size);
  if (r->kind) sp_put_field_header(&r->features, r->kind, list_size);
  if (is_packed) sp_put_field_header(&r->features, ONLY_FIELD, r->values.size);
  sp_text_append(&r->features, r->values.data, r->values.size);
}

// ---- Values ----

static feature_kind kind_of(const char *value) {
  switch (sv_json_kind_at(value)) {
  case SV_JSON_FALSE:
  case SV_JSON_TRUE: return INTEGERS;
  case SV_JSON_NUMBER: return sv_json_is_integer(value) ? INTEGERS : FLOATS;
  case SV_JSON_STRING: return BYTES;
  default: return sv_json_is_base64(value) ? BYTES : NO_KIND;
  }
}

static sp_status *take_bytes(reader *r) {
  sp_bytes bytes;
  sp_status *status = sv_json_take_bytes(&r->cursor, &bytes);
  if (status) return sp_annotate(status, "Feature: %.*s", SV_JSON_QUOTED(r->name));
  sp_put_bytes_field(&r->values, ONLY_FIELD, bytes);
  return NULL;
}

static sp_status *take_float(reader *r) {
  char element[8];
  if (sv_json_take_number(&r->cursor, SP_F32, element) != SV_JSON_FITS)
    return sv_json_error(&r->cursor, r->cursor.at,
                         "Feature: %.*s has element out of the range of float",
                         SV_JSON_QUOTED(r->name));
  sp_text_append(&r->values, element, sizeof(float));
  return NULL;
}

static sp_status *take_integer(reader *r) {
  sv_json_cursor *c = &r->cursor;
  uint64_t value = *c->at == 't';
  if (sv_json_kind_at(c->at) != SV_JSON_NUMBER) sv_json_skip(c);
  else if (sv_json_take_number(c, SP_I64, &value) != SV_JSON_FITS)
    return sv_json_error(c, c->at, "Feature: %.*s has %s element. Only int64_t is supported.",
                         SV_JSON_QUOTED(r->name), *c->at == '-' ? "too negative an" : "uint64_t");
  sp_put_varint(&r->values, value);
  return NULL;
}

static sp_status *take_value(reader *r) {
  static const char *const names[] = {[BYTES] = "bytes", [FLOATS] = "float", [INTEGERS] = "int64"};
  const sv_json_cursor *c = &r->cursor;
  feature_kind kind = kind_of(c->at);
  if (!kind)
    return sv_json_error(c, c->at, "Feature: %.*s has element with unexpected JSON type: %s",
                         SV_JSON_QUOTED(r->name), sv_json_kind_name(c->at));
  if (r->kind && kind != r->kind)
    return sv_json_error(c, c->at, "Unexpected element type in feature: %.*s expecting type: %s",
                         SV_JSON_QUOTED(r->name), names[r->kind]);
  r->kind = kind;
  return kind == BYTES ? take_bytes(r) : kind == FLOATS ? take_float(r) : take_integer(r);
}

// ---- Examples ----

static sp_status *take_feature(reader *r) {
  sv_json_cursor *c = &r->cursor;
  SP_TRY(sv_json_take_key(c, &r->name));
  r->kind = NO_KIND;
  r->values.size = 0;
  if (*c->at != '[') SP_TRY(take_value(r));
  else
    for (bool more = sv_json_enter(c); more; more = sv_json_next(c)) SP_TRY(take_value(r));
  SP_TRY(sp_text_check(&r->values));
  put_feature(r);
  return sp_text_check(&r->features);
}

static sp_status *take_example(reader *r, sp_bytes *out) {
  sv_json_cursor *c = &r->cursor;
  if (*c->at != '{')
    return sv_json_error(c, c->at, "Example must be JSON object but got JSON %s",
                         sv_json_kind_name(c->at));
  r->features.size = 0;
  for (bool more = sv_json_enter(c); more; more = sv_json_next(c)) SP_TRY(take_feature(r));
  *out = (sp_bytes){"", 0};
  if (!r->features.size) return NULL;

  sp_text *example = &r->values;
  example->size = 0;
  sp_put_bytes_field(example, ONLY_FIELD, (sp_bytes){r->features.data, r->features.size});
  SP_TRY(sp_text_check(example));
  *out = (sp_bytes){sp_arena_copy(c->arena, example->data, example->size, 1), example->size};
  return out->data ? NULL : sp_out_of_memory();
}

static size_t count_items(sv_json_cursor c) {
  size_t count = 0;
  for (bool more = sv_json_enter(&c); more; more = sv_json_next(&c), count++) sv_json_skip(&c);
  return count;
}

static sp_status *take_examples(reader *r, const sv_json_request *request, sv_call *call) {
  sv_json_cursor *c = &r->cursor;
  sp_bytes context = {"", 0};
  c->at = request->context;
  if (c->at) SP_TRY(take_example(r, &context));

  c->at = request->examples;
  if (!c->at)
    return sv_json_value_error(
        c, request->root, "When method is classify, key 'examples' is expected and was not found");
  if (*c->at != '[')
    return sv_json_value_error(c, request->root, "Expecting 'examples' value to be an list/array");
  size_t count = count_items(*c);
  if (!count) return sv_json_value_error(c, request->root, "'examples' value is an empty array");
  sp_bytes *examples = SP_NEW(c->arena, sp_bytes, count), *next = examples;
  if (!examples) return sp_out_of_memory();
  for (bool more = sv_json_enter(c); more; more = sv_json_next(c)) SP_TRY(take_example(r, next++));

  call->examples = examples;
  call->example_count = count;
  call->has_shared_example = request->context != NULL;
  call->shared_example = context;
  return NULL;
}

sp_status *sv_json_read_examples(const sv_json_request *request, sp_arena *arena, sv_call *call) {
  reader r = {{.body = request->body, .arena = arena}};
  sp_status *status = take_examples(&r, request, call);
  sp_text_free(&r.features);
  sp_text_free(&r.values);
  return status;
}
