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
