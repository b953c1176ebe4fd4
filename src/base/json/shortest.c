// Giulietti's Schubfach method. Scaled by the right power of ten, the interval that rounds to a
// number holds at least one integer and at most one multiple of ten, so four candidates suffice.
#include "base/json/shortest.h"

#include <float.h>
#include <stdbool.h>
#include <string.h>

#include "base/json/powers.h"

// x × power / 2^128, made odd if it is inexact, which keeps comparisons with even numbers exact.
static uint64_t scale(uint64_t x, sp_json_wide power) {
  sp_json_wide product = (power >> 64) * x + ((sp_json_wide)(uint64_t)power * x >> 64);
  return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

// The arguments are in quarters.
static uint64_t roundest_between(uint64_t low, uint64_t value, uint64_t high) {
  uint64_t units = value / 4, tens = units / 10 * 10;
  bool below = low <= 4 * tens, above = 4 * (tens + 10) <= high;
  if (tens && below != above) return below ? tens : tens + 10;
  below = low <= 4 * units;
  above = 4 * (units + 1) <= high;
  if (below != above) return units + above;
  uint64_t middle = 4 * units + 2;
  return units + (value > middle || (value == middle && units % 2));
}

// `bits` has no sign. `precision` and `least_exponent` are as in <float.h>.
static sp_json_decimal shortest(uint64_t bits, int precision, int least_exponent) {
  enum { LOG10_OF_2 = 1262611, LOG10_OF_4_THIRDS = 524031, LOG_BITS = 22 };
  uint64_t hidden = UINT64_C(1) << (precision - 1), fraction = bits & (hidden - 1);
  int field = (int)(bits >> (precision - 1));
  uint64_t significand = field ? hidden | fraction : fraction;
  int exponent = (field ? field - 1 : 0) + least_exponent - precision;
  bool is_lopsided = !fraction && field > 1; // The number below a power of two is nearer.
  bool excludes_ends = significand % 2;

  int k = (exponent * LOG10_OF_2 - is_lopsided * LOG10_OF_4_THIRDS) >> LOG_BITS;
  int shift = exponent + sp_json_binary_exponent(-k) + 1;
  sp_json_wide power = sp_json_powers_of_ten()[-k];
  uint64_t low = scale((4 * significand - 2 + is_lopsided) << shift, power) + excludes_ends;
  uint64_t high = scale((4 * significand + 2) << shift, power) - excludes_ends;
  uint64_t digits = roundest_between(low, scale(4 * significand << shift, power), high);
  for (; digits % 10000 == 0; digits /= 10000) k += 4;
  for (; digits % 10 == 0; digits /= 10) k++;
  return (sp_json_decimal){digits, k};
}

sp_json_decimal sp_json_shortest_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return shortest(bits & INT32_MAX, FLT_MANT_DIG, FLT_MIN_EXP);
}

sp_json_decimal sp_json_shortest_double(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return shortest(bits & INT64_MAX, DBL_MANT_DIG, DBL_MIN_EXP);
}
