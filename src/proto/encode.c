#include "proto/encode.h"

void sp_put_varint(sp_text *out, uint64_t value) {
  char bytes[10];
  size_t size = 0;
  for (; value > 0x7f; value >>= 7) bytes[size++] = (char)(value | 0x80);
  bytes[size++] = (char)value;
  sp_text_append(out, bytes, size);
}

void sp_put_field_header(sp_text *out, uint32_t number, size_t size) {
  sp_put_varint(out, number << 3 | SP_WIRE_DELIMITED);
  sp_put_varint(out, size);
}

void sp_put_bytes_field(sp_text *out, uint32_t number, sp_bytes bytes) {
  sp_put_field_header(out, number, bytes.size);
  sp_text_append(out, bytes.data, bytes.size);
}

static size_t varint_size(uint64_t value) { return (size_t)(70 - __builtin_clzll(value | 1)) / 7; }

size_t sp_bytes_field_size(uint32_t number, size_t size) {
  return varint_size(number << 3) + varint_size(size) + size;
}
