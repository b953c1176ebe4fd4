// Reads and writes the messages of src/proto/*.proto, in the wire and text formats.
//
// A decoded message lives in the arena, shares nothing with its input, and needs no freeing. In it:
//   - an absent message field is NULL, and so is an empty list or the data of empty bytes;
//   - a string, an item of a list, the chosen member of a oneof and the value of a map entry are
//     never NULL;
//   - an enum may hold a number that has no name.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"

enum {
  // Both are protobuf's own limits.
  SP_PROTO_MAX_DEPTH = 100,
  SP_PROTO_MAX_BYTES = INT32_MAX,
};

// `out` is the address of a pointer to the descriptor's message type:
//   Sp__GraphDef *graph;
//   SP_TRY(sp_proto_decode(&sp__graph_def__descriptor, bytes, arena, &graph));
// Unknown fields are kept, for encoding. DATA_LOSS gives the byte offset of what is malformed.
SP_MUST_USE sp_status *sp_proto_decode(const ProtobufCMessageDescriptor *descriptor, sp_bytes bytes,
                                       sp_arena *arena, void *out);

// The same for the text format. DATA_LOSS gives the line and column.
SP_MUST_USE sp_status *sp_proto_parse_text(const ProtobufCMessageDescriptor *descriptor,
                                           sp_bytes text, sp_arena *arena, void *out);
// For files that people write: an unknown field is an error, except in a message that has no
// fields.
SP_MUST_USE sp_status *sp_proto_parse_text_strictly(const ProtobufCMessageDescriptor *descriptor,
                                                    sp_bytes text, sp_arena *arena, void *out);

// `message` is any initialised message. The bytes live in the arena.
SP_MUST_USE sp_status *sp_proto_encode(const void *message, sp_arena *arena, sp_bytes *out);

static inline sp_bytes sp_proto_bytes(ProtobufCBinaryData field) {
  return (sp_bytes){field.len ? (const char *)field.data : "", field.len};
}
