#include "proto/lexer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/quote.h"

enum { MAX_QUOTED_BYTES = 40, NOT_A_DIGIT = 99 };

// <ctype.h> depends on the locale.
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static char to_lower(char c) { return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c); }
static bool is_letter(char c) { return (to_lower(c) >= 'a' && to_lower(c) <= 'z') || c == '_'; }
static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static unsigned digit_value(char c) {
  if (is_digit(c)) return (unsigned)(c - '0');
  return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? (unsigned)(to_lower(c) - 'a' + 10)
                                                  : NOT_A_DIGIT;
}

// ---- Tokens ----

// As in editors, a line ends with LF, CRLF or a lone CR.
static bool is_line_end(char c) { return c == '\n' || c == '\r'; }

static const char *skip_blanks(const char *next, const char *end) {
  for (bool in_comment = false; next < end; next++) {
    if (*next == '#') in_comment = true;
    else if (is_line_end(*next)) in_comment = false;
    else if (!in_comment && !is_space(*next)) break;
  }
  return next;
}

// Each of these scans a token whose first byte is at `next`, and returns where it ends.

static const char *scan_name(const char *next, const char *end) {
  while (next < end && (is_letter(*next) || is_digit(*next))) next++;
  return next;
}

static const char *scan_number(const char *next, const char *end) {
  for (next++; next < end; next++) {
    bool exponent_sign = (*next == '-' || *next == '+') && to_lower(next[-1]) == 'e';
    if (!is_letter(*next) && !is_digit(*next) && *next != '.' && !exponent_sign) break;
  }
  return next;
}

static const char *scan_string(const char *next, const char *end, sp_token_kind *kind) {
  char quote = *next++;
  for (; next < end && *next != quote && *next != '\n'; next++)
    if (*next == '\\' && next + 1 < end) next++;
  bool closed = next < end && *next == quote;
  *kind = closed ? SP_TOKEN_STRING : SP_TOKEN_OPEN_STRING;
  return next + closed;
}

void sp_lexer_advance(sp_lexer *lexer) {
  const char *end = lexer->end, *first = skip_blanks(lexer->token.data + lexer->token.size, end);
  const char *after = first;
  if (first == end) {
    lexer->kind = SP_TOKEN_END;
  } else if (is_letter(*first)) {
    lexer->kind = SP_TOKEN_NAME;
    after = scan_name(first, end);
  } else if (is_digit(*first) || (*first == '.' && first + 1 < end && is_digit(first[1]))) {
    lexer->kind = SP_TOKEN_NUMBER;
    after = scan_number(first, end);
  } else if (*first == '"' || *first == '\'') {
    after = scan_string(first, end, &lexer->kind);
  } else {
    lexer->kind = SP_TOKEN_SYMBOL;
    after++;
  }
  lexer->token = (sp_bytes){first, (size_t)(after - first)};
}

sp_lexer sp_lexer_start(sp_bytes text) {
  if (!text.size) text.data = "";
  size_t mark = text.size >= 3 && !memcmp(text.data, "\xef\xbb\xbf", 3) ? 3 : 0;
  sp_lexer lexer = {.start = text.data + mark, .end = text.data + text.size};
  lexer.token.data = lexer.start;
  sp_lexer_advance(&lexer);
  return lexer;
}

bool sp_lexer_sees(const sp_lexer *lexer, const char *spelling) {
  sp_bytes token = lexer->token;
  return token.size && token.data[0] == spelling[0] && strlen(spelling) == token.size &&
         !memcmp(token.data, spelling, token.size);
}

bool sp_lexer_accept(sp_lexer *lexer, const char *spelling) {
  if (!sp_lexer_sees(lexer, spelling)) return false;
  sp_lexer_advance(lexer);
  return true;
}

// ---- Errors ----

sp_status *sp_lexer_error(const sp_lexer *lexer, const char *format, ...) {
  size_t line = 1, column = 1;
  for (const char *c = lexer->start; c < lexer->token.data; c++) {
    if (*c == '\n' && c > lexer->start && c[-1] == '\r') continue;
    if (is_line_end(*c)) {
      line++;
      column = 1;
    } else if ((*c & 0xc0) != 0x80) { // A UTF-8 character is one column.
      column++;
    }
  }
  va_list args;
  va_start(args, format);
  sp_status *status = sp_error_va(SP_DATA_LOSS, format, args);
  va_end(args);
  return sp_annotate(status, "line %zu, column %zu", line, column);
}

sp_status *sp_lexer_expected(const sp_lexer *lexer, const char *what) {
  sp_bytes token = lexer->token;
  if (lexer->kind == SP_TOKEN_END)
    return sp_lexer_error(lexer, "expected %s, but the text ends; is it truncated?", what);
  if (lexer->kind == SP_TOKEN_OPEN_STRING)
    return sp_lexer_error(lexer, "a string has no closing quote on its line");
  if (lexer->kind == SP_TOKEN_STRING)
    return sp_lexer_error(lexer, "expected %s, but found a string", what);
  uint8_t first = (uint8_t)token.data[0];
  if (first < ' ' || first > '~')
    return sp_lexer_error(lexer, "expected %s, but found the byte 0x%02x%s", what, first,
                          first > 0x7f ? "; outside strings and comments, use only ASCII" : "");
  int shown = token.size < MAX_QUOTED_BYTES ? (int)token.size : MAX_QUOTED_BYTES;
  return sp_lexer_error(lexer, "expected %s, but found '%.*s'", what, shown, token.data);
}

// ---- Numbers ----

sp_status *sp_lexer_integer(sp_lexer *lexer, int64_t low, uint64_t high, uint64_t *out) {
  bool negative = sp_lexer_accept(lexer, "-");
  if (lexer->kind != SP_TOKEN_NUMBER) return sp_lexer_expected(lexer, "an integer");
  const char *next = lexer->token.data, *end = next + lexer->token.size;
  unsigned base = *next == '0' ? 8 : 10;
  if (base == 8 && end - next > 2 && to_lower(next[1]) == 'x') {
    base = 16;
    next += 2;
  }

  uint64_t magnitude = 0, limit = negative ? 0 - (uint64_t)low : high;
  for (; next < end; next++) {
    unsigned digit = digit_value(*next);
    if (digit >= base) return sp_lexer_expected(lexer, "an integer");
    if (digit > limit || magnitude > (limit - digit) / base)
      return sp_lexer_error(lexer, "the integer must be from %" PRId64 " to %" PRIu64, low, high);
    magnitude = magnitude * base + digit;
  }
  *out = negative ? 0 - magnitude : magnitude;
  sp_lexer_advance(lexer);
  return NULL;
}

static bool spells_in_any_case(sp_bytes token, const char *word) {
  if (strlen(word) != token.size) return false;
  for (size_t i = 0; i < token.size; i++)
    if (to_lower(token.data[i]) != word[i]) return false;
  return true;
}

static sp_status *read_decimal(const sp_lexer *lexer, sp_text *scratch, double *out) {
  sp_bytes token = lexer->token;
  // Only integer fields take hexadecimal and octal.
  bool other_base = token.size > 1 && token.data[0] == '0' &&
                    (is_digit(token.data[1]) || to_lower(token.data[1]) == 'x');
  if (other_base) return sp_lexer_expected(lexer, "a decimal number without a leading zero");
  if (to_lower(token.data[token.size - 1]) == 'f') token.size--;

  scratch->size = 0;
  sp_text_append(scratch, token.data, token.size);
  SP_TRY(sp_text_check(scratch));
  char *end;
  *out = strtod_l(scratch->data, &end, sp_c_locale());
  return *end ? sp_lexer_expected(lexer, "a number") : NULL;
}

sp_status *sp_lexer_real(sp_lexer *lexer, sp_text *scratch, double *out) {
  bool negative = sp_lexer_accept(lexer, "-");
  sp_bytes token = lexer->token;
  if (lexer->kind == SP_TOKEN_NUMBER) SP_TRY(read_decimal(lexer, scratch, out));
  else if (spells_in_any_case(token, "inf") || spells_in_any_case(token, "infinity"))
    *out = INFINITY;
  else if (spells_in_any_case(token, "nan")) *out = NAN;
  else return sp_lexer_expected(lexer, "a number");
  if (negative) *out = -*out;
  sp_lexer_advance(lexer);
  return NULL;
}

// ---- Strings ----
// A string's closing quote is no digit and no backslash, so it stops each scan below.

static bool take_digits(const char **next, unsigned base, int least, int most, uint32_t *out) {
  int count = 0;
  for (*out = 0; count < most && digit_value(**next) < base; count++)
    *out = *out * base + digit_value(*(*next)++);
  return count >= least;
}

// What follows \u or \U. Two \u escapes may spell one character as a UTF-16 pair.
static bool take_code_point(const char **next, int digits, uint32_t *out) {
  if (!take_digits(next, 16, digits, digits, out)) return false;
  if (*out < 0xd800 || *out > 0xdfff) return *out <= 0x10ffff;
  if (*out > 0xdbff || (*next)[0] != '\\' || (*next)[1] != 'u') return false;
  *next += 2;
  uint32_t low;
  if (!take_digits(next, 16, 4, 4, &low) || low < 0xdc00 || low > 0xdfff) return false;
  *out = 0x10000 + ((*out - 0xd800) << 10) + (low - 0xdc00);
  return true;
}

// What follows a backslash.
static bool take_escape(const char **next, char **out) {
  static const char letters[] = "abfnrtv\\?'\"", meanings[] = "\a\b\f\n\r\t\v\\?'\"";
  uint32_t value;
  if (take_digits(next, 8, 1, 3, &value)) {
    *(*out)++ = (char)value;
    return value <= UINT8_MAX;
  }
  char letter = *(*next)++;
  if (to_lower(letter) == 'u') {
    if (!take_code_point(next, letter == 'u' ? 4 : 8, &value)) return false;
    *out = sp_put_utf8(*out, value);
  } else if (to_lower(letter) == 'x') {
    if (!take_digits(next, 16, 1, 2, &value)) return false;
    *(*out)++ = (char)value;
  } else {
    const char *found = memchr(letters, letter, sizeof letters - 1);
    if (!found) return false;
    *(*out)++ = meanings[found - letters];
  }
  return true;
}

static sp_status *append_string(const sp_lexer *lexer, sp_text *text) {
  const char *next = lexer->token.data + 1, *end = lexer->token.data + lexer->token.size - 1;
  // No escape is shorter than its meaning, so a copy of the token makes enough room.
  size_t start = text->size;
  sp_text_append(text, next, (size_t)(end - next));
  SP_TRY(sp_text_check(text));

  char *out = text->data + start;
  while (next < end) {
    sp_bytes here = {next++, 1};
    if (*here.data != '\\') {
      *out++ = *here.data;
    } else if (!take_escape(&next, &out)) {
      sp_lexer at_escape = *lexer;
      at_escape.token = here;
      return sp_lexer_error(&at_escape, "invalid escape; write a backslash as \\\\");
    }
  }
  *out = 0;
  text->size = (size_t)(out - text->data);
  return NULL;
}

sp_status *sp_lexer_string(sp_lexer *lexer, sp_text *out) {
  if (lexer->kind != SP_TOKEN_STRING) return sp_lexer_expected(lexer, "a quoted string");
  for (out->size = 0; lexer->kind == SP_TOKEN_STRING; sp_lexer_advance(lexer))
    SP_TRY(append_string(lexer, out));
  return NULL;
}
