// gRPC's rules for the bytes of a call, apart from HTTP/2. Nothing here does any I/O.
#pragma once

#include "base/text.h"

// ---- Messages ----

// Before each message: whether it is compressed, and its size in four big-endian bytes.
enum { SV_GRPC_PREFIX_BYTES = 5 };

// Gathers the one message of a unary call, however it is split. A zeroed struct is at the start.
// Memory grows as bytes arrive, whatever size the prefix claims.
typedef struct sv_grpc_reader {
  uint8_t prefix[SV_GRPC_PREFIX_BYTES];
  size_t prefix_size;
  char *data;
  size_t size, capacity;
} sv_grpc_reader;

// RESOURCE_EXHAUSTED as soon as the prefix claims more than `limit` bytes. INTERNAL for a malformed
// prefix, and for bytes after the message. After a failure the reader can only be freed.
SP_MUST_USE sp_status *sv_grpc_reader_feed(sv_grpc_reader *reader, sp_bytes bytes, size_t limit);
// At the end of the stream. INTERNAL unless the message is whole. It lives in the reader.
SP_MUST_USE sp_status *sv_grpc_reader_finish(const sv_grpc_reader *reader, sp_bytes *message,
                                             bool *is_compressed);
// Leaves the reader at the start.
void sv_grpc_reader_free(sv_grpc_reader *reader);

// Appends a message in gzip or deflate to `out`, which the caller frees even on failure.
// RESOURCE_EXHAUSTED as soon as it outgrows `limit`, and INTERNAL if it is corrupt.
SP_MUST_USE sp_status *sv_grpc_inflate(sp_bytes message, size_t limit, sp_text *out);

// For a message that is not compressed.
void sv_grpc_write_prefix(uint32_t size, uint8_t prefix[SV_GRPC_PREFIX_BYTES]);

// ---- The values of headers ----

// Reads grpc-timeout, such as "250m". One that is beyond a century becomes a century, so it may be
// added to a clock. False if it is malformed.
SP_MUST_USE bool sv_grpc_parse_timeout(sp_bytes text, int64_t *nanoseconds);

// Whether a content-type announces gRPC with protocol buffers.
bool sv_grpc_is_content_type(sp_bytes text);

// TensorFlow Serving cuts messages here, since clients refuse large trailers.
enum { SV_GRPC_MESSAGE_BYTES = 1024 };

typedef struct sv_grpc_message {
  char text[3 * (size_t)SV_GRPC_MESSAGE_BYTES + sizeof "...TRUNCATED"];
} sv_grpc_message;

// The value of grpc-message: percent-encoded, and if too long, cut between two characters.
void sv_grpc_encode_message(const char *message, sv_grpc_message *out);
