#include "proto/merge.h"

#include "proto/encode.h"
#include "proto/reflect.h"

// The occurrences of one message.
typedef SP_VECTOR(sp_bytes) part_list;

static sp_status *put_fields(const ProtobufCMessageDescriptor *descriptor, part_list parts,
                             sp_text *out);

// The length is known only afterwards, so it is padded to the most bytes that a length may have.
static sp_status *put_message(const ProtobufCFieldDescriptor *field, part_list parts,
                              sp_text *out) {
  enum { LENGTH_BYTES = 5 };
  sp_put_varint(out, (uint64_t)field->id << 3 | SP_WIRE_DELIMITED);
  sp_text_append(out, "\x80\x80\x80\x80\x00", LENGTH_BYTES);
  size_t start = out->size;
  SP_TRY(put_fields(field->descriptor, parts, out));
  char *length = out->data + start - LENGTH_BYTES;
  for (size_t size = out->size - start; size; size >>= 7) *length++ |= (char)(size & 0x7f);
  return NULL;
}

static bool share_a_oneof(const ProtobufCFieldDescriptor *a, const ProtobufCFieldDescriptor *b) {
  return b && sp_field_in_oneof(a) && sp_field_in_oneof(b) &&
         a->quantifier_offset == b->quantifier_offset;
}

// Another member of its oneof cancels a field's earlier occurrences.
static sp_status *gather(const ProtobufCMessageDescriptor *descriptor,
                         const ProtobufCFieldDescriptor *field, sp_bytes rest, sp_arena *arena,
                         part_list *found) {
  for (sp_wire_field wire; rest.size && !sp_take_field(&rest, &wire);) {
    if (wire.number == field->id) {
      if (!SP_PUSH(arena, found, wire.value)) return sp_out_of_memory();
    } else if (share_a_oneof(field,
                             protobuf_c_message_descriptor_get_field(descriptor, wire.number))) {
      found->count = 0;
    }
  }
  return NULL;
}

static sp_status *put_merged(const ProtobufCMessageDescriptor *descriptor,
                             const ProtobufCFieldDescriptor *field, part_list parts, sp_text *out) {
  sp_arena arena = {0};
  part_list found = {0};
  sp_status *status = NULL;
  for (int i = 0; !status && i < parts.count; i++)
    status = gather(descriptor, field, parts.items[i], &arena, &found);
  if (!status && found.count) status = put_message(field, found, out);
  sp_arena_free(&arena);
  return status;
}

// Marks the message fields that are not lists in *postponed, and writes all the others.
static sp_status *put_part(const ProtobufCMessageDescriptor *descriptor, sp_bytes rest,
                           uint64_t *postponed, sp_text *out) {
  const char *start = rest.data;
  for (sp_wire_field wire; rest.size && !sp_take_field(&rest, &wire); start = rest.data) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(descriptor, wire.number);
    if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE)
      sp_text_append(out, start, (size_t)(rest.data - start));
    else if (sp_field_is_list(field)) SP_TRY(put_message(field, (part_list){&wire.value, 1}, out));
    else sp_field_mark(descriptor, field, postponed);
  }
  return NULL;
}

static sp_status *put_fields(const ProtobufCMessageDescriptor *descriptor, part_list parts,
                             sp_text *out) {
  uint64_t postponed = 0;
  for (int i = 0; i < parts.count; i++)
    SP_TRY(put_part(descriptor, parts.items[i], &postponed, out));
  for (; postponed; postponed &= postponed - 1)
    SP_TRY(put_merged(descriptor, &descriptor->fields[__builtin_ctzll(postponed)], parts, out));
  return sp_text_check(out);
}

sp_status *sp_proto_merge_repeats(const ProtobufCMessageDescriptor *descriptor, sp_bytes bytes,
                                  sp_text *out) {
  return put_fields(descriptor, (part_list){&bytes, 1}, out);
}
