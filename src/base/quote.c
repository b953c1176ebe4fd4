#include "base/quote.h"

#include <string.h>

// The size of the UTF-8 character at `start`; 0 if it is malformed.
static size_t character_size(sp_bytes bytes, size_t start) {
  static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  const uint8_t *text = (const uint8_t *)bytes.data + start;
  if (text[0] < 0x80) return 1;
  if (text[0] < 0xc0 || text[0] >= 0xf8) return 0;
  size_t size = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
  if (size > bytes.size - start) return 0;
  uint32_t code = text[0] & (0x7fU >> size);
  for (size_t i = 1; i < size; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  return code >= least[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

bool sp_is_utf8(sp_bytes bytes) {
  for (size_t at = 0, size; at < bytes.size; at += size) {
    size = character_size(bytes, at);
    if (!size) return false;
  }
  return true;
}

static void put_escape(sp_text *text, uint8_t byte) {
  static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt", hex[] = "0123456789abcdef";
  const char *found = memchr(special, byte, sizeof special - 1);
  if (found) sp_text_append(text, (char[]){'\\', letters[found - special]}, 2);
  else if (byte >= 0x80) sp_text_append(text, "\\ufffd", 6);
  else sp_text_append(text, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
}

void sp_text_escape_json(sp_text *text, sp_bytes bytes) {
  size_t written = 0;
  for (size_t at = 0; at < bytes.size;) {
    uint8_t byte = (uint8_t)bytes.data[at];
    size_t size = character_size(bytes, at);
    if (size && byte >= ' ' && byte != '"' && byte != '\\') {
      at += size;
      continue;
    }
    sp_text_append(text, bytes.data + written, at - written);
    put_escape(text, byte);
    written = ++at;
  }
  if (written < bytes.size) sp_text_append(text, bytes.data + written, bytes.size - written);
}
