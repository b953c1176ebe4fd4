// Makes libFuzzer change the graph that an input holds, rather than its bytes.
#include <string.h>

#include "fuzz/fuzz.h"
#include "fuzz/graphs/mutation.h"
#include "import/format.h"

// NULL if the message has none.
static Sp__GraphDef *graph_in(ProtobufCMessage *message) {
  if (message->descriptor == &sp__graph_def__descriptor) return (Sp__GraphDef *)message;
  const Sp__MetaGraphDef *meta = meta_graph_in(message);
  return meta ? meta->graph_def : NULL;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  sp_set_memory_limit(0);
  sp_arena arena = {0};
  sp_bytes bytes = {(const char *)data, size};
  Sp__GraphDef empty = SP__GRAPH_DEF__INIT;
  ProtobufCMessage *message = &empty.base;
  sp_format format;
  if (!accepted(sp_detect_format("input", bytes, &format)) || !format.descriptor ||
      !accepted(sp_decode_format("input", format, bytes, &arena, &message)) || !graph_in(message))
    message = &empty.base;
  mutate_graph(graph_in(message), &arena, seed);
  REQUIRE_OK(sp_proto_encode(message, &arena, &bytes));
  if (bytes.size && bytes.size <= room) memcpy(data, bytes.data, size = bytes.size);
  sp_arena_free(&arena);
  return size;
}
