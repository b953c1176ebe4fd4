// Binary protocol buffers: the guard, protobuf-c behind it, and telling a model's format.
#include <stdlib.h>

#include "base/numbers.h"
#include "fuzz/messages.h"
#include "graph/tensor_proto.h"
#include "import/format.h"
#include "proto/bounded.h"
#include "proto/debug_info.pb-c.h"
#include "proto/object_graph.pb-c.h"
#include "proto/saved_model.pb-c.h"
#include "proto/tpu.pb-c.h"
#include "proto/wire.h"

static void *allocate_and_count(void *total, size_t size) {
  *(size_t *)total += size;
  return malloc(size);
}

static void release(void *total, void *memory) {
  (void)total;
  free(memory);
}

// The server bounds a request's memory by the guard's estimate.
static void require_generous_estimate(const ProtobufCMessageDescriptor *type, sp_bytes bytes,
                                      sp_arena *arena) {
  size_t total = 0, allowance = SIZE_MAX;
  REQUIRE_OK(sp_proto_decode_within(type, bytes, &allowance, arena, &(void *){0}));
  ProtobufCAllocator counter = {allocate_and_count, release, &total};
  ProtobufCMessage *message =
      protobuf_c_message_unpack(type, &counter, bytes.size, (const uint8_t *)bytes.data);
  REQUIRE(message && total <= SIZE_MAX - allowance + type->sizeof_message);
  protobuf_c_message_free_unpacked(message, &counter);
}

// A short list of values may rightly fill a huge shape.
static void read_if_small(const Sp__TensorProto *proto) {
  int64_t count = 1;
  for (size_t axis = 0; proto->tensor_shape && axis < proto->tensor_shape->n_dim; axis++)
    count = sp_saturating_mul(count, sp_max_i64(proto->tensor_shape->dim[axis]->size, 1));
  sp_tensor *tensor;
  if (count > 1 << 16 && !proto->tensor_content.len) return;
  if (accepted(sp_tensor_from_proto(proto, &tensor))) sp_tensor_release(tensor);
}

static void decode_as(const ProtobufCMessageDescriptor *type, sp_bytes bytes) {
  sp_arena arena = {0};
  ProtobufCMessage *message;
  sp_status *status = sp_proto_decode(type, bytes, &arena, &message);
  // Only the guard's refusals give a place, and protobuf-c should have none left to make.
  REQUIRE(!status || !strncmp(sp_status_message(status), "byte ", strlen("byte ")));
  if (accepted(status)) {
    require_generous_estimate(type, require_sound_message(message, &arena), &arena);
    if (type == &sp__tensor_proto__descriptor) read_if_small((Sp__TensorProto *)message);
  }
  sp_arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const ProtobufCMessageDescriptor *const parts[] = {
      &sp__tensor_proto__descriptor, &sp__attr_value__descriptor, &sp__op_sharding__descriptor,
      &sp__saved_object_graph__descriptor, &sp__graph_debug_info__descriptor};
  sp_bytes input = {(const char *)data, size};
  sp_format format;
  if (accepted(sp_detect_format("model", input, &format)) && !format.is_text)
    decode_as(format.descriptor, input);
  for (int i = 0; i < SP_LENGTH(parts); i++) decode_as(parts[i], input);
  return 0;
}
