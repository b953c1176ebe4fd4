#include "server/json/cursor.h"

#include "base/quote.h"
#include "server/json/base64.h"

const char *sv_json_kind_name(const char *value) {
  static const char *const names[] = {"Null",  "False",  "True",  "Object",
                                      "Array", "String", "Number"};
  return names[sv_json_kind_at(value)];
}

// ---- Skipping ----

static const char *string_end(const char *string) {
  for (const char *quote = string;;) {
    quote = rawmemchr(quote + 1, '"');
    const char *escapes = quote;
    while (escapes[-1] == '\\') escapes--;
    if ((quote - escapes) % 2 == 0) return quote + 1;
  }
}

static const char *nested_end(const char *at) {
  for (int depth = 0;;) {
    char c = *at;
    at = c == '"' ? string_end(at) : at + 1;
    if (c == '[' || c == '{') depth++;
    else if ((c == ']' || c == '}') && !--depth) return at;
  }
}

static const char *value_end(const char *at, sp_bytes body) {
  if (*at == '"') return string_end(at);
  if (*at == '[' || *at == '{') return nested_end(at);
  // Even in a body that is only a number.
  while (at<body.data + body.size && * at> ' ' && *at != ',' && *at != ']' && *at != '}') at++;
  return at;
}

static const char *skip_colon(const char *key_end) {
  return sv_json_skip_space(sv_json_skip_space(key_end) + 1);
}

void sv_json_skip(sv_json_cursor *c) { c->at = value_end(c->at, c->body); }

// ---- Strings ----

static uint32_t take_escape(const char **at) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  const char *escape = *at;
  *at += 2;
  if (escape[1] != 'u') return (uint32_t)meanings[strchr(letters, escape[1]) - letters];
  int32_t unit = sv_json_hex_value(escape + 2);
  *at += 4;
  if (!sv_json_is_high_surrogate(unit)) return (uint32_t)unit;
  *at += 6;
  return (uint32_t)(0x10000 + ((unit & 0x3ff) << 10 | (sv_json_hex_value(escape + 8) & 0x3ff)));
}

sp_status *sv_json_take_string(sv_json_cursor *c, sp_bytes *out) {
  const char *at = c->at + 1, *end = string_end(c->at) - 1;
  c->at = end + 1;
  *out = (sp_bytes){at, (size_t)(end - at)};
  if (!memchr(out->data, '\\', out->size)) return NULL;

  char *copy = SP_NEW(c->arena, char, out->size), *next = copy;
  if (!copy) return sp_out_of_memory();
  while (at < end) {
    if (*at == '\\') next = sp_put_utf8(next, take_escape(&at));
    else *next++ = *at++;
  }
  *out = (sp_bytes){copy, (size_t)(next - copy)};
  return NULL;
}

sp_status *sv_json_take_key(sv_json_cursor *c, sp_bytes *out) {
  SP_TRY(sv_json_take_string(c, out));
  c->at = skip_colon(c->at);
  return NULL;
}

bool sv_json_string_is(const char *string, const char *word) {
  const char *at = string + 1;
  for (; *word && *at != '"'; word++)
    if ((*at == '\\' ? take_escape(&at) : (uint8_t)*at++) != (uint8_t)*word) return false;
  return !*word && *at == '"';
}

bool sv_json_is_base64(const char *value) {
  if (*value != '{') return false;
  const char *key = sv_json_skip_space(value + 1);
  if (*key != '"' || !sv_json_string_is(key, "b64")) return false;
  const char *text = skip_colon(string_end(key));
  return *text == '"' && *sv_json_skip_space(string_end(text)) == '}';
}

sp_status *sv_json_take_bytes(sv_json_cursor *c, sp_bytes *out) {
  if (*c->at == '"') return sv_json_take_string(c, out);
  const char *value = c->at;
  sp_bytes text;
  c->at = skip_colon(string_end(sv_json_skip_space(value + 1)));
  SP_TRY(sv_json_take_string(c, &text));
  c->at = sv_json_skip_space(c->at) + 1;

  char *bytes = SP_NEW(c->arena, char, text.size * 3 / 4);
  if (!bytes) return sp_out_of_memory();
  out->data = bytes;
  if (sv_json_decode_base64(text, bytes, &out->size)) return NULL;
  return sv_json_error(c, value, "Unable to base64 decode");
}

// ---- Errors ----

// Consumes `message`.
static sp_status *locate(const sv_json_cursor *c, const char *at, sp_status *message) {
  if (sp_status_code(message) != SP_INVALID_ARGUMENT) return message;
  sp_status *status = sp_error(SP_INVALID_ARGUMENT, "%s at offset: %td", sp_status_message(message),
                               at - c->body.data);
  sp_status_free(message);
  return status;
}

sp_status *sv_json_error(const sv_json_cursor *c, const char *at, const char *format, ...) {
  va_list args;
  va_start(args, format);
  sp_status *message = sp_error_va(SP_INVALID_ARGUMENT, format, args);
  va_end(args);
  return locate(c, at, message);
}

sp_status *sv_json_value_error(const sv_json_cursor *c, const char *value, const char *format,
                               ...) {
  va_list args;
  va_start(args, format);
  sp_status *message = sp_error_va(SP_INVALID_ARGUMENT, format, args);
  va_end(args);
  sp_bytes text = {value, (size_t)(value_end(value, c->body) - value)};
  sp_status *status =
      sp_error(sp_status_code(message), "JSON Value: %.*s%s %s", SV_JSON_QUOTED(text),
               text.size > SV_JSON_MOST_QUOTED ? "..." : "", sp_status_message(message));
  sp_status_free(message);
  return locate(c, value, status);
}
