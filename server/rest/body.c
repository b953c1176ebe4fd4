#include "server/rest/body.h"

#define ZLIB_CONST
#include <stdlib.h>
#include <zlib.h>

#include "server/rest/gzip.h"

static sp_status *too_large(const sv_body *body) {
  return sp_error(SP_OUT_OF_RANGE,
                  "the request's body is larger than %lld bytes%s; send less, or raise "
                  "--max_body_bytes",
                  (long long)body->limit, body->inflater ? " once inflated" : "");
}

sp_status *sv_body_begin(sv_body *body, uint64_t size, bool is_gzip) {
  if (size > (uint64_t)body->limit) return too_large(body);
  // Only what arrives is claimed, so a client cannot take the budget by announcing sizes.
  if (size && !sv_budget_has_room(body->claim->budget, (int64_t)size))
    return sv_budget_error(body->claim->budget);
  if (!is_gzip) return NULL;
  z_stream *inflater = calloc(1, sizeof *inflater);
  if (!inflater || inflateInit2(inflater, SV_GZIP_WINDOW) != Z_OK) {
    free(inflater);
    return sp_out_of_memory();
  }
  body->inflater = inflater;
  return NULL;
}

static sp_status *store(sv_body *body, sp_bytes bytes) {
  int64_t size = (int64_t)(body->text.size + bytes.size);
  if (size > body->limit) return too_large(body);
  if (sv_claim_set(body->claim, size) > body->claim->budget->limit - size)
    return sv_budget_error(body->claim->budget);
  sp_text_append(&body->text, bytes.data, bytes.size);
  return sp_text_check(&body->text);
}

static sp_status *inflate_and_store(sv_body *body, sp_bytes bytes) {
  z_stream *stream = body->inflater;
  stream->next_in = (const Bytef *)bytes.data;
  stream->avail_in = (uInt)bytes.size; // At most a connection's buffer.
  do {
    char piece[1 << 15];
    stream->next_out = (Bytef *)piece;
    stream->avail_out = sizeof piece;
    int result = inflate(stream, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR) return sp_out_of_memory();
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
      return sp_error(SP_INVALID_ARGUMENT, "the request's body is not valid gzip: %s",
                      stream->msg ? stream->msg : "corrupt data");
    SP_TRY(store(body, (sp_bytes){piece, sizeof piece - stream->avail_out}));
    body->is_within_gzip_member = result != Z_STREAM_END;
    if (result == Z_STREAM_END) inflateReset(stream); // Another member may follow.
  } while (stream->avail_in || (body->is_within_gzip_member && !stream->avail_out));
  return NULL;
}

sp_status *sv_body_append(sv_body *body, sp_bytes bytes) {
  body->received += (int64_t)bytes.size;
  if (body->received > body->limit) return too_large(body);
  return body->inflater ? inflate_and_store(body, bytes) : store(body, bytes);
}

sp_status *sv_body_end(const sv_body *body) {
  if (!body->is_within_gzip_member) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "the request's body is not valid gzip: it ends too soon");
}

void sv_body_free(sv_body *body) {
  if (body->inflater) inflateEnd(body->inflater);
  free(body->inflater);
  body->inflater = NULL;
  sp_text_free(&body->text);
}
