// The TensorProtos of requests and replies.
#pragma once

#include "base/arena.h"
#include "proto/tensor.pb-c.h"

// The bytes of a request's tensors so far, and those of them that repeat a last value.
typedef struct sv_tensor_tally {
  size_t bytes, filled_bytes;
} sv_tensor_tally;

// Adds the tensor to the tally. One that would take its bytes beyond `limit`, or fill too many, is
// RESOURCE_EXHAUSTED and never made. The arena holds *out.
SP_MUST_USE sp_status *sv_tensor_from_proto(const Sp__TensorProto *proto, size_t limit,
                                            sv_tensor_tally *tally, sp_arena *arena,
                                            sp_tensor **out);

// Numbers go in the list of their type, or with `as_content` in tensor_content. *out is in the
// arena, and refers to the tensor's elements.
SP_MUST_USE sp_status *sv_tensor_to_proto(const sp_tensor *tensor, bool as_content, sp_arena *arena,
                                          Sp__TensorProto **out);

static inline ProtobufCBinaryData sv_proto_binary(sp_bytes bytes) {
  return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}
