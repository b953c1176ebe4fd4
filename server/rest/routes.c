// TensorFlow Serving matches the whole target, query included, before it decodes any of it:
//
//   POST /v1/models/NAME[/versions/N|/labels/L]:(predict|classify|regress)
//   GET  /v1/models[/NAME][/versions/N|/labels/L][/metadata]
//
// Case is ignored in matching, but only lower case selects a method or the metadata.
#include "server/rest/routes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

// Moves past `word`, in any case, if it comes next.
static bool skip(const char **text, const char *word) {
  size_t size = strlen(word);
  if (strncasecmp(*text, word, size) != 0) return false;
  *text += size;
  return true;
}

// A proxy's request names the scheme and the host as well.
static const char *path_of(const char *target) {
  bool is_absolute = *target != '/' && (skip(&target, "http://") || skip(&target, "https://"));
  return is_absolute ? target + strcspn(target, "/?") : target;
}

static bool is_known_verb(const char *verb) {
  static const char *const verbs[] = {"POST", "GET", "HEAD", "OPTIONS", "PUT", "DELETE", "PATCH"};
  for (size_t i = 0; i < COUNT(verbs); i++)
    if (!strcmp(verb, verbs[i])) return true;
  return false;
}

static bool is_page(const char *path, const char *page) {
  size_t size = strcspn(path, "?");
  return size && !strncmp(path, page, size) && !page[size];
}

sv_resource sv_find_resource(const char *verb, const char *target, const char *metrics_path) {
  if (!is_known_verb(verb)) return SV_UNKNOWN_VERB;
  const char *path = path_of(target);
  if (skip(&path, "/v1/")) return strcmp(verb, "OPTIONS") ? SV_API : SV_PREFLIGHT;
  if (is_page(path, "/healthz")) return SV_HEALTH;
  if (is_page(path, "/readyz")) return SV_READINESS;
  bool is_metrics =
      metrics_path ? is_page(path, metrics_path)
                   : is_page(path, "/metrics") || is_page(path, "/monitoring/prometheus/metrics");
  return is_metrics ? SV_METRICS : SV_NO_RESOURCE;
}

// Pieces of the target. One that is absent is empty.
typedef struct {
  sp_bytes name, digits, label;
  const char *ending;
} pieces;

static bool take(const char **text, size_t size, sp_bytes *out) {
  *out = (sp_bytes){*text, size};
  *text += size;
  return size > 0;
}

static bool take_word(const char **text, sp_bytes *out) {
  return take(text, strcspn(*text, "/:"), out);
}

// `text` is what follows "/v1/models".
static bool split(const char *text, bool has_name, pieces *out) {
  *out = (pieces){0};
  if (has_name && !(skip(&text, "/") && take_word(&text, &out->name))) return false;
  bool is_valid = true;
  if (skip(&text, "/versions/")) is_valid = take(&text, strspn(text, "0123456789"), &out->digits);
  else if (skip(&text, "/labels/")) is_valid = take_word(&text, &out->label);
  out->ending = text;
  return is_valid;
}

static sv_method match_post(const char *text, pieces *out) {
  if (!split(text, true, out)) return SV_NO_METHOD;
  if (!strcmp(out->ending, ":predict")) return SV_PREDICT;
  if (!strcmp(out->ending, ":classify")) return SV_CLASSIFY;
  return strcmp(out->ending, ":regress") ? SV_NO_METHOD : SV_REGRESS;
}

static sv_method match_get(const char *text, bool has_name, pieces *out) {
  if (!split(text, has_name, out)) return SV_NO_METHOD;
  if (!strcmp(out->ending, "/metadata")) return SV_GET_METADATA;
  return !*out->ending || !strcasecmp(out->ending, "/metadata") ? SV_GET_STATUS : SV_NO_METHOD;
}

static sv_method match(const char *verb, const char *path, pieces *out) {
  if (!skip(&path, "/v1/models")) return SV_NO_METHOD;
  if (!strcmp(verb, "POST")) return match_post(path, out);
  if (strcmp(verb, "GET") != 0) return SV_NO_METHOD;
  sv_method method = match_get(path, true, out);
  return method != SV_NO_METHOD ? method : match_get(path, false, out);
}

// The byte that "%XX" stands for, or 0. "%00" stays as it is, so that it cuts no message short.
static char escaped_byte(const char *text, size_t size) {
  if (size < 3 || *text != '%') return 0;
  const char digits[] = {text[1], text[2], 0};
  if (!isxdigit((unsigned char)digits[0]) || !isxdigit((unsigned char)digits[1])) return 0;
  return (char)strtol(digits, NULL, 16);
}

static sp_status *decode(sp_bytes word, sp_arena *arena, sp_bytes *out) {
  char *decoded = SP_NEW(arena, char, word.size + 1);
  if (!decoded) return sp_out_of_memory();
  size_t size = 0;
  for (size_t i = 0; i < word.size; size++) {
    char byte = escaped_byte(word.data + i, word.size - i);
    decoded[size] = byte ? byte : word.data[i];
    i += byte ? 3 : 1;
  }
  *out = (sp_bytes){decoded, size};
  return NULL;
}

static sp_status *parse_number(sp_bytes digits, int64_t *out) {
  int64_t number = 0;
  for (size_t i = 0; i < digits.size; i++)
    if (__builtin_mul_overflow(number, 10, &number) ||
        __builtin_add_overflow(number, digits.data[i] - '0', &number))
      return sp_error(SP_INVALID_ARGUMENT, "Failed to convert version: %.*s to numeric.",
                      (int)digits.size, digits.data);
  *out = number;
  return NULL;
}

sp_status *sv_parse_route(const char *verb, const char *target, sp_arena *arena, sv_route *out) {
  const char *path = path_of(target);
  pieces found = {0};
  *out = (sv_route){match(verb, path, &found), {.name = {"", 0}, .label = {"", 0}}};
  if (out->method == SV_NO_METHOD)
    return sp_error(SP_INVALID_ARGUMENT, "Malformed request: %s %s", verb, path);
  SP_TRY(decode(found.name, arena, &out->spec.name));
  SP_TRY(decode(found.label, arena, &out->spec.label));
  SP_TRY(parse_number(found.digits, &out->spec.number));
  out->spec.has_number = found.digits.size > 0;
  return found.name.size ? NULL : sp_error(SP_INVALID_ARGUMENT, "Missing model name in request.");
}
