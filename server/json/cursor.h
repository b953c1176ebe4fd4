// Walks through an object whose syntax has been checked, so nothing here looks for mistakes in it
// or can run past its closing brace. A cursor rests on the first character of a value.
#pragma once

#include "base/arena.h"
#include "server/json/characters.h"

typedef struct sp_json_cursor {
  const char *at;
  sp_bytes body;
  sp_arena *arena; // For strings that differ from their text.
} sp_json_cursor;

typedef enum {
  SP_JSON_NULL,
  SP_JSON_FALSE,
  SP_JSON_TRUE,
  SP_JSON_OBJECT,
  SP_JSON_LIST,
  SP_JSON_STRING,
  SP_JSON_NUMBER,
} sp_json_kind;

static inline sp_json_kind sp_json_kind_at(const char *value) {
  if (sp_json_is_digit(*value) | (*value == '-')) return SP_JSON_NUMBER;
  switch (*value) {
  case 'n': return SP_JSON_NULL;
  case 'f': return SP_JSON_FALSE;
  case 't': return SP_JSON_TRUE;
  case '{': return SP_JSON_OBJECT;
  case '[': return SP_JSON_LIST;
  case '"': return SP_JSON_STRING;
  default: return SP_JSON_NUMBER;
  }
}

// As TensorFlow Serving's messages have it, such as "Array".
const char *sp_json_kind_name(const char *value);

static inline const char *sp_json_skip_space(const char *at) {
  while (sp_json_is_space(*at)) at++;
  return at;
}

// The items of a list, or the members of an object, are visited like this:
//
//   for (bool more = sp_json_enter(c); more; more = sp_json_next(c)) take or skip one
static inline bool sp_json_enter(sp_json_cursor *c) {
  c->at = sp_json_skip_space(c->at + 1);
  if (*c->at != ']' && *c->at != '}') return true;
  c->at++;
  return false;
}

static inline bool sp_json_next(sp_json_cursor *c) {
  const char *mark = sp_json_skip_space(c->at);
  c->at = *mark == ',' ? sp_json_skip_space(mark + 1) : mark + 1;
  return *mark == ',';
}

// These move past what they read. Strings live as long as the body and the arena.
void sp_json_skip(sp_json_cursor *c);
SP_MUST_USE sp_status *sp_json_take_string(sp_json_cursor *c, sp_bytes *out);
SP_MUST_USE sp_status *sp_json_take_key(sp_json_cursor *c, sp_bytes *out);

// Whether the string at `string` says `word`, which is ASCII, however it is escaped.
bool sp_json_string_is(const char *string, const char *word);

// Whether the value is {"b64": STRING}.
bool sp_json_is_base64(const char *value);
// Takes a string, or a value for which sp_json_is_base64 holds.
SP_MUST_USE sp_status *sp_json_take_bytes(sp_json_cursor *c, sp_bytes *out);

// INVALID_ARGUMENT: "MESSAGE at offset: N".
SP_FAILURE SP_PRINTF(3, 4) sp_status *sp_json_error(const sp_json_cursor *c, const char *at,
                                                    const char *format, ...);
// The same, after "JSON Value: " and the start of the value.
SP_FAILURE SP_PRINTF(3, 4) sp_status *sp_json_value_error(const sp_json_cursor *c,
                                                          const char *value, const char *format,
                                                          ...);

// The arguments of "%.*s" for the start of a client's text.
enum { SP_JSON_MOST_QUOTED = 256 };
#define SP_JSON_QUOTED(bytes)                                                                      \
  (int)((bytes).size < SP_JSON_MOST_QUOTED ? (bytes).size : SP_JSON_MOST_QUOTED), (bytes).data
