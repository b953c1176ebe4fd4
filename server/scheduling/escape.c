#include "scheduling/escape.h"

#include "base/quote.h"

void sv_escape_label(sp_bytes bytes, sp_text *out) {
  for (size_t i = 0, size; i < bytes.size; i += size ? size : 1) {
    const unsigned char *next = (const unsigned char *)bytes.data + i;
    size = sp_utf8_size((sp_bytes){bytes.data + i, bytes.size - i});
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
    else if (is_quoted && (byte == '\\' || byte == '"')) sp_text_format(out, "\\%c", byte);
    else if (byte < ' ' || byte > '~') sp_text_format(out, "\\x%02x", byte);
    else sp_text_append(out, bytes.data + i, 1);
  }
  if (bytes.size > most) sp_text_format(out, "...");
}
