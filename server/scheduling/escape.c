#include "scheduling/escape.h"

// The length of the well-formed UTF-8 character that `bytes` begins with, or 0.
static size_t character_size(const unsigned char *bytes, size_t left) {
  unsigned lead = bytes[0];
  if (lead < 0x80) return 1;
  size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || size > left) return 0;
  unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  for (size_t i = 1; i < size; i++, low = 0x80, high = 0xbf)
    if (bytes[i] < low || bytes[i] > high) return 0;
  return size;
}

void sv_escape_label(sp_bytes bytes, sp_text *out) {
  for (size_t i = 0, size; i < bytes.size; i += size ? size : 1) {
    const unsigned char *next = (const unsigned char *)bytes.data + i;
    size = character_size(next, bytes.size - i);
    if (*next == '\n') sp_text_format(out, "\\n");
    else if (*next == '"' || *next == '\\') sp_text_format(out, "\\%c", *next);
    else if (!size || *next < ' ') sp_text_format(out, "\\\\x%02x", *next);
    else sp_text_append(out, bytes.data + i, size);
  }
}

void sv_escape_for_log(sp_bytes bytes, size_t most, bool is_quoted, sp_text *out) {
  for (size_t i = 0; i < bytes.size && i < most; i++) {
    unsigned char byte = (unsigned char)bytes.data[i];
    if (byte == '\n') sp_text_format(out, "\\n");
    else if (byte == '\\' || (byte == '"' && is_quoted)) sp_text_format(out, "\\%c", byte);
    else if (byte < ' ' || byte > '~') sp_text_format(out, "\\x%02x", byte);
    else sp_text_append(out, bytes.data + i, 1);
  }
  if (bytes.size > most) sp_text_format(out, "...");
}
