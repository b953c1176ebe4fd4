#include "server/json/base64.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// What each character means: its six bits, or one of these.
enum { SPACE = 64, PADDING, INVALID };
static uint8_t meanings[256];

__attribute__((constructor)) static void fill_meanings(void) {
  for (int c = 0; c < 256; c++)
    meanings[c] = c == ' ' || (c >= '\t' && c <= '\r') ? SPACE : INVALID;
  for (int i = 0; i < 64; i++) meanings[(uint8_t)alphabet[i]] = (uint8_t)i;
  meanings['-'] = meanings['+'];
  meanings['_'] = meanings['/'];
  meanings['='] = PADDING;
}

void sv_json_encode_base64(sp_text *out, sp_bytes bytes) {
  const uint8_t *in = (const uint8_t *)bytes.data;
  for (size_t at = 0; at < bytes.size;) {
    char chunk[256];
    size_t size = 0;
    for (; size < sizeof chunk && at < bytes.size; at += 3) {
      size_t left = bytes.size - at;
      int group = in[at] << 16 | (left > 1 ? in[at + 1] << 8 : 0) | (left > 2 ? in[at + 2] : 0);
      chunk[size++] = alphabet[group >> 18];
      chunk[size++] = alphabet[group >> 12 & 63];
      chunk[size++] = (char)(left > 1 ? alphabet[group >> 6 & 63] : '=');
      chunk[size++] = (char)(left > 2 ? alphabet[group & 63] : '=');
    }
    sp_text_append(out, chunk, size);
  }
}

bool sv_json_decode_base64(sp_bytes text, char *out, size_t *size) {
  char *next = out;
  uint32_t group = 0;
  size_t held = 0, padding = 0;
  for (size_t i = 0; i < text.size; i++) {
    uint8_t meaning = meanings[(uint8_t)text.data[i]];
    if (meaning >= SPACE || padding) {
      if (meaning != SPACE && meaning != PADDING) return false;
      padding += meaning == PADDING;
      continue;
    }
    group = group << 6 | meaning;
    if (++held < 4) continue;
    *next++ = (char)(group >> 16);
    *next++ = (char)(group >> 8);
    *next++ = (char)group;
    held = 0;
  }
  if (held == 1 || (padding && padding != (4 - held) % 4)) return false;
  for (size_t i = 1; i < held; i++) *next++ = (char)(group >> (6 * held - 8 * i));
  *size = (size_t)(next - out);
  return true;
}
