#include "server/json/numbers.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/c_locale.h"
#include "base/json/powers.h"
#include "tensor/half.h"
#include "tensor/type.h"

// ---- Integers ----

static bool continues_as_real(char c) { return c == '.' || (c | 0x20) == 'e'; }

bool sv_json_is_integer(const char *number) {
  const char *digits = number + (*number == '-'), *at = digits;
  while (sv_json_is_digit(*at)) at++;
  return at > digits && !continues_as_real(*at);
}

static sv_json_fit take_integer(sv_json_cursor *c, sp_dtype dtype, void *element) {
  bool is_negative = *c->at == '-', overflows = false;
  const char *digits = c->at + is_negative, *at = digits;
  uint64_t magnitude = 0;
  for (; sv_json_is_digit(*at); at++) {
    overflows |= __builtin_mul_overflow(magnitude, 10, &magnitude);
    overflows |= __builtin_add_overflow(magnitude, *at - '0', &magnitude);
  }
  if (at == digits || continues_as_real(*at)) return SV_JSON_NOT_AN_INTEGER;

  uint64_t most = UINT64_MAX >> (64 - 8 * sp_dtype_size(dtype));
  if (sp_dtype_in(dtype, SP_SIGNED)) most = most / 2 + is_negative;
  else if (is_negative) most = 0;
  if (overflows || magnitude > most) return SV_JSON_OUT_OF_RANGE;
  uint64_t value = is_negative ? -magnitude : magnitude;
  memcpy(element, &value, sizeof value); // The low bytes come first.
  c->at = at;
  return SV_JSON_FITS;
}

// ---- Decimals ----

enum { MOST_DIGITS = 19, HUGE_EXPONENT = 100000000 };

// digits × 10^exponent, unless there are more than MOST_DIGITS.
typedef struct {
  uint64_t digits;
  int64_t count, exponent;
} decimal;

// The value of the first `count` characters of `word`, which are from 1 to 8 digits.
static inline uint64_t digits_value(uint64_t word, int count) {
  word = (word ^ SV_JSON_EIGHT('0')) << (64 - 8 * count);
  word = (word * 10 + (word >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
  word = (word * 100 + (word >> 16)) & UINT64_C(0x0000ffff0000ffff);
  return (uint32_t)(word * 10000 + (word >> 32));
}

static inline const char *take_digits(const char *at, const char *end, decimal *number) {
  static const uint32_t tens[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
  while (end - at >= 8) {
    uint64_t word = sp_load_u64(at);
    int count = sv_json_leading_digits(word);
    if (count) number->digits = number->digits * tens[count] + digits_value(word, count);
    number->count += count;
    at += count;
    if (count < 8) return at;
  }
  for (; sv_json_is_digit(*at); at++, number->count++)
    number->digits = number->digits * 10 + (uint64_t)(*at - '0');
  return at;
}

static const char *take_exponent(const char *at, decimal *number) {
  bool is_negative = *at == '-';
  int64_t value = 0;
  for (at += is_negative || *at == '+'; sv_json_is_digit(*at); at++)
    if (value < HUGE_EXPONENT) value = value * 10 + (*at - '0');
  if (value >= HUGE_EXPONENT) number->count += MOST_DIGITS; // It is not the whole exponent.
  number->exponent += is_negative ? -value : value;
  return at;
}

static inline const char *take_decimal(const char *at, const char *end, decimal *number) {
  at = *at == '0' ? at + 1 : take_digits(at, end, number);
  if (*at == '.') {
    const char *fraction = ++at;
    while (!number->count && *at == '0') at++;
    at = take_digits(at, end, number);
    number->exponent = fraction - at;
  }
  return (*at | 0x20) == 'e' ? take_exponent(at + 1, number) : at;
}

// Finds the bits of the nearest number with `precision` and `most_exponent`, as in <float.h>, from
// one product with a power of ten. False where that cannot decide, or the result is not normal.
static inline bool round_quickly(decimal number, int precision, int most_exponent, uint64_t *bits) {
  enum { MOST_ERROR = 4 }; // In the last place of `product`.
  *bits = 0;
  if (!number.count) return true;
  if (number.count > MOST_DIGITS || !number.digits || number.exponent < SP_JSON_LEAST_POWER ||
      number.exponent > SP_JSON_GREATEST_POWER)
    return false;

  int zeros = __builtin_clzll(number.digits);
  sp_json_wide power = sp_json_powers_of_ten()[number.exponent] >> 64;
  uint64_t product = (uint64_t)(power * (number.digits << zeros) >> 64);
  int shortfall = !(product >> 63);
  product <<= shortfall;
  int exponent = sp_json_binary_exponent((int)number.exponent) + 64 - zeros - shortfall;
  if (exponent <= 1 - most_exponent || exponent >= most_exponent - 1) return false;

  uint64_t half = UINT64_C(1) << (63 - precision), rest = product & (2 * half - 1);
  if (rest - (half - MOST_ERROR) <= 2 * (uint64_t)MOST_ERROR) return false;
  // The significand's leading bit adds one to the exponent, as does a carry out of it.
  uint64_t significand = (product >> (64 - precision)) + (rest > half);
  *bits = ((uint64_t)(exponent + most_exponent - 2) << (precision - 1)) + significand;
  return true;
}

// Also reads NaN and the infinities.
static sv_json_fit take_real_slowly(sv_json_cursor *c, bool is_double, void *element) {
  locale_t plain = sp_c_locale();
  char *end;
  double wide = is_double ? strtod_l(c->at, &end, plain) : strtof_l(c->at, &end, plain);
  if (isinf(wide) && sv_json_is_digit(end[-1])) return SV_JSON_OUT_OF_RANGE;
  float narrow = is_double ? 0 : (float)wide;
  if (is_double) memcpy(element, &wide, sizeof wide);
  else memcpy(element, &narrow, sizeof narrow);
  c->at = end;
  return SV_JSON_FITS;
}

__attribute__((always_inline)) static inline sv_json_fit take_real(sv_json_cursor *c,
                                                                   bool is_double, void *element) {
  bool is_negative = *c->at == '-';
  const char *at = c->at + is_negative;
  if (!sv_json_is_digit(*at)) return take_real_slowly(c, is_double, element);
  decimal number = {0};
  at = take_decimal(at, c->body.data + c->body.size, &number);
  uint64_t bits;
  if (!round_quickly(number, is_double ? DBL_MANT_DIG : FLT_MANT_DIG,
                     is_double ? DBL_MAX_EXP : FLT_MAX_EXP, &bits))
    return take_real_slowly(c, is_double, element);
  bits |= (uint64_t)is_negative << (is_double ? 63 : 31);
  memcpy(element, &bits, sizeof bits);
  c->at = at;
  return SV_JSON_FITS;
}

// An inexact result is odd, so that rounding it again to fewer bits is like rounding once.
static float round_to_odd(double value) {
  float nearest = (float)value;
  uint32_t bits = sp_f32_bits(nearest);
  if (nearest == value || isnan(value) || bits % 2) return nearest;
  return sp_f32_from_bits(fabsf(nearest) > fabs(value) ? bits - 1 : bits + 1);
}

static sv_json_fit take_half(sv_json_cursor *c, sp_dtype dtype, void *element) {
  sv_json_cursor ahead = *c;
  double value;
  if (take_real(&ahead, true, &value) != SV_JSON_FITS) return SV_JSON_OUT_OF_RANGE;
  float narrow = round_to_odd(value);
  uint16_t half = dtype == SP_F16 ? sp_f32_to_f16(narrow) : sp_f32_to_bf16(narrow);
  if (isinf(dtype == SP_F16 ? sp_f16_to_f32(half) : sp_bf16_to_f32(half)) && !isinf(value))
    return SV_JSON_OUT_OF_RANGE;
  memcpy(element, &half, sizeof half);
  c->at = ahead.at;
  return SV_JSON_FITS;
}

sv_json_fit sv_json_take_number(sv_json_cursor *c, sp_dtype dtype, void *element) {
  switch (dtype) {
  case SP_F32: return take_real(c, false, element);
  case SP_F64: return take_real(c, true, element);
  case SP_F16:
  case SP_BF16: return take_half(c, dtype, element);
  default: return take_integer(c, dtype, element);
  }
}
