// Reaches into any message through its descriptor.
#pragma once

#include <assert.h>

#include "proto/decode.h"

// The member that holds the field's value, or for a list the pointer to its items.
static inline void *sp_field_member(ProtobufCMessage *message,
                                    const ProtobufCFieldDescriptor *field) {
  return (char *)message + field->offset;
}

// A list's size_t count, or a oneof's uint32_t case.
static inline void *sp_field_quantifier(ProtobufCMessage *message,
                                        const ProtobufCFieldDescriptor *field) {
  return (char *)message + field->quantifier_offset;
}

static inline bool sp_field_is_list(const ProtobufCFieldDescriptor *field) {
  return field->label == PROTOBUF_C_LABEL_REPEATED;
}

static inline bool sp_field_in_oneof(const ProtobufCFieldDescriptor *field) {
  return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

// Adds the field to a bit set of one message's fields. False if it was there already.
static inline bool sp_field_mark(const ProtobufCMessageDescriptor *descriptor,
                                 const ProtobufCFieldDescriptor *field, uint64_t *seen) {
  assert(descriptor->n_fields <= 64);
  uint64_t bit = UINT64_C(1) << (field - descriptor->fields), before = *seen;
  *seen |= bit;
  return *seen != before;
}

// NULL if the message has no such field.
const ProtobufCFieldDescriptor *sp_field_named(const ProtobufCMessageDescriptor *descriptor,
                                               sp_bytes name);

// A message with no field set, or NULL when memory runs out.
ProtobufCMessage *sp_message_create(const ProtobufCMessageDescriptor *descriptor, sp_arena *arena);

// Gives each map entry under `message` that lacks a value an empty one, as protobuf's maps do.
SP_MUST_USE sp_status *sp_message_complete_maps(ProtobufCMessage *message, sp_arena *arena);
