// A regular file read from start to end through a buffer, and decompressed on the way.
// One thread at a time may use a stream. Every error names the file.
#pragma once

#include "base/status.h"

typedef struct sp_stream sp_stream;

// `compression` is "", "GZIP" or "ZLIB", as in tf.data. The path is copied.
SP_MUST_USE sp_status *sp_stream_open(const char *path, const char *compression, sp_stream **out);
// Accepts NULL.
void sp_stream_close(sp_stream *stream);

const char *sp_stream_path(const sp_stream *stream);
// How many bytes have been consumed, after decompression.
int64_t sp_stream_position(const sp_stream *stream);

// Each function below fails with DATA_LOSS if compressed data is corrupt or truncated.

// Consumes `size` bytes; *got is less only at the end. A NULL `buffer` discards them.
SP_MUST_USE sp_status *sp_stream_read(sp_stream *stream, void *buffer, size_t size, size_t *got);

// The same without a copy where possible. The bytes live until the next call on the stream. Memory
// grows only as data arrives, so `size` may come from an untrusted file.
SP_MUST_USE sp_status *sp_stream_take(sp_stream *stream, size_t size, sp_bytes *out);

// Consumes a line and its '\n', which the last line may lack. At the end of the file out->data is
// NULL. The line, without its '\n', lives until the next call on the stream.
SP_MUST_USE sp_status *sp_stream_take_line(sp_stream *stream, sp_bytes *out);
