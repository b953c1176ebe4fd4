// The pieces of the wire format, for code that must look at bytes before or without decoding them.
// Each sp_take function removes what it reads from the front of `rest`, and is false, leaving
// `rest` anywhere, if that is cut short or malformed.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/status.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read as little-endian");

static inline uint32_t sp_load_u32(const void *bytes) {
  uint32_t value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

static inline uint64_t sp_load_u64(const void *bytes) {
  uint64_t value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

SP_MUST_USE bool sp_take_bytes(sp_bytes *rest, uint64_t size, sp_bytes *out);
SP_MUST_USE bool sp_take_varint(sp_bytes *rest, uint64_t *out);

typedef enum {
  SP_WIRE_VARINT = 0,
  SP_WIRE_64_BITS = 1,
  SP_WIRE_DELIMITED = 2,
  SP_WIRE_32_BITS = 5,
} sp_wire_type;

typedef struct sp_wire_field {
  uint32_t number;
  sp_wire_type type;
  sp_bytes value; // Without the tag or a length.
} sp_wire_field;

// Returns NULL, or what is wrong with the field as a phrase for a message.
SP_MUST_USE const char *sp_take_field(sp_bytes *rest, sp_wire_field *out);
