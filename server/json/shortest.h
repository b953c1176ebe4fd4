// The shortest decimal that rounds to a binary floating-point number, and of those the nearest.
#pragma once

#include <stdint.h>

// digits × 10^exponent. The digits do not end with a zero.
typedef struct sv_json_decimal {
  uint64_t digits;
  int exponent;
} sv_json_decimal;

// The value must be finite and not zero. Its sign is ignored.
sv_json_decimal sv_json_shortest_float(float value);
sv_json_decimal sv_json_shortest_double(double value);
