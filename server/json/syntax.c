// Each check function takes the start of something and returns its end, or NULL after a failure.
// The messages are those that TensorFlow Serving's clients know.
#include "server/json/syntax.h"

#include "server/default_limits.h"
#include "server/json/characters.h"

typedef struct {
  const char *start, *end;
  sv_json_member_visitor *visit;
  void *context;
  sp_status *status;
} checker;

static inline char peek(const checker *c, const char *at) { return (char)(at < c->end ? *at : 0); }

// For what other languages allow.
static const char *advice(const checker *c, const char *at) {
  char found = peek(c, at);
  if (found == '/' || found == '#') return " (JSON has no comments)";
  if (found == '\'' || found == '`') return " (JSON has only double quotes)";
  while (at > c->start && sv_json_is_space(at[-1])) at--;
  bool follows_comma = at > c->start && at[-1] == ',';
  return follows_comma && (found == ']' || found == '}') ? " (remove the last comma)" : "";
}

__attribute__((cold)) static const char *fail(checker *c, const char *at, const char *problem) {
  c->status = sp_error(SP_INVALID_ARGUMENT, "JSON Parse error: %s at offset: %td%s", problem,
                       at - c->start, advice(c, at));
  return NULL;
}

static bool begins_with(const checker *c, const char *at, const char *word) {
  return (size_t)(c->end - at) >= strlen(word) && !memcmp(at, word, strlen(word));
}

static inline const char *skip_space(const checker *c, const char *at) {
  while (sv_json_is_space(peek(c, at))) at++;
  return at;
}

// ---- Numbers and words ----

static inline const char *skip_digits(const checker *c, const char *at) {
  for (; c->end - at >= 8; at += 8) {
    int count = sv_json_leading_digits(sp_load_u64(at));
    if (count < 8) return at + count;
  }
  while (sv_json_is_digit(peek(c, at))) at++;
  return at;
}

static const char *check_word(checker *c, const char *at) {
  static const char *const words[] = {"true", "false",     "null", "NaN", "Infinity",
                                      "Inf",  "-Infinity", "-Inf", "-NaN"};
  for (size_t i = 0; i < sizeof words / sizeof *words; i++)
    if (peek(c, at) == *words[i] && begins_with(c, at, words[i])) return at + strlen(words[i]);
  return fail(c, at, "Invalid value.");
}

static inline const char *check_number_or_word(checker *c, const char *start) {
  const char *at = start + (peek(c, start) == '-');
  if (!sv_json_is_digit(peek(c, at))) return check_word(c, start);
  at = *at == '0' ? at + 1 : skip_digits(c, at);
  if (peek(c, at) == '.') {
    if (!sv_json_is_digit(peek(c, ++at))) return fail(c, at, "Miss fraction part in number.");
    at = skip_digits(c, at);
  }
  if ((peek(c, at) | 0x20) != 'e') return at;
  at++;
  if (peek(c, at) == '+' || peek(c, at) == '-') at++;
  if (!sv_json_is_digit(peek(c, at))) return fail(c, at, "Miss exponent in number.");
  return skip_digits(c, at);
}

// ---- Strings ----

// The UTF-16 unit of a \u escape; -1 if there is none.
static int32_t escaped_unit(const checker *c, const char *at) {
  return c->end - at >= 6 && at[0] == '\\' && at[1] == 'u' ? sv_json_hex_value(at + 2) : -1;
}

static const char *check_escape(checker *c, const char *at) {
  char letter = peek(c, at + 1);
  if (letter && strchr("\"\\/bfnrt", letter)) return at + 2;
  if (letter != 'u') return fail(c, at, "Invalid escape character in string.");
  int32_t unit = escaped_unit(c, at);
  if (unit < 0) return fail(c, at, "Incorrect hex digit after \\u escape in string.");
  if (!sv_json_is_high_surrogate(unit) && !sv_json_is_low_surrogate(unit)) return at + 6;
  if (sv_json_is_high_surrogate(unit) && sv_json_is_low_surrogate(escaped_unit(c, at + 6)))
    return at + 12;
  return fail(c, at, "The surrogate pair in string is invalid.");
}

// Whether none of eight characters is a quote, a backslash or a control character.
static bool is_plain(uint64_t word) {
  uint64_t borrows = ((word ^ SV_JSON_EIGHT('"')) - SV_JSON_EIGHT(1)) |
                     ((word ^ SV_JSON_EIGHT('\\')) - SV_JSON_EIGHT(1)) |
                     (word - SV_JSON_EIGHT(' '));
  return !(borrows & ~word & SV_JSON_EIGHT(0x80));
}

// A string tensor holds any bytes, so the text need not be UTF-8.
static const char *check_string(checker *c, const char *at) {
  for (at++; at; at = check_escape(c, at)) {
    while (c->end - at >= 8 && is_plain(sp_load_u64(at))) at += 8;
    while ((uint8_t)peek(c, at) >= ' ' && *at != '"' && *at != '\\') at++;
    if (at == c->end) return fail(c, at, "Missing a closing quotation mark in string.");
    if (*at == '"') return at + 1;
    if (*at != '\\') return fail(c, at, "Invalid encoding in string: escape control characters.");
  }
  return NULL;
}

// ---- Lists and objects ----

static const char *check_nested(checker *c, const char *at, int depth);

static inline const char *check_value(checker *c, const char *at, int depth) {
  char first = peek(c, at);
  if (first == '[' || first == '{') return check_nested(c, at, depth + 1);
  return first == '"' ? check_string(c, at) : check_number_or_word(c, at);
}

static const char *check_list(checker *c, const char *at, int depth) {
  at = skip_space(c, at + 1);
  if (peek(c, at) == ']') return at + 1;
  while ((at = check_value(c, at, depth))) {
    at = skip_space(c, at);
    if (peek(c, at) == ']') return at + 1;
    if (peek(c, at) != ',') return fail(c, at, "Missing a comma or ']' after an array element.");
    at = skip_space(c, at + 1);
  }
  return NULL;
}

static const char *check_member(checker *c, const char *key, int depth) {
  if (peek(c, key) != '"') return fail(c, key, "Missing a name for object member.");
  const char *at = check_string(c, key);
  if (!at) return NULL;
  at = skip_space(c, at);
  if (peek(c, at) != ':') return fail(c, at, "Missing a colon after a name of object member.");
  const char *value = skip_space(c, at + 1);
  at = check_value(c, value, depth);
  if (at && depth == 1) c->status = c->visit(c->context, key, value);
  return c->status ? NULL : at;
}

static const char *check_object(checker *c, const char *at, int depth) {
  at = skip_space(c, at + 1);
  if (peek(c, at) == '}') return at + 1;
  while ((at = check_member(c, at, depth))) {
    at = skip_space(c, at);
    if (peek(c, at) == '}') return at + 1;
    if (peek(c, at) != ',') return fail(c, at, "Missing a comma or '}' after an object member.");
    at = skip_space(c, at + 1);
  }
  return NULL;
}

static const char *check_nested(checker *c, const char *at, int depth) {
  if (depth <= SV_MAX_JSON_NESTING)
    return *at == '[' ? check_list(c, at, depth) : check_object(c, at, depth);
  c->status = sp_error(SP_INVALID_ARGUMENT,
                       "JSON Parse error: Nested more than %d levels deep. at offset: %td",
                       SV_MAX_JSON_NESTING, at - c->start);
  return NULL;
}

static const char *check_document(checker *c) {
  const char *at = c->start;
  if (begins_with(c, at, "\xff\xfe") || begins_with(c, at, "\xfe\xff"))
    return fail(c, at, "The document is UTF-16; send UTF-8.");
  if (begins_with(c, at, "\xef\xbb\xbf")) at += 3;
  const char *root = skip_space(c, at);
  if (root == c->end) return fail(c, root, "The document is empty.");
  at = check_value(c, root, 0);
  if (!at) return NULL;
  at = skip_space(c, at);
  if (c->end - at == 1 && !*at) at++; // A client in C may send its terminator.
  if (at < c->end) return fail(c, at, "The document root must not be followed by other values.");
  return root;
}

sp_status *sv_json_check_syntax(sp_bytes text, sv_json_member_visitor *visit, void *context,
                                const char **root) {
  if (!text.size) return sp_error(SP_INVALID_ARGUMENT, "JSON Parse error: The document is empty");
  checker c = {text.data, text.data + text.size, visit, context};
  *root = check_document(&c);
  return c.status;
}
