#include "base/quote.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"

typedef struct {
  size_t size; // 0 if it is malformed.
  uint32_t code;
} character;

static character character_at(sp_bytes bytes, size_t start) {
  static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  const uint8_t *text = (const uint8_t *)bytes.data + start;
  if (text[0] < 0x80) return (character){1, text[0]};
  if (text[0] < 0xc0 || text[0] >= 0xf8) return (character){0};
  size_t size = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
  if (size > bytes.size - start) return (character){0};
  uint32_t code = text[0] & (0x7fU >> size);
  for (size_t i = 1; i < size; i++) {
    if ((text[i] & 0xc0) != 0x80) return (character){0};
    code = code << 6 | (text[i] & 0x3f);
  }
  bool is_valid = code >= least[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return is_valid ? (character){size, code} : (character){0};
}

size_t sp_utf8_size(sp_bytes bytes) { return character_at(bytes, 0).size; }

char *sp_put_utf8(char *out, uint32_t code_point) {
  static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
  *out++ = (char)(leads[more] | code_point >> 6 * more);
  while (more--) *out++ = (char)(0x80 | (code_point >> 6 * more & 0x3f));
  return out;
}

bool sp_is_utf8(sp_bytes bytes) {
  for (size_t at = 0, size; at < bytes.size; at += size) {
    size = character_at(bytes, at).size;
    if (!size) return false;
  }
  return true;
}

// ---- Terminals ----

// cli/common/text.c has the same rule. A malformed character has the code 0.
static bool is_harmful(character c) {
  if (c.code < 0xa0) return c.code < ' ' || c.code >= 0x7f;
  return (c.code >= 0x2028 && c.code <= 0x202e) || (c.code >= 0x2066 && c.code <= 0x2069);
}

size_t sp_harmless_size(sp_bytes bytes) {
  character c = character_at(bytes, 0);
  return is_harmful(c) ? 0 : c.size;
}

// Where the harmless lines that begin at `at` end.
static size_t harmless_end(sp_bytes bytes, size_t at) {
  while (at < bytes.size) {
    character c = character_at(bytes, at);
    if (is_harmful(c) && c.code != '\n' && c.code != '\t') break;
    at += c.size;
  }
  return at;
}

bool sp_is_harmless(sp_bytes bytes) { return harmless_end(bytes, 0) == bytes.size; }

void sp_text_append_harmless(sp_text *text, sp_bytes bytes) {
  for (size_t at = 0, end; at < bytes.size; at = end + 1) {
    end = harmless_end(bytes, at);
    sp_text_append(text, bytes.data + at, end - at);
    if (end == bytes.size) break;
    if (bytes.data[end] == '\r') sp_text_append(text, "\\r", 2);
    else sp_text_format(text, "\\x%02x", (uint8_t)bytes.data[end]);
  }
}

void sp_text_format_harmless(sp_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  char *all;
  locale_t previous = uselocale(sp_c_locale());
  if (vasprintf(&all, format, args) < 0) all = NULL;
  uselocale(previous);
  va_end(args);
  text->failed |= !all;
  for (const char *line = all; line && *line;) {
    size_t size = strcspn(line, "\n"), breaks = strspn(line + size, "\n");
    char next = line[size + breaks];
    sp_text_append_harmless(text, (sp_bytes){line, size});
    for (size_t i = 0; i < breaks; i++) sp_text_format(text, next && next != ' ' ? "\\n" : "\n");
    line += size + breaks;
  }
  free(all);
}

// ---- JSON ----

static void put_escape(sp_text *text, character c) {
  static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt", hex[] = "0123456789abcdef";
  uint32_t code = c.size ? c.code : 0xfffd;
  const char *found = code < 0x80 ? memchr(special, (int)code, sizeof special - 1) : NULL;
  char number[] = {'\\',          'u', hex[code >> 12], hex[code >> 8 & 15], hex[code >> 4 & 15],
                   hex[code & 15]};
  if (found) sp_text_append(text, (char[]){'\\', letters[found - special]}, 2);
  else sp_text_append(text, number, sizeof number);
}

void sp_text_escape_json(sp_text *text, sp_bytes bytes) {
  size_t written = 0;
  for (size_t at = 0; at < bytes.size;) {
    character c = character_at(bytes, at);
    if (!is_harmful(c) && c.code != '"' && c.code != '\\') {
      at += c.size;
      continue;
    }
    sp_text_append(text, bytes.data + written, at - written);
    put_escape(text, c);
    written = at += c.size ? c.size : 1;
  }
  if (written < bytes.size) sp_text_append(text, bytes.data + written, bytes.size - written);
}
