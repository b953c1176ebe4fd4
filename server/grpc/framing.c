#include "server/grpc/framing.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "server/net/inflate.h"

// ---- Messages ----

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static size_t claimed_size(const sv_grpc_reader *reader) {
  size_t size = 0;
  for (int i = 1; i < SV_GRPC_PREFIX_BYTES; i++) size = size << 8 | reader->prefix[i];
  return size;
}

static sp_status *check_prefix(const sv_grpc_reader *reader, size_t limit) {
  if (reader->prefix[0] > 1)
    return sp_error(SP_INTERNAL, "a gRPC message begins with the byte 0 or 1, not %d",
                    reader->prefix[0]);
  if (claimed_size(reader) > limit)
    return sp_error(SP_RESOURCE_EXHAUSTED,
                    "Received message larger than max (%zu vs. %zu); raise --max_body_bytes",
                    claimed_size(reader), limit);
  return NULL;
}

static sp_status *append(sv_grpc_reader *reader, sp_bytes bytes) {
  size_t size = reader->size + bytes.size;
  if (size > claimed_size(reader))
    return sp_error(SP_INTERNAL, "the method takes one message, but more bytes follow it");
  if (size > reader->capacity) {
    size_t capacity = smaller(2 * size, claimed_size(reader));
    char *data = sp_memory_resize(reader->data, capacity);
    if (!data) return sp_out_of_memory();
    reader->data = data;
    reader->capacity = capacity;
  }
  memcpy(reader->data + reader->size, bytes.data, bytes.size);
  reader->size = size;
  return NULL;
}

sp_status *sv_grpc_reader_feed(sv_grpc_reader *reader, sp_bytes bytes, size_t limit) {
  size_t taken = smaller(bytes.size, SV_GRPC_PREFIX_BYTES - reader->prefix_size);
  if (taken) {
    memcpy(reader->prefix + reader->prefix_size, bytes.data, taken);
    reader->prefix_size += taken;
    if (reader->prefix_size == SV_GRPC_PREFIX_BYTES) SP_TRY(check_prefix(reader, limit));
  }
  if (taken == bytes.size) return NULL;
  return append(reader, (sp_bytes){bytes.data + taken, bytes.size - taken});
}

sp_status *sv_grpc_reader_finish(const sv_grpc_reader *reader, sp_bytes *message,
                                 bool *is_compressed) {
  if (reader->prefix_size < SV_GRPC_PREFIX_BYTES)
    return sp_error(SP_INTERNAL, "the request ends before its message");
  if (reader->size < claimed_size(reader))
    return sp_error(SP_INTERNAL, "the request ends after %zu of its message's %zu bytes",
                    reader->size, claimed_size(reader));
  *message = (sp_bytes){reader->size ? reader->data : "", reader->size};
  *is_compressed = reader->prefix[0];
  return NULL;
}

void sv_grpc_reader_free(sv_grpc_reader *reader) {
  sp_memory_free(reader->data);
  *reader = (sv_grpc_reader){0};
}

typedef struct {
  sp_text *text;
  size_t limit;
} bounded_text;

static sp_status *append_inflated(void *context, sp_bytes piece) {
  const bounded_text *out = context;
  if (out->text->size + piece.size > out->limit)
    return sp_error(SP_RESOURCE_EXHAUSTED,
                    "the message is larger than %zu bytes once inflated; raise --max_body_bytes",
                    out->limit);
  sp_text_append(out->text, piece.data, piece.size);
  return sp_text_check(out->text);
}

sp_status *sv_grpc_inflate(sp_bytes message, size_t limit, sp_text *out) {
  sv_inflater *inflater;
  SP_TRY(sv_inflater_create("the message cannot be inflated", &inflater));
  sp_status *status = sv_inflate(inflater, message, append_inflated, &(bounded_text){out, limit});
  if (!status) status = sv_inflater_finish(inflater);
  sv_inflater_free(inflater);
  if (!status || sp_status_code(status) != SP_INVALID_ARGUMENT) return status;
  sp_status *corrupt = sp_status_create(SP_INTERNAL, sp_status_message(status));
  sp_status_free(status);
  return corrupt;
}

void sv_grpc_write_prefix(uint32_t size, uint8_t prefix[SV_GRPC_PREFIX_BYTES]) {
  prefix[0] = 0;
  for (int i = SV_GRPC_PREFIX_BYTES - 1; i > 0; i--, size >>= 8) prefix[i] = (uint8_t)size;
}

// ---- The values of headers ----

#define SECOND INT64_C(1000000000)
#define CENTURY (SECOND * 3600 * 24 * 365 * 100)

enum { TIMEOUT_DIGITS = 8 };

// 0 if there is no such unit.
static int64_t nanoseconds_in(char unit) {
  switch (unit) {
  case 'H': return 3600 * SECOND;
  case 'M': return 60 * SECOND;
  case 'S': return SECOND;
  case 'm': return 1000000;
  case 'u': return 1000;
  case 'n': return 1;
  default: return 0;
  }
}

bool sv_grpc_parse_timeout(sp_bytes text, int64_t *nanoseconds) {
  if (text.size < 2 || text.size > TIMEOUT_DIGITS + 1) return false;
  int64_t count = 0, unit = nanoseconds_in(text.data[text.size - 1]);
  if (!unit) return false;
  for (size_t i = 0; i < text.size - 1; i++) {
    if (text.data[i] < '0' || text.data[i] > '9') return false;
    count = 10 * count + (text.data[i] - '0');
  }
  *nanoseconds = count > CENTURY / unit ? CENTURY : count * unit;
  return true;
}

static bool take_word(sp_bytes *rest, const char *word) {
  size_t size = strlen(word);
  if (rest->size < size || strncasecmp(rest->data, word, size) != 0) return false;
  *rest = (sp_bytes){rest->data + size, rest->size - size};
  return true;
}

bool sv_grpc_is_content_type(sp_bytes text) {
  if (!take_word(&text, "application/grpc")) return false;
  take_word(&text, "+proto");
  return !text.size || take_word(&text, ";");
}

void sv_grpc_encode_message(const char *message, sv_grpc_message *out) {
  const uint8_t *bytes = (const uint8_t *)message;
  size_t size = strnlen(message, SV_GRPC_MESSAGE_BYTES);
  for (int i = 0; i < 3 && (bytes[size] & 0xC0) == 0x80; i++) size--;
  char *next = out->text;
  for (size_t i = 0; i < size; i++) {
    // HTTP/2 forbids a value to begin or end with a space.
    bool is_outer_space = bytes[i] == ' ' && (i == 0 || !bytes[i + 1]);
    if (bytes[i] >= ' ' && bytes[i] <= '~' && bytes[i] != '%' && !is_outer_space) {
      *next++ = message[i];
      continue;
    }
    *next++ = '%';
    *next++ = "0123456789ABCDEF"[bytes[i] >> 4];
    *next++ = "0123456789ABCDEF"[bytes[i] & 15];
  }
  const char *ending = bytes[size] ? "...TRUNCATED" : "";
  memcpy(next, ending, strlen(ending) + 1);
}
