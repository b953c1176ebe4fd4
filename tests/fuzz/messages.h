// The promises of src/proto/decode.h, for the targets that end with a message.
#pragma once

#include "fuzz/fuzz.h"
#include "proto/decode.h"

// Requires that nothing in the message is NULL that may not be, and that its encoding decodes to a
// message with the same encoding. Returns that, or nothing if it is too deep to decode.
sp_bytes require_sound_message(const void *message, sp_arena *arena);
