#include "cli/common/text.h"

#include <stdbool.h>
#include <string.h>

static bool is_character(uint32_t code_point) {
  return code_point < 0xd800 || (code_point > 0xdfff && code_point <= 0x10ffff);
}

static size_t utf8_size(uint32_t code_point) {
  return code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
}

size_t utf8_encode(uint32_t code_point, char out[UTF8_MAX_BYTES]) {
  static const uint8_t lead[] = {[2] = 0xc0, [3] = 0xe0, [4] = 0xf0};
  if (!is_character(code_point)) return 0;
  size_t size = utf8_size(code_point);
  for (size_t i = size - 1; i > 0; i--, code_point >>= 6)
    out[i] = (char)(0x80 | (code_point & 0x3f));
  out[0] = (char)(lead[size] | code_point);
  return size;
}

// Beyond ASCII: C1, and the characters that break a line or turn text round.
static bool is_control(uint32_t code_point) {
  return code_point < 0xa0 || (code_point >= 0x2028 && code_point <= 0x202e) ||
         (code_point >= 0x2066 && code_point <= 0x2069);
}

// The size of the first character, or 0 if it is malformed or a control character.
static size_t printable_size(const uint8_t *text, size_t size) {
  if (text[0] < 0x80) return text[0] >= ' ' && text[0] != 0x7f;
  if (text[0] < 0xc0 || text[0] >= 0xf8) return 0;
  size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
  if (length > size) return 0;
  uint32_t code_point = text[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code_point = code_point << 6 | (text[i] & 0x3f);
  }
  return is_character(code_point) && !is_control(code_point) && utf8_size(code_point) == length
             ? length
             : 0;
}

size_t escape_character(const char *text, size_t size, char out[ESCAPED_MAX_BYTES + 1]) {
  size_t length = printable_size((const uint8_t *)text, size);
  if (length) {
    memcpy(out, text, length);
    out[length] = '\0';
    return length;
  }
  const char *named = *text == '\n' ? "n" : *text == '\r' ? "r" : *text == '\t' ? "t" : NULL;
  if (named) snprintf(out, ESCAPED_MAX_BYTES + 1, "\\%s", named);
  else snprintf(out, ESCAPED_MAX_BYTES + 1, "\\x%02x", (uint8_t)*text);
  return 1;
}

void put_escaped(const char *text, size_t size, FILE *stream) {
  for (size_t at = 0; at < size;) {
    char escaped[ESCAPED_MAX_BYTES + 1];
    at += escape_character(text + at, size - at, escaped);
    fputs(escaped, stream);
  }
}

void put_escaped_lines(const char *text, FILE *stream) {
  for (size_t size; *text; text += size + (text[size] == '\n')) {
    size = strcspn(text, "\n");
    put_escaped(text, size, stream);
    fputc('\n', stream);
  }
}

bool ends_with(const char *text, const char *suffix) {
  size_t size = strlen(text), suffix_size = strlen(suffix);
  return size >= suffix_size && !strcmp(text + size - suffix_size, suffix);
}
