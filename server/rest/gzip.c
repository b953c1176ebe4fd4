#include "server/rest/gzip.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#include "base/memory.h"

// A smaller answer fits in one packet anyway.
enum { SMALLEST_COMPRESSED = 1400 };

// `parameters` follows a coding's name, as in ";q=0.0, br".
static bool has_weight(const char *parameters) {
  parameters += strspn(parameters, " \t;");
  if (strncasecmp(parameters, "q=", 2) != 0) return true;
  const char *digit = parameters + 2 + strspn(parameters + 2, "0.");
  return *digit >= '1' && *digit <= '9';
}

bool sv_accepts_gzip(const char *codings) {
  bool accepts_any = false;
  while (*(codings += strspn(codings, " \t,"))) {
    size_t size = strcspn(codings, " \t,;");
    if (size == 4 && !strncasecmp(codings, "gzip", size)) return has_weight(codings + size);
    if (size == 1 && *codings == '*') accepts_any = has_weight(codings + size);
    codings += strcspn(codings, ",");
  }
  return accepts_any;
}

bool sv_gzip(sp_text *text) {
  if (text->size < SMALLEST_COMPRESSED || text->size > UINT_MAX) return false;
  char *packed = sp_memory_alloc(text->size);
  z_stream stream = {.next_in = (Bytef *)text->data,
                     .avail_in = (uInt)text->size,
                     .next_out = (Bytef *)packed,
                     .avail_out = (uInt)text->size - 1};
  bool is_smaller = false;
  if (packed && deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, SV_GZIP_WINDOW, 8,
                             Z_DEFAULT_STRATEGY) == Z_OK) {
    is_smaller = deflate(&stream, Z_FINISH) == Z_STREAM_END;
    deflateEnd(&stream);
  }
  if (!is_smaller) {
    sp_memory_free(packed);
    return false;
  }
  packed[stream.total_out] = 0;
  size_t capacity = text->size;
  sp_text_free(text);
  *text = (sp_text){.data = packed, .size = stream.total_out, .capacity = capacity};
  return true;
}
