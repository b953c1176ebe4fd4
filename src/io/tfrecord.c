// A record is a 64-bit length, its checksum, the data, and the data's checksum.
#include "io/tfrecord.h"

#include <inttypes.h>

#include "io/crc32c.h"
#include "proto/wire.h"

enum { LENGTH_BYTES = 8, CHECKSUM_BYTES = 4 };

static bool ends_with_its_checksum(sp_bytes bytes) {
  size_t size = bytes.size - CHECKSUM_BYTES;
  return sp_crc32c_mask(sp_crc32c(0, bytes.data, size)) == sp_load_u32(bytes.data + size);
}

static sp_status *damaged(const sp_stream *stream, int64_t offset, const char *problem) {
  return sp_error(SP_DATA_LOSS, "%s: the record at byte %" PRId64 " %s", sp_stream_path(stream),
                  offset, problem);
}

// A first record that makes no sense usually means another kind of file.
static const char *first_header_problem(const char *header) {
  unsigned magic = (uint8_t)header[0] * 256u + (uint8_t)header[1];
  if (magic == 0x1f8b) return "fails its checksum; the file seems to need compression \"GZIP\"";
  if (header[0] == 0x78 && magic % 31 == 0)
    return "fails its checksum; the file seems to need compression \"ZLIB\"";
  return "fails its checksum; is this a TFRecord file?";
}

sp_status *sp_tfrecord_next(sp_stream *stream, sp_bytes *out) {
  int64_t offset = sp_stream_position(stream);
  sp_bytes header, body;
  SP_TRY(sp_stream_take(stream, LENGTH_BYTES + CHECKSUM_BYTES, &header));
  if (!header.size) {
    *out = (sp_bytes){NULL, 0};
    return NULL;
  }
  if (header.size < LENGTH_BYTES + CHECKSUM_BYTES) return damaged(stream, offset, "is truncated");
  if (!ends_with_its_checksum(header))
    return damaged(stream, offset,
                   offset ? "fails the checksum of its length" : first_header_problem(header.data));

  uint64_t length = sp_load_u64(header.data);
  if (length > PTRDIFF_MAX) return damaged(stream, offset, "is truncated");
  SP_TRY(sp_stream_take(stream, length + CHECKSUM_BYTES, &body));
  if (body.size < length + CHECKSUM_BYTES) return damaged(stream, offset, "is truncated");
  if (!ends_with_its_checksum(body)) return damaged(stream, offset, "fails its checksum");
  *out = (sp_bytes){body.data, length};
  return NULL;
}
