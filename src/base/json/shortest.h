// The shortest decimal that rounds to a binary floating-point number, and of those the nearest.
#pragma once

#include <stdint.h>

// digits × 10^exponent. The digits do not end with a zero.
typedef struct sp_json_decimal {
  uint64_t digits;
  int exponent;
} sp_json_decimal;

// The value must be finite and not zero. Its sign is ignored.
sp_json_decimal sp_json_shortest_float(float value);
sp_json_decimal sp_json_shortest_double(double value);
