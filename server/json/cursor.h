// Walks through an object whose syntax has been checked, so nothing here looks for mistakes in it
// or can run past its closing brace. A cursor rests on the first character of a value.
#pragma once

#include "base/arena.h"
#include "server/json/characters.h"

typedef struct sv_json_cursor {
  const char *at;
  sp_bytes body;
  sp_arena *arena; // For strings that differ from their text.
} sv_json_cursor;

typedef enum {
  SV_JSON_NULL,
  SV_JSON_FALSE,
  SV_JSON_TRUE,
  SV_JSON_OBJECT,
  SV_JSON_LIST,
  SV_JSON_STRING,
  SV_JSON_NUMBER,
} sv_json_kind;

static inline sv_json_kind sv_json_kind_at(const char *value) {
  if (sv_json_is_digit(*value) | (*value == '-')) return SV_JSON_NUMBER;
  switch (*value) {
  case 'n': return SV_JSON_NULL;
  case 'f': return SV_JSON_FALSE;
  case 't': return SV_JSON_TRUE;
  case '{': return SV_JSON_OBJECT;
  case '[': return SV_JSON_LIST;
  case '"': return SV_JSON_STRING;
  default: return SV_JSON_NUMBER;
  }
}

// As TensorFlow Serving's messages have it, such as "Array".
const char *sv_json_kind_name(const char *value);

static inline const char *sv_json_skip_space(const char *at) {
  while (sv_json_is_space(*at)) at++;
  return at;
}

// The items of a list, or the members of an object, are visited like this:
//
//   for (bool more = sv_json_enter(c); more; more = sv_json_next(c)) take or skip one
static inline bool sv_json_enter(sv_json_cursor *c) {
  c->at = sv_json_skip_space(c->at + 1);
  if (*c->at != ']' && *c->at != '}') return true;
  c->at++;
  return false;
}

static inline bool sv_json_next(sv_json_cursor *c) {
  const char *mark = sv_json_skip_space(c->at);
  c->at = *mark == ',' ? sv_json_skip_space(mark + 1) : mark + 1;
  return *mark == ',';
}

// These move past what they read. Strings live as long as the body and the arena.
void sv_json_skip(sv_json_cursor *c);
SP_MUST_USE sp_status *sv_json_take_string(sv_json_cursor *c, sp_bytes *out);
SP_MUST_USE sp_status *sv_json_take_key(sv_json_cursor *c, sp_bytes *out);

// Whether the string at `string` says `word`, which is ASCII, however it is escaped.
bool sv_json_string_is(const char *string, const char *word);

// Whether the value is {"b64": STRING}.
bool sv_json_is_base64(const char *value);
// Takes a string, or a value for which sv_json_is_base64 holds.
SP_MUST_USE sp_status *sv_json_take_bytes(sv_json_cursor *c, sp_bytes *out);

// INVALID_ARGUMENT: "MESSAGE at offset: N".
SP_FAILURE SP_PRINTF(3, 4) sp_status *sv_json_error(const sv_json_cursor *c, const char *at,
                                                    const char *format, ...);
// The same, after "JSON Value: " and the start of the value.
SP_FAILURE SP_PRINTF(3, 4) sp_status *sv_json_value_error(const sv_json_cursor *c,
                                                          const char *value, const char *format,
                                                          ...);

// The arguments of "%.*s" for the start of a client's text.
enum { SV_JSON_MOST_QUOTED = 256 };
#define SV_JSON_QUOTED(bytes)                                                                      \
  (int)((bytes).size < SV_JSON_MOST_QUOTED ? (bytes).size : SV_JSON_MOST_QUOTED), (bytes).data
