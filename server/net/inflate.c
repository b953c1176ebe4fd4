#include "server/net/inflate.h"

#define ZLIB_CONST
#include <stdbool.h>
#include <stdlib.h>
#include <zlib.h>

enum { EITHER_HEADER = 32 };

struct sv_inflater {
  z_stream stream;
  const char *what;
  bool is_within_member;
};

sp_status *sv_inflater_create(const char *what, sv_inflater **out) {
  sv_inflater *inflater = calloc(1, sizeof *inflater);
  if (!inflater || inflateInit2(&inflater->stream, MAX_WBITS + EITHER_HEADER) != Z_OK) {
    free(inflater);
    return sp_out_of_memory();
  }
  inflater->what = what;
  *out = inflater;
  return NULL;
}

void sv_inflater_free(sv_inflater *inflater) {
  if (inflater) inflateEnd(&inflater->stream);
  free(inflater);
}

sp_status *sv_inflate(sv_inflater *inflater, sp_bytes bytes, sv_inflated *take, void *context) {
  z_stream *stream = &inflater->stream;
  stream->next_in = (const Bytef *)bytes.data;
  stream->avail_in = (uInt)bytes.size;
  while (stream->avail_in || (inflater->is_within_member && !stream->avail_out)) {
    char piece[1 << 15];
    stream->next_out = (Bytef *)piece;
    stream->avail_out = sizeof piece;
    int result = inflate(stream, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) return sp_out_of_memory();
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
      return sp_error(SP_INVALID_ARGUMENT, "%s: %s", inflater->what,
                      stream->msg ? stream->msg : "corrupt data");
    SP_TRY(take(context, (sp_bytes){piece, sizeof piece - stream->avail_out}));
    inflater->is_within_member = result != Z_STREAM_END;
    if (result == Z_STREAM_END) inflateReset(stream); // Another member may follow.
  }
  return NULL;
}

sp_status *sv_inflater_finish(const sv_inflater *inflater) {
  if (!inflater->is_within_member) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "%s: it ends too soon", inflater->what);
}
