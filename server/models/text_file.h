// The files in protobuf's text format that an operator writes.
#pragma once

#include "proto/decode.h"

// As sp_read_file, within the limit for such files.
SP_MUST_USE sp_status *sv_read_text_file(const char *path, sp_arena *arena, sp_bytes *out);
// As sp_proto_parse_text, but a misspelt field is refused, and the code is INVALID_ARGUMENT.
SP_MUST_USE sp_status *sv_parse_text(const ProtobufCMessageDescriptor *descriptor, sp_bytes text,
                                     sp_arena *arena, void *out);
