// Prints the status and metadata messages in protobuf's JSON, with TensorFlow Serving's options:
// the schema's own field names, indented, and with the fields that hold their default.
#pragma once

#include "server/service.h"

// The arena holds what is unpacked from an Any.
SP_MUST_USE sp_status *sv_write_message(sp_text *out, ProtobufCMessage *message, sp_arena *arena);
