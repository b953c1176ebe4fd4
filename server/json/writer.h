// The JSON values that only the server writes, beside those of base/json/values.h.
#pragma once

#include "base/json/values.h"
#include "server/json/base64.h"

// With its quotes and padding.
static inline void sv_json_put_base64(sp_text *out, sp_bytes bytes) {
  sp_json_put(out, "\"");
  sv_json_encode_base64(out, bytes);
  sp_json_put(out, "\"");
}

// With commas between them.
void sv_json_put_floats(sp_text *out, const float *values, size_t count);
