// Protobuf merges the occurrences of a message field, so that messages joined end to end read as
// one. protobuf-c's own merging loses numbers, ignores oneofs' messages and takes quadratic time.
#pragma once

#include "base/text.h"
#include "proto/decode.h"

// Appends an equivalent of `bytes` in which no message field occurs twice, unless it is a list.
// `bytes` must be well formed. The result is at most three times as long.
SP_MUST_USE sp_status *sp_proto_merge_repeats(const ProtobufCMessageDescriptor *descriptor,
                                              sp_bytes bytes, sp_text *out);
