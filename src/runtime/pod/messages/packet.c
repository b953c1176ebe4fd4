#include "runtime/pod/messages/packet.h"

#include <limits.h>
#include <string.h>

// Integers go seven bits to a byte, lowest first, with the sign in the lowest bit.
enum { MOST_INT_BYTES = 10, MORE = 0x80 };

void sp_packet_free(sp_packet *packet) {
  for (int i = 0; i < packet->enclosures.count; i++)
    sp_tensor_release(packet->enclosures.items[i].tensor);
  sp_text_free(&packet->bytes);
  sp_arena_free(&packet->arena);
  *packet = (sp_packet){0};
}

sp_status *sp_packet_check(const sp_packet *packet) {
  SP_TRY(sp_text_check(&packet->bytes));
  if (!packet->is_malformed) return NULL;
  return sp_error(SP_INTERNAL, "a message between hosts is malformed; check that all of them run "
                               "the same build of softpod");
}

// ---- Writing ----

void sp_put_int(sp_packet *packet, int64_t value) {
  unsigned char bytes[MOST_INT_BYTES];
  size_t size = 0;
  uint64_t rest = value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;
  for (; rest >= MORE; rest >>= 7) bytes[size++] = (unsigned char)(rest | MORE);
  bytes[size++] = (unsigned char)rest;
  sp_text_append(&packet->bytes, (const char *)bytes, size);
}

void sp_put_blob(sp_packet *packet, sp_bytes bytes) {
  sp_put_int(packet, (int64_t)bytes.size);
  if (bytes.size) sp_text_append(&packet->bytes, bytes.data, bytes.size);
}

void sp_put_string(sp_packet *packet, const char *string) {
  sp_put_blob(packet, (sp_bytes){string, strlen(string) + 1});
}

void sp_put_type(sp_packet *packet, const sp_type *type) {
  sp_put_int(packet, type->dtype);
  sp_put_int(packet, type->rank);
  for (int axis = 0; axis < type->rank; axis++) sp_put_int(packet, type->dims[axis]);
}

typedef struct {
  const sp_tensor *tensor;
  int number;
} place;

// Counts from 1. It is 0 without memory.
static int enclose(sp_packet *packet, sp_tensor *tensor, sp_passing passing) {
  place *known = sp_map_get(&packet->places, (const void *)&tensor, sizeof(sp_tensor *));
  if (known && packet->enclosures.items[known->number - 1].passing == passing) return known->number;
  place *added = SP_NEW(&packet->arena, place, 1);
  if (!added || !SP_PUSH(&packet->arena, &packet->enclosures, (sp_enclosure){tensor, passing}))
    return 0;
  *added = (place){sp_tensor_retain(tensor), packet->enclosures.count};
  const void *key = (const void *)&added->tensor;
  bool ok = sp_map_put(&packet->places, &packet->arena, key, sizeof(sp_tensor *), added);
  return ok ? added->number : 0;
}

void sp_put_tensor(sp_packet *packet, sp_tensor *tensor, sp_passing passing) {
  int number = tensor ? enclose(packet, tensor, passing) : 0;
  if (tensor && !number) packet->bytes.failed = true;
  sp_put_int(packet, number);
}

// ---- Reading ----

static int64_t bytes_left(const sp_packet *packet) {
  return (int64_t)(packet->bytes.size - packet->position);
}

int64_t sp_take_int(sp_packet *packet, int64_t least, int64_t most) {
  uint64_t bits = 0;
  for (int i = 0; i < MOST_INT_BYTES && bytes_left(packet) && !packet->is_malformed; i++) {
    unsigned char byte = (unsigned char)packet->bytes.data[packet->position++];
    bits |= (uint64_t)(byte & (MORE - 1)) << (7 * i);
    if (byte & MORE) continue;
    int64_t value = (int64_t)(bits & 1 ? ~(bits >> 1) : bits >> 1);
    if (value >= least && value <= most) return value;
    break;
  }
  packet->is_malformed = true;
  return least;
}

static int64_t take_size(sp_packet *packet, int64_t most) {
  int64_t size = sp_take_int(packet, 0, most);
  packet->is_malformed |= size > bytes_left(packet);
  return packet->is_malformed ? 0 : size;
}

int sp_take_count(sp_packet *packet) { return (int)take_size(packet, INT_MAX); }

sp_bytes sp_take_blob(sp_packet *packet) {
  size_t size = (size_t)take_size(packet, INT64_MAX);
  packet->position += size;
  return (sp_bytes){size ? packet->bytes.data + packet->position - size : "", size};
}

const char *sp_take_string(sp_packet *packet) {
  sp_bytes bytes = sp_take_blob(packet);
  packet->is_malformed |= !bytes.size || bytes.data[bytes.size - 1];
  return packet->is_malformed ? "" : bytes.data;
}

sp_type sp_take_type(sp_packet *packet) {
  sp_type type = {(sp_dtype)sp_take_int(packet, 0, SP_DTYPE_LIMIT - 1)};
  type.rank = (int)sp_take_int(packet, 0, SP_MAX_RANK);
  for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = sp_take_int(packet, 0, INT64_MAX);
  sp_status *status = sp_type_check(&type);
  packet->is_malformed |= status != NULL;
  sp_status_free(status);
  return packet->is_malformed ? SP_SCALAR(SP_F32) : type;
}

sp_tensor *sp_take_tensor(sp_packet *packet, bool may_be_null) {
  int64_t number = sp_take_int(packet, !may_be_null, packet->enclosures.count);
  return number && !packet->is_malformed ? packet->enclosures.items[number - 1].tensor : NULL;
}
