// Protobuf's text format, read leniently as models are and strictly as people's files are.
#include "base/numbers.h"
#include "fuzz/messages.h"
#include "import/format.h"
#include "proto/saved_model.pb-c.h"

static void parse_as(const ProtobufCMessageDescriptor *type, sp_bytes text) {
  sp_arena arena = {0};
  ProtobufCMessage *lenient, *strict;
  bool is_valid = accepted(sp_proto_parse_text(type, text, &arena, &lenient));
  if (is_valid) require_sound_message(lenient, &arena);
  if (accepted(sp_proto_parse_text_strictly(type, text, &arena, &strict))) {
    REQUIRE(is_valid);
    sp_bytes encoded, same;
    REQUIRE_OK(sp_proto_encode(lenient, &arena, &encoded));
    REQUIRE_OK(sp_proto_encode(strict, &arena, &same));
    REQUIRE(same_bytes(encoded, same));
  }
  sp_arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_bytes input = {(const char *)data, size};
  sp_format format;
  if (accepted(sp_detect_format("model", input, &format)) && format.is_text && format.descriptor)
    parse_as(format.descriptor, input);
  parse_as(&sp__tensor_proto__descriptor, input); // It has a field of every type.
  return 0;
}
