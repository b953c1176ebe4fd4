// TFRecord files and the streams under them. The input is read as it is, as records or as
// lines. Then its checksums are repaired, and it must give its records, plain or compressed.
#include <zlib.h>

#include "fuzz/fuzz.h"
#include "io/crc32c.h"
#include "io/tfrecord.h"
#include "proto/wire.h"

enum { LENGTH_BYTES = 8, CHECKSUM_BYTES = 4 };
// More than a plain input can hold. Only a compressed one is cut short.
enum { MOST_PIECES = 1000 };

typedef struct {
  int64_t count;
  uint32_t checksum;
  bool is_whole;
} summary;

typedef sp_status *piece_reader(sp_stream *stream, sp_bytes *out);

static summary read_all(const char *path, const char *compression, piece_reader *read_next) {
  summary seen = {0};
  sp_stream *stream;
  sp_bytes piece;
  REQUIRE_OK(sp_stream_open(path, compression, &stream));
  for (; seen.count < MOST_PIECES; seen.count++) {
    seen.is_whole = accepted(read_next(stream, &piece));
    if (!seen.is_whole || !piece.data) break;
    seen.checksum = sp_crc32c(seen.checksum, piece.data, piece.size);
  }
  sp_stream_close(stream);
  return seen;
}

// Takes that many bytes, and repairs the checksum after them. False if they are not all there.
static bool seal(sp_bytes *rest, uint64_t size) {
  sp_bytes sealed, checksum;
  if (!sp_take_bytes(rest, size, &sealed) || !sp_take_bytes(rest, CHECKSUM_BYTES, &checksum))
    return false;
  uint32_t right = sp_crc32c_mask(sp_crc32c(0, sealed.data, sealed.size));
  memcpy((char *)checksum.data, &right, sizeof right);
  return true;
}

// Gives what a reader should see.
static summary repair(sp_bytes rest) {
  summary want = {0};
  for (; rest.size; want.count++) {
    const char *header = rest.data;
    if (!seal(&rest, LENGTH_BYTES) || !seal(&rest, sp_load_u64(header))) return want;
    want.checksum =
        sp_crc32c(want.checksum, header + LENGTH_BYTES + CHECKSUM_BYTES, sp_load_u64(header));
  }
  want.is_whole = true;
  return want;
}

static sp_bytes compressed(sp_bytes plain, sp_arena *arena) {
  enum { LEVEL = 1, WINDOW_BITS = 9, MEMORY_LEVEL = 1 }; // The least, and so the quickest.
  z_stream zlib = {.next_in = (Bytef *)plain.data, .avail_in = (uInt)plain.size};
  REQUIRE(deflateInit2(&zlib, LEVEL, Z_DEFLATED, WINDOW_BITS, MEMORY_LEVEL, Z_FIXED) == Z_OK);
  zlib.avail_out = (uInt)deflateBound(&zlib, plain.size);
  Bytef *bytes = zlib.next_out = SP_NEW(arena, Bytef, zlib.avail_out);
  REQUIRE(deflate(&zlib, Z_FINISH) == Z_STREAM_END && deflateEnd(&zlib) == Z_OK);
  return (sp_bytes){(const char *)bytes, zlib.total_out};
}

static void require_records(sp_bytes file, const char *compression, summary want, sp_arena *arena) {
  summary got = read_all(write_fuzz_file("records", file, arena), compression, sp_tfrecord_next);
  REQUIRE(got.count == want.count && got.checksum == want.checksum);
  REQUIRE(got.is_whole == want.is_whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_arena arena = {0};
  sp_bytes file = {sp_arena_copy(&arena, data, size, 1), size};
  const char *path = write_fuzz_file("records", file, &arena);
  const char *compression = !size ? "" : *data == 0x1f ? "GZIP" : *data == 0x78 ? "ZLIB" : "";
  read_all(path, compression, size % 2 ? sp_tfrecord_next : sp_stream_take_line);

  summary want = repair(file);
  require_records(file, "", want, &arena);
  if (want.count) require_records(compressed(file, &arena), "ZLIB", want, &arena);
  sp_arena_free(&arena);
  return 0;
}
