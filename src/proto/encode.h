// Appends the pieces of the wire format, for messages that are written without a schema.
#pragma once

#include "base/text.h"
#include "proto/wire.h"

void sp_put_varint(sp_text *out, uint64_t value);
// What comes before the `size` bytes of a delimited field.
void sp_put_field_header(sp_text *out, uint32_t number, size_t size);
void sp_put_bytes_field(sp_text *out, uint32_t number, sp_bytes bytes);
// The whole size of a delimited field that holds `size` bytes.
size_t sp_bytes_field_size(uint32_t number, size_t size);
