// Appends JSON values to a text. Check the result with sp_text_check.
#pragma once

#include "base/text.h"

// With its quotes. A byte that is not UTF-8 becomes the replacement character.
void sp_json_put_string(sp_text *out, sp_bytes string);

void sp_json_put_int(sp_text *out, int64_t value);
void sp_json_put_unsigned(sp_text *out, uint64_t value);
// The fewest digits that read back as the same number, always with a point or an exponent. The
// others are NaN, Infinity and -Infinity, without quotes.
void sp_json_put_float(sp_text *out, float value);
void sp_json_put_double(sp_text *out, double value);

// Punctuation, or any other text that is JSON already.
static inline void sp_json_put(sp_text *out, const char *json) {
  sp_text_append(out, json, __builtin_strlen(json));
}
