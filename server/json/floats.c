// Writes lists of floats, which are nearly all of a large response. Most need no exponent, and for
// those the arithmetic of shortest.c is exact in doubles. Each step takes a strip of numbers and
// has no branch, so that the CPU overlaps them.
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "base/numbers.h"
#include "server/json/characters.h"
#include "server/json/writer.h"
#include "tensor/half.h"

enum { STRIP = 64, PLACES = 16, FRACTION_BITS = FLT_MANT_DIG - 1 };

typedef struct {
  uint32_t digits; // Seven to nine of them, perhaps ending with zeros.
  int decimals;    // From 2 to 12.
  char places[PLACES];
  int trailing_zeros;
} numeral;

// A power of two is left out, because its neighbours are at different distances.
static bool is_plain(float value) {
  return fabsf(value) >= 1e-4f && fabsf(value) < 1e6f && sp_f32_bits(value) % (1 << FRACTION_BITS);
}

static double nearest_integer(double value) { return value + 0x1p52 - 0x1p52; }

// Scaled, the gap between floats is from 1 to 10, and no integer is halfway between two of them.
static void find_digits(float value, numeral *n) {
  enum { LOG10_OF_2 = 1233, LOG_BITS = 12 };
  static const double tens[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
  uint32_t gap_field = (sp_f32_bits(fabsf(value)) >> FRACTION_BITS) - FRACTION_BITS;
  n->decimals = -((((int)gap_field + 1 - FLT_MAX_EXP) * LOG10_OF_2) >> LOG_BITS);
  double scaled = fabsf(value) * tens[n->decimals];
  double half_gap = sp_f32_from_bits((gap_field - 1) << FRACTION_BITS) * tens[n->decimals];
  double ten = 10 * nearest_integer(scaled * 0.1);
  uint32_t unit = (uint32_t)nearest_integer(scaled), takes_ten = fabs(scaled - ten) < half_gap;
  n->digits = unit + (((uint32_t)ten - unit) & -takes_ten);
}

// A byte for each of eight digits, the first in the lowest.
static uint64_t spread_digits(uint32_t value) {
  uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
  uint64_t high = fours * 10486 >> 20 & UINT64_C(0x0000007f0000007f); // Divides by 100.
  uint64_t twos = high | (fours - 100 * high) << 16;
  high = twos * 103 >> 10 & UINT64_C(0x000f000f000f000f); // Divides by 10.
  return high | (twos - 10 * high) << 8;
}

static void spell_digits(numeral *n) {
  uint32_t ninth = n->digits >= 100000000;
  uint64_t eight = spread_digits(n->digits - ninth * 100000000);
  uint64_t high = SV_JSON_EIGHT('0') | (uint64_t)ninth << 56, low = SV_JSON_EIGHT('0') | eight;
  memcpy(n->places, &high, sizeof high);
  memcpy(n->places + sizeof high, &low, sizeof low);
  n->trailing_zeros = __builtin_clzll(eight | 1) / 8 + !eight;
}

// Returns the number's end. It copies whole words, so it reads into the next numeral, and writes up
// to PLACES bytes beyond the end.
static char *lay_out(char *at, bool is_negative, const numeral *n) {
  int count = 7 + (n->digits >= 10000000) + (n->digits >= 100000000);
  int64_t whole = sp_max_i64(count - n->decimals, 1);
  const char *fraction = (const char *)n + offsetof(numeral, places) + PLACES - n->decimals;
  *at = '-';
  at += is_negative;
  memcpy(at, fraction - whole, PLACES / 2);
  at += whole;
  *at++ = '.';
  memcpy(at, fraction, PLACES);
  return at + sp_max_i64(n->decimals - n->trailing_zeros, 1);
}

static void put_strip(sp_text *out, const float *values, size_t count) {
  numeral numerals[STRIP + 1];
  char text[(STRIP + 1) * PLACES + PLACES], *at = text;
  for (size_t i = 0; i < count; i++) find_digits(values[i], &numerals[i]);
  for (size_t i = 0; i < count; i++) spell_digits(&numerals[i]);
  for (size_t i = 0; i < count; i++) {
    at = lay_out(at, values[i] < 0, &numerals[i]);
    *at++ = ',';
  }
  sp_text_append(out, text, (size_t)(at - text) - 1);
}

void sv_json_put_floats(sp_text *out, const float *values, size_t count) {
  for (size_t done = 0; done < count;) {
    if (done) sp_json_put(out, ",");
    size_t plain = 0;
    while (plain < STRIP && done + plain < count && is_plain(values[done + plain])) plain++;
    if (plain) put_strip(out, values + done, plain);
    else sp_json_put_float(out, values[done]);
    done += plain ? plain : 1;
  }
}
