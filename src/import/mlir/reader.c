#include "import/mlir/reader.h"

#include <protobuf-c/protobuf-c.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"

// ---- Failing ----

int sp_mlir_line(mlir_reader *r, const char *at) {
  if (at < r->counted) {
    r->counted = r->start;
    r->line_breaks = 0;
  }
  for (const char *c = r->counted; c < at; c++)
    r->line_breaks += *c == '\r' || (*c == '\n' && (c == r->start || c[-1] != '\r'));
  r->counted = at;
  return r->lines_before + r->line_breaks + 1;
}

void sp_mlir_escape(mlir_reader *r, const char *at, sp_status *status) {
  const char *first = at;
  while (first > r->start && first[-1] != '\n' && first[-1] != '\r') first--;
  r->status = sp_annotate(status, "line %d, column %td", sp_mlir_line(r, at), at - first + 1);
  longjmp(r->escape, 1);
}

void sp_mlir_expected(mlir_reader *r, const char *what) {
  const char *at = sp_mlir_here(r);
  if (at == r->end) MLIR_FAIL(r, at, "expected %s, but the text ends", what);
  sp_bytes found = sp_mlir_word(r);
  if (found.size) MLIR_FAIL(r, at, "expected %s, but found '%.*s'", what, MLIR_SHOW(found));
  if (*at > ' ' && *at <= '~') MLIR_FAIL(r, at, "expected %s, but found '%c'", what, *at);
  MLIR_FAIL(r, at, "expected %s, but found the byte 0x%02x", what, (uint8_t)*at);
}

void sp_mlir_descend(mlir_reader *r) {
  if (++r->depth > MLIR_MAX_NESTING)
    MLIR_FAIL(r, sp_mlir_here(r), "the text nests more than %d deep", MLIR_MAX_NESTING);
}

// ---- Memory ----

void sp_mlir_out_of_memory(mlir_reader *r) {
  r->status = sp_out_of_memory();
  longjmp(r->escape, 1);
}

void sp_mlir_spend(mlir_reader *r, size_t bytes) {
  size_t limit = MLIR_EXPANSION_SLACK + MLIR_MAX_EXPANSION * (size_t)(r->end - r->start);
  if (bytes > limit - r->spent)
    sp_mlir_escape(r, r->start,
                   sp_error(SP_RESOURCE_EXHAUSTED,
                            "this module's aliases and names expand to more than %d times its size",
                            MLIR_MAX_EXPANSION));
  r->spent += bytes;
}

void *sp_mlir_allocate(mlir_reader *r, sp_arena *arena, size_t count, size_t size) {
  sp_mlir_spend(r, count * size);
  return sp_mlir_allocated(r, sp_arena_alloc(arena, count, size));
}

char *sp_mlir_formatted(mlir_reader *r, char *text) {
  sp_mlir_spend(r, strlen(sp_mlir_allocated(r, text)));
  return text;
}

void sp_mlir_put(mlir_reader *r, sp_map *map, sp_bytes key, const void *value) {
  if (!sp_map_put(map, &r->scratch, key.data, key.size, (void *)value)) sp_mlir_out_of_memory(r);
}

void *sp_mlir_message(mlir_reader *r, const void *descriptor) {
  void *message =
      MLIR_KEEP(r, char, ((const ProtobufCMessageDescriptor *)descriptor)->sizeof_message);
  protobuf_c_message_init(descriptor, message);
  return message;
}

// ---- Punctuation ----

static char ahead(const mlir_reader *r, int distance) {
  if (distance >= r->end - r->at) return 0;
  return r->at[distance];
}

static bool is_one_of(char c, const char *set) { return c && strchr(set, c); }

const char *sp_mlir_here(mlir_reader *r) {
  for (;;) {
    char c = ahead(r, 0);
    if (c == '/' && ahead(r, 1) == '/')
      while (r->at < r->end && *r->at != '\n' && *r->at != '\r') r->at++;
    else if (c == ' ' || (c >= '\t' && c <= '\r')) r->at++;
    else return r->at;
  }
}

char sp_mlir_peek(mlir_reader *r) {
  sp_mlir_here(r);
  return ahead(r, 0);
}

bool sp_mlir_strip(sp_bytes *bytes, const char *prefix) {
  size_t size = strlen(prefix);
  if (bytes->size < size || memcmp(bytes->data, prefix, size) != 0) return false;
  *bytes = (sp_bytes){bytes->data + size, bytes->size - size};
  return true;
}

bool sp_mlir_accept(mlir_reader *r, const char *punctuation) {
  const char *at = sp_mlir_here(r);
  sp_bytes rest = {at, (size_t)(r->end - at)};
  if (!sp_mlir_strip(&rest, punctuation)) return false;
  r->at = rest.data;
  return true;
}

void sp_mlir_expect(mlir_reader *r, const char *punctuation) {
  if (!sp_mlir_accept(r, punctuation)) sp_mlir_expected(r, MLIR_FORMAT(r, "'%s'", punctuation));
}

bool sp_mlir_more(mlir_reader *r, int count, const char *closing) {
  if (sp_mlir_accept(r, closing)) return false;
  if (count && !sp_mlir_accept(r, ",")) sp_mlir_expected(r, MLIR_FORMAT(r, "',' or '%s'", closing));
  return true;
}

void sp_mlir_skip_brackets(mlir_reader *r) {
  const char *opening = sp_mlir_here(r);
  size_t open = 0;
  do {
    char c = sp_mlir_peek(r);
    if (r->at == r->end) MLIR_FAIL(r, opening, "this bracket is never closed");
    if (c == '"') {
      sp_mlir_raw_string(r);
    } else if (!sp_mlir_accept(r, "->")) {
      open += is_one_of(c, "([{<");
      open -= open && is_one_of(c, ")]}>");
      r->at++;
    }
  } while (open);
}

void sp_mlir_skip_location(mlir_reader *r) {
  if (!sp_mlir_accept_word(r, "loc")) return;
  if (sp_mlir_peek(r) != '(') sp_mlir_expected(r, "'('");
  sp_mlir_skip_brackets(r);
}

// ---- Names and strings ----

static sp_bytes finish_name(mlir_reader *r, const char *first, const char *punctuation) {
  for (char c;
       c = ahead(r, 0), sp_mlir_is_letter(c) || sp_mlir_is_digit(c) || is_one_of(c, punctuation);)
    r->at++;
  return (sp_bytes){first, (size_t)(r->at - first)};
}

sp_bytes sp_mlir_word(mlir_reader *r) {
  if (!sp_mlir_is_letter(sp_mlir_peek(r))) return (sp_bytes){r->at, 0};
  return finish_name(r, r->at, "$.");
}

bool sp_mlir_accept_word(mlir_reader *r, const char *word) {
  sp_bytes found = sp_mlir_word(r);
  if (sp_mlir_is(found, word)) return true;
  r->at = found.data;
  return false;
}

sp_bytes sp_mlir_sigil_name(mlir_reader *r) {
  const char *sigil = sp_mlir_here(r);
  r->at++;
  sp_bytes name = finish_name(r, sigil, "$.-");
  if (name.size == 1) MLIR_FAIL(r, sigil, "expected a name after '%c'", *sigil);
  return name;
}

sp_bytes sp_mlir_raw_string(mlir_reader *r) {
  if (!sp_mlir_accept(r, "\"")) sp_mlir_expected(r, "a string");
  const char *first = r->at, *c = first;
  for (; c < r->end && *c != '"' && *c != '\n'; c++) c += *c == '\\' && c + 1 < r->end;
  if (c == r->end || *c != '"') MLIR_FAIL(r, first - 1, "this string does not end on its line");
  r->at = c + 1;
  return (sp_bytes){first, (size_t)(c - first)};
}

int sp_mlir_hex_digit(char c) {
  if (sp_mlir_is_digit(c)) return c - '0';
  return (c | ' ') >= 'a' && (c | ' ') <= 'f' ? (c | ' ') - 'a' + 10 : -1;
}

// Moves *cursor from the backslash to the escape's last character. The closing quote stops it.
static char unescape(mlir_reader *r, const char **cursor) {
  const char *c = ++*cursor;
  if (*c == '\\' || *c == '"') return *c;
  if (*c == 'n') return '\n';
  if (*c == 't') return '\t';
  if (sp_mlir_hex_digit(c[0]) < 0 || sp_mlir_hex_digit(c[1]) < 0)
    MLIR_FAIL(r, c - 1, "an escape must be \\\\, \\\", \\n, \\t or two hexadecimal digits");
  ++*cursor;
  return (char)(sp_mlir_hex_digit(c[0]) * 16 + sp_mlir_hex_digit(c[1]));
}

sp_bytes sp_mlir_string(mlir_reader *r, sp_arena *arena) {
  sp_bytes raw = sp_mlir_raw_string(r);
  char *string = sp_mlir_allocated(r, SP_NEW(arena, char, raw.size + 1));
  size_t size = 0;
  for (const char *c = raw.data; c < raw.data + raw.size; c++)
    string[size++] = (char)(*c == '\\' ? unescape(r, &c) : *c);
  return (sp_bytes){string, size};
}

// ---- Numbers ----

// False if the digits overflow.
static bool take_digits(mlir_reader *r, int base, uint64_t *out) {
  bool fits = true;
  *out = 0;
  for (int digit; (digit = sp_mlir_hex_digit(ahead(r, 0))) >= 0 && digit < base; r->at++)
    if (__builtin_mul_overflow(*out, base, out) || __builtin_add_overflow(*out, digit, out))
      fits = false;
  return fits;
}

int64_t sp_mlir_count(mlir_reader *r) {
  if (!sp_mlir_is_digit(sp_mlir_peek(r))) sp_mlir_expected(r, "a whole number");
  const char *first = r->at;
  uint64_t count;
  if (!take_digits(r, 10, &count) || count > INT64_MAX)
    MLIR_FAIL(r, first, "this number does not fit in 63 bits");
  return (int64_t)count;
}

// The reader is at the point of a number that began at `first`.
static double finish_real(mlir_reader *r, const char *first) {
  uint64_t ignored;
  r->at++;
  take_digits(r, 10, &ignored);
  int marker = is_one_of(ahead(r, 1), "+-") ? 2 : 1;
  if (is_one_of(ahead(r, 0), "eE") && sp_mlir_is_digit(ahead(r, marker))) {
    r->at += marker;
    take_digits(r, 10, &ignored);
  }
  char brief[64] = {0};
  size_t size = (size_t)(r->at - first);
  const char *terminated = size < sizeof brief
                               ? memcpy(brief, first, size)
                               : sp_mlir_allocated(r, sp_arena_string(&r->scratch, first, size));
  return strtod_l(terminated, NULL, sp_c_locale());
}

mlir_number sp_mlir_number(mlir_reader *r) {
  mlir_number number = {sp_mlir_here(r)};
  number.magnitude = sp_mlir_accept_word(r, "true");
  if (number.magnitude || sp_mlir_accept_word(r, "false")) return number;

  number.is_negative = sp_mlir_accept(r, "-");
  if (!sp_mlir_is_digit(sp_mlir_peek(r))) sp_mlir_expected(r, "a number");
  const char *first = r->at;
  number.is_hex = sp_mlir_hex_digit(ahead(r, 2)) >= 0 && sp_mlir_accept(r, "0x");
  bool fits = take_digits(r, number.is_hex ? 16 : 10, &number.magnitude);
  number.is_real = !number.is_hex && ahead(r, 0) == '.';
  if (!fits && !number.is_real) MLIR_FAIL(r, first, "this number does not fit in 64 bits");
  number.real = number.is_real ? finish_real(r, first) : (double)number.magnitude;
  if (number.is_negative) number.real = -number.real;
  return number;
}
