// The classes of characters in JSON, whatever the locale, and tests of eight characters at once.
#pragma once

#include "proto/wire.h"

#define SV_JSON_EIGHT(byte) (UINT64_C(0x0101010101010101) * (byte))

static inline bool sv_json_is_digit(char c) { return c >= '0' && c <= '9'; }

static inline bool sv_json_is_space(char c) {
  return (uint8_t)c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t');
}

// How many of the eight characters in `word` are digits before the first that is not.
static inline int sv_json_leading_digits(uint64_t word) {
  uint64_t values = word ^ SV_JSON_EIGHT('0');
  uint64_t others = ((values + SV_JSON_EIGHT(0x80 - 10)) | values) & SV_JSON_EIGHT(0x80);
  return others ? __builtin_ctzll(others) / 8 : 8;
}

// Of the four characters at `at`; -1 unless all are hexadecimal digits.
static inline int32_t sv_json_hex_value(const char *at) {
  int32_t value = 0;
  for (int i = 0; i < 4; i++) {
    int letter = at[i] | 0x20;
    if (sv_json_is_digit(at[i])) value = value << 4 | (at[i] - '0');
    else if (letter >= 'a' && letter <= 'f') value = value << 4 | (letter - 'a' + 10);
    else return -1;
  }
  return value;
}

static inline bool sv_json_is_high_surrogate(int32_t unit) { return (unit & ~0x3ff) == 0xd800; }
static inline bool sv_json_is_low_surrogate(int32_t unit) { return (unit & ~0x3ff) == 0xdc00; }
