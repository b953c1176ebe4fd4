// Tells from a file's content which format it has.
#pragma once

#include "proto/decode.h"

typedef struct sp_format {
  // That of GraphDef, MetaGraphDef or SavedModel. NULL for MLIR.
  const ProtobufCMessageDescriptor *descriptor;
  bool is_text;
} sp_format;

// Fails, saying what the file is and what to do, if it is known to be something else.
SP_MUST_USE sp_status *sp_detect_format(const char *path, sp_bytes content, sp_format *out);

// Decodes a file of any format but MLIR. The message lives in the arena, and not in `content`.
SP_MUST_USE sp_status *sp_decode_format(const char *path, sp_format format, sp_bytes content,
                                        sp_arena *arena, ProtobufCMessage **out);
