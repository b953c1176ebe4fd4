// protobuf-c does the decoding, but it recurses without a limit and says nothing of why it failed.
// So a guard walks the bytes first, and refuses all that protobuf-c would refuse or misread.
#include "proto/decode.h"

#include "proto/bounded.h"
#include "proto/merge.h"
#include "proto/reflect.h"
#include "proto/wire.h"

static sp_wire_type wire_type_of(ProtobufCType type) {
  switch (type) {
  case PROTOBUF_C_TYPE_FIXED32:
  case PROTOBUF_C_TYPE_SFIXED32:
  case PROTOBUF_C_TYPE_FLOAT: return SP_WIRE_32_BITS;
  case PROTOBUF_C_TYPE_FIXED64:
  case PROTOBUF_C_TYPE_SFIXED64:
  case PROTOBUF_C_TYPE_DOUBLE: return SP_WIRE_64_BITS;
  case PROTOBUF_C_TYPE_STRING:
  case PROTOBUF_C_TYPE_BYTES:
  case PROTOBUF_C_TYPE_MESSAGE: return SP_WIRE_DELIMITED;
  default: return SP_WIRE_VARINT;
  }
}

static bool is_packed_list(sp_wire_type type, sp_bytes items) {
  if (type != SP_WIRE_VARINT) return items.size % (type == SP_WIRE_32_BITS ? 4 : 8) == 0;
  for (uint64_t item; items.size;)
    if (!sp_take_varint(&items, &item)) return false;
  return true;
}

// What is wrong with a field's value, short of looking inside a message; or NULL.
static const char *value_problem(const ProtobufCFieldDescriptor *field, sp_wire_field wire) {
  sp_wire_type type = wire_type_of(field->type);
  if (wire.type != type) {
    if (wire.type != SP_WIRE_DELIMITED || !sp_field_is_list(field)) return "has the wrong type";
    return is_packed_list(type, wire.value) ? NULL : "is a malformed list";
  }
  // A C string would end there.
  if (field->type == PROTOBUF_C_TYPE_STRING && memchr(wire.value.data, 0, wire.value.size))
    return "holds a zero byte";
  return NULL;
}

// What protobuf-c allocates for one occurrence of a field, which is NULL if unknown.
static size_t memory_of(const ProtobufCFieldDescriptor *field, sp_wire_field wire) {
  enum { RECORD = 96, MESSAGE = 384 }; // A map's entry may come with a second, empty message.
  if (field && field->type == PROTOBUF_C_TYPE_MESSAGE) return RECORD + MESSAGE;
  if (!field || wire_type_of(field->type) != SP_WIRE_VARINT) return RECORD + wire.value.size;
  size_t numbers = 0;
  for (size_t i = 0; i < wire.value.size; i++) numbers += !(wire.value.data[i] & 0x80);
  return RECORD + numbers * sizeof(uint64_t);
}

typedef struct {
  const char *origin; // Offsets in errors count from it.
  size_t memory;
  bool needs_merging;
} survey;

static sp_status *check_message(const ProtobufCMessageDescriptor *descriptor, sp_bytes rest,
                                int depth, survey *s) {
  if (depth > SP_PROTO_MAX_DEPTH)
    return sp_error(SP_DATA_LOSS, "byte %td: messages nest deeper than the limit of %d",
                    rest.data - s->origin, SP_PROTO_MAX_DEPTH);
  uint64_t seen = 0;
  while (rest.size) {
    ptrdiff_t offset = rest.data - s->origin;
    sp_wire_field wire;
    const char *problem = sp_take_field(&rest, &wire);
    if (problem)
      return sp_error(SP_DATA_LOSS, "byte %td: %s in %s", offset, problem, descriptor->short_name);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(descriptor, wire.number);
    s->memory += memory_of(field, wire);
    if (!field) continue;

    problem = value_problem(field, wire);
    if (problem)
      return sp_error(SP_DATA_LOSS, "byte %td: %s.%s %s", offset, descriptor->short_name,
                      field->name, problem);
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    s->needs_merging |= !sp_field_is_list(field) && !sp_field_mark(descriptor, field, &seen);
    SP_TRY(check_message(field->descriptor, wire.value, depth + 1, s));
  }
  return NULL;
}

typedef struct {
  sp_arena *arena;
  bool failed;
} arena_allocator;

static void *allocate(void *context, size_t size) {
  arena_allocator *allocator = context;
  void *memory = sp_arena_alloc(allocator->arena, 1, size);
  if (!memory) allocator->failed = true;
  return memory;
}

static void leave_to_arena(void *context, void *memory) {
  (void)context;
  (void)memory;
}

static sp_status *unpack(const ProtobufCMessageDescriptor *descriptor, sp_bytes bytes,
                         sp_arena *arena, void *out) {
  arena_allocator context = {arena, false};
  ProtobufCAllocator allocator = {allocate, leave_to_arena, &context};
  void *message =
      protobuf_c_message_unpack(descriptor, &allocator, bytes.size, (const uint8_t *)bytes.data);
  if (context.failed) return sp_out_of_memory();
  if (!message) return sp_error(SP_DATA_LOSS, "a %s has too many fields", descriptor->short_name);
  SP_TRY(sp_message_complete_maps(message, arena));
  memcpy(out, &message, sizeof message);
  return NULL;
}

sp_status *sp_proto_decode_within(const ProtobufCMessageDescriptor *descriptor, sp_bytes bytes,
                                  size_t *allowance, sp_arena *arena, void *out) {
  if (bytes.size > SP_PROTO_MAX_BYTES)
    return sp_error(SP_DATA_LOSS, "a %s of %zu bytes is beyond the limit of %d",
                    descriptor->short_name, bytes.size, SP_PROTO_MAX_BYTES);
  survey found = {bytes.data};
  SP_TRY(check_message(descriptor, bytes, 0, &found));
  size_t memory = found.memory + (found.needs_merging ? bytes.size : 0);
  if (memory > *allowance)
    return sp_error(SP_RESOURCE_EXHAUSTED,
                    "a %s of %zu bytes would take %zu when decoded, beyond the limit of %zu",
                    descriptor->short_name, bytes.size, memory, *allowance);
  *allowance -= memory;

  if (!found.needs_merging) return unpack(descriptor, bytes, arena, out);
  sp_text merged = {0};
  sp_status *status = sp_proto_merge_repeats(descriptor, bytes, &merged);
  if (!status) status = unpack(descriptor, (sp_bytes){merged.data, merged.size}, arena, out);
  sp_text_free(&merged);
  return status;
}

sp_status *sp_proto_decode(const ProtobufCMessageDescriptor *descriptor, sp_bytes bytes,
                           sp_arena *arena, void *out) {
  size_t allowance = SIZE_MAX;
  return sp_proto_decode_within(descriptor, bytes, &allowance, arena, out);
}

sp_status *sp_proto_encode(const void *message, sp_arena *arena, sp_bytes *out) {
  size_t size = protobuf_c_message_get_packed_size(message);
  uint8_t *bytes = SP_NEW(arena, uint8_t, size);
  if (!bytes) return sp_out_of_memory();
  protobuf_c_message_pack(message, bytes);
  *out = (sp_bytes){(const char *)bytes, size};
  return NULL;
}
