#include "io/stream.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/memory.h"
#include "io/file.h"

enum { FIRST_CAPACITY = 128 << 10, COMPRESSED_CAPACITY = 32 << 10, GZIP_WRAPPER = 16 };

typedef struct {
  z_stream zlib;
  const char *format;
  bool inside_member; // A file is any number of whole compressed streams.
  Bytef input[COMPRESSED_CAPACITY];
} inflater;

struct sp_stream {
  sp_file file;
  int64_t file_offset;
  inflater *inflater; // NULL without compression.

  // buffer[next] up to buffer[end] has been produced and not yet consumed.
  char *buffer;
  size_t next, end, capacity;
  int64_t position;
  char path[];
};

// ---- Producing bytes ----

static sp_status *read_file(sp_stream *stream, void *out, size_t size, size_t *got) {
  SP_TRY(sp_file_read_up_to(&stream->file, stream->file_offset, out, size, got));
  stream->file_offset += (int64_t)*got;
  return NULL;
}

static sp_status *inflate_error(const sp_stream *stream, int result) {
  const inflater *state = stream->inflater;
  if (result == Z_MEM_ERROR) return sp_out_of_memory();
  return sp_error(SP_DATA_LOSS, "%s is corrupt, or not compressed with %s: %s", stream->path,
                  state->format, state->zlib.msg ? state->zlib.msg : "invalid data");
}

// Advances by one step, which may yield nothing. *ended is set at a clean end of the file.
static sp_status *inflate_step(sp_stream *stream, bool *ended) {
  inflater *state = stream->inflater;
  z_stream *zlib = &state->zlib;
  if (!zlib->avail_in) {
    size_t got = 0;
    SP_TRY(read_file(stream, state->input, sizeof state->input, &got));
    zlib->next_in = state->input;
    zlib->avail_in = (uInt)got;
    *ended = !got && !state->inside_member;
  }
  if (!state->inside_member) {
    // Archivers may pad the file with zeros.
    for (; zlib->total_in && zlib->avail_in && !*zlib->next_in; zlib->avail_in--) zlib->next_in++;
    if (!zlib->avail_in) return NULL;
    inflateReset(zlib);
    state->inside_member = true;
  }
  int result = inflate(zlib, Z_NO_FLUSH);
  if (result == Z_STREAM_END) state->inside_member = false;
  else if (result == Z_BUF_ERROR)
    return sp_error(SP_DATA_LOSS, "%s is truncated: its %s data stops before its end", stream->path,
                    state->format);
  else if (result != Z_OK) return inflate_error(stream, result);
  return NULL;
}

// Yields at least one byte, unless the file has ended.
static sp_status *produce(sp_stream *stream, char *out, size_t size, size_t *got) {
  if (!stream->inflater) return read_file(stream, out, size, got);
  z_stream *zlib = &stream->inflater->zlib;
  uInt room = size < UINT_MAX ? (uInt)size : UINT_MAX;
  zlib->next_out = (Bytef *)out;
  zlib->avail_out = room;
  for (bool ended = false; !ended && zlib->avail_out == room;) SP_TRY(inflate_step(stream, &ended));
  *got = room - zlib->avail_out;
  return NULL;
}

// ---- The buffer ----

static size_t available(const sp_stream *stream) { return stream->end - stream->next; }

// Makes more bytes available, keeping those that are. *got is 0 at the end of the file.
static sp_status *refill(sp_stream *stream, size_t *got) {
  if (stream->next) {
    memmove(stream->buffer, stream->buffer + stream->next, available(stream));
    stream->end -= stream->next;
    stream->next = 0;
  }
  if (stream->end == stream->capacity) {
    size_t capacity = stream->capacity ? 2 * stream->capacity : FIRST_CAPACITY;
    char *buffer = sp_memory_resize(stream->buffer, capacity);
    if (!buffer) return sp_out_of_memory_for("a record of %s", stream->path);
    stream->buffer = buffer;
    stream->capacity = capacity;
  }
  SP_TRY(produce(stream, stream->buffer + stream->end, stream->capacity - stream->end, got));
  stream->end += *got;
  return NULL;
}

// Up to `size` of the available bytes.
static sp_bytes consume(sp_stream *stream, size_t size) {
  if (size > available(stream)) size = available(stream);
  sp_bytes bytes = {size ? stream->buffer + stream->next : "", size};
  stream->next += size;
  stream->position += (int64_t)size;
  return bytes;
}

sp_status *sp_stream_take(sp_stream *stream, size_t size, sp_bytes *out) {
  for (size_t got = 1; got && available(stream) < size;) SP_TRY(refill(stream, &got));
  *out = consume(stream, size);
  return NULL;
}

sp_status *sp_stream_read(sp_stream *stream, void *buffer, size_t size, size_t *got) {
  size_t done = 0;
  while (done < size) {
    size_t produced = 0;
    if (!available(stream)) SP_TRY(refill(stream, &produced));
    sp_bytes piece = consume(stream, size - done);
    if (!piece.size) break;
    if (buffer) memcpy((char *)buffer + done, piece.data, piece.size);
    done += piece.size;
  }
  *got = done;
  return NULL;
}

sp_status *sp_stream_take_line(sp_stream *stream, sp_bytes *out) {
  size_t searched = 0;
  for (size_t got = 1; got;) {
    if (searched < available(stream)) {
      const char *line = stream->buffer + stream->next;
      const char *end = memchr(line + searched, '\n', available(stream) - searched);
      if (end) {
        *out = consume(stream, (size_t)(end - line) + 1);
        out->size--;
        return NULL;
      }
      searched = available(stream);
    }
    SP_TRY(refill(stream, &got));
  }
  *out = searched ? consume(stream, searched) : (sp_bytes){NULL, 0};
  return NULL;
}

// ---- Opening ----

static sp_status *start_inflater(sp_stream *stream, bool gzip) {
  inflater *state = calloc(1, sizeof *state);
  if (!state || inflateInit2(&state->zlib, MAX_WBITS + (gzip ? GZIP_WRAPPER : 0)) != Z_OK) {
    free(state);
    return sp_out_of_memory();
  }
  state->format = gzip ? "GZIP" : "ZLIB";
  stream->inflater = state;
  return NULL;
}

sp_status *sp_stream_open(const char *path, const char *compression, sp_stream **out) {
  bool gzip = !strcmp(compression, "GZIP");
  if (*compression && !gzip && strcmp(compression, "ZLIB") != 0)
    return sp_error(SP_INVALID_ARGUMENT,
                    "cannot read %s with compression \"%s\"; use \"\", \"GZIP\" or \"ZLIB\"", path,
                    compression);
  size_t path_size = strlen(path) + 1;
  sp_stream *stream = calloc(1, sizeof *stream + path_size);
  if (!stream) return sp_out_of_memory();
  memcpy(stream->path, path, path_size);

  sp_status *status = sp_file_open(stream->path, &stream->file);
  if (!status && *compression) status = start_inflater(stream, gzip);
  if (status) sp_stream_close(stream);
  else *out = stream;
  return status;
}

void sp_stream_close(sp_stream *stream) {
  if (!stream) return;
  if (stream->inflater) inflateEnd(&stream->inflater->zlib);
  if (stream->file.path) sp_file_close(&stream->file);
  free(stream->inflater);
  sp_memory_free(stream->buffer);
  free(stream);
}

const char *sp_stream_path(const sp_stream *stream) { return stream->path; }
int64_t sp_stream_position(const sp_stream *stream) { return stream->position; }
