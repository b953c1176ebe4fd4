#include "server/grpc/front.h"

#include "base/numbers.h"
#include "server/default_limits.h"

int64_t sv_front_patience(const sv_front *front) {
  return front->now + front->options.client_timeout_ms * SV_MILLISECOND;
}

int64_t sv_front_extend_patience(const sv_front *front, int64_t patience, size_t bytes) {
  int64_t earned = (int64_t)bytes * 1000 * SV_MILLISECOND / SV_MIN_CLIENT_BYTES_PER_SECOND;
  return sp_min_i64(patience + earned, sv_front_patience(front));
}

sp_status *sv_front_reserve(sv_front *front, size_t *share, size_t bytes) {
  enum { STREAM_RECORD_BYTES = 1024 };
  bytes += STREAM_RECORD_BYTES;
  size_t others = front->buffered_bytes - *share, limit = (size_t)front->options.max_buffered_bytes;
  // A lone call always has room, since trying it again could not help.
  if (others && bytes > *share && others + bytes > limit)
    return sp_error(SP_UNAVAILABLE,
                    "the server is overloaded: its calls hold %zu of the %zu bytes that "
                    "--max_buffered_bytes allows",
                    others, limit);
  front->buffered_bytes = others + bytes;
  *share = bytes;
  return NULL;
}

void sv_front_release(sv_front *front, size_t *share) {
  front->buffered_bytes -= *share;
  *share = 0;
}
