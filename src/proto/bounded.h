// Decoding for bytes from a network, where two of them can stand for hundreds in memory.
#pragma once

#include "proto/decode.h"

// Like sp_proto_decode, and takes a generous estimate of the message's memory out of *allowance.
// RESOURCE_EXHAUSTED, before anything is allocated, if that is not enough.
SP_MUST_USE sp_status *sp_proto_decode_within(const ProtobufCMessageDescriptor *descriptor,
                                              sp_bytes bytes, size_t *allowance, sp_arena *arena,
                                              void *out);
