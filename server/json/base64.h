#pragma once

#include "base/text.h"

// Appends the standard alphabet, with padding.
void sv_json_encode_base64(sp_text *out, sp_bytes bytes);
// Accepts the standard alphabet and the one for URLs, with or without padding, and skips white
// space. `out` needs room for 3/4 of the text, rounded down. False if it is not base64.
SP_MUST_USE bool sv_json_decode_base64(sp_bytes text, char *out, size_t *size);
