#include "proto/wire.h"

enum { MAX_VARINT_BYTES = 10, MAX_VARINT32_BYTES = 5 };

bool sp_take_bytes(sp_bytes *rest, uint64_t size, sp_bytes *out) {
  if (size > rest->size) return false;
  *out = (sp_bytes){rest->data, size};
  *rest = (sp_bytes){rest->data + size, rest->size - size};
  return true;
}

static inline bool take_varint(sp_bytes *rest, size_t max_bytes, uint64_t *out) {
  uint64_t value = 0;
  for (size_t i = 0; i < rest->size && i < max_bytes; i++) {
    uint8_t byte = (uint8_t)rest->data[i];
    value |= (uint64_t)(byte & 0x7f) << 7 * i;
    if (byte & 0x80) continue;
    *rest = (sp_bytes){rest->data + i + 1, rest->size - i - 1};
    *out = value;
    return true;
  }
  return false;
}

bool sp_take_varint(sp_bytes *rest, uint64_t *out) {
  return take_varint(rest, MAX_VARINT_BYTES, out);
}

const char *sp_take_field(sp_bytes *rest, sp_wire_field *out) {
  static const char truncated[] = "a field is truncated";
  uint64_t tag, size;
  if (!take_varint(rest, MAX_VARINT32_BYTES, &tag))
    return rest->size < MAX_VARINT32_BYTES ? truncated : "a field's tag is too long";
  if (tag >> 3 == 0 || tag > UINT32_MAX) return "a field's number is invalid";
  out->number = (uint32_t)(tag >> 3);
  out->type = (sp_wire_type)(tag & 7);

  switch (out->type) {
  case SP_WIRE_VARINT: {
    sp_bytes after = *rest;
    uint64_t value;
    if (!sp_take_varint(&after, &value))
      return rest->size < MAX_VARINT_BYTES ? truncated : "a number is too long";
    size = rest->size - after.size;
    break;
  }
  case SP_WIRE_64_BITS: size = 8; break;
  case SP_WIRE_32_BITS: size = 4; break;
  case SP_WIRE_DELIMITED:
    if (take_varint(rest, MAX_VARINT32_BYTES, &size)) break;
    return rest->size < MAX_VARINT32_BYTES ? truncated : "a field's length is too long";
  default: return "a field's wire type is invalid";
  }
  return sp_take_bytes(rest, size, &out->value) ? NULL : truncated;
}
