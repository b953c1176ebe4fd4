#include "base/json/values.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json/shortest.h"
#include "base/quote.h"

enum { LONGEST_NUMBER = 32 };

void sp_json_put_string(sp_text *out, sp_bytes string) {
  sp_json_put(out, "\"");
  sp_text_escape_json(out, string);
  sp_json_put(out, "\"");
}

// Numbers are written backwards: each of these returns where what it wrote begins.

static char *prepend_digits(char *at, uint64_t value, int least_count) {
  for (; value || least_count > 0; value /= 10, least_count--) *--at = (char)('0' + value % 10);
  return at;
}

// Puts a point before the last `decimals` digits, if there are any.
static char *prepend_fixed(char *at, uint64_t digits, int decimals) {
  for (int i = 0; i < decimals; i++, digits /= 10) *--at = (char)('0' + digits % 10);
  if (decimals) *--at = '.';
  return prepend_digits(at, digits, 1);
}

static int count_digits(uint64_t value) {
  int count = 1;
  for (uint64_t limit = 10; value >= limit; limit *= 10) count++;
  return count;
}

// An exponent appears where TensorFlow Serving has one: as with "%g" if six digits are enough, and
// otherwise as with a precision of `most_digits`.
static char *prepend_decimal(char *at, sp_json_decimal number, int most_digits) {
  int count = count_digits(number.digits), leading = number.exponent + count - 1;
  if (leading < -4 || leading >= (count <= 6 ? 6 : most_digits)) {
    at = prepend_digits(at, (uint64_t)abs(leading), 2);
    *--at = leading < 0 ? '-' : '+';
    *--at = 'e';
    return prepend_fixed(at, number.digits, count - 1);
  }
  if (number.exponent < 0) return prepend_fixed(at, number.digits, -number.exponent);
  *--at = '0';
  *--at = '.';
  return prepend_digits(prepend_digits(at, 0, number.exponent), number.digits, 1);
}

static void put_signed(sp_text *out, bool is_negative, char *start, const char *end) {
  start[-1] = '-';
  start -= is_negative;
  sp_text_append(out, start, (size_t)(end - start));
}

static void put_integer(sp_text *out, bool is_negative, uint64_t magnitude) {
  char buffer[LONGEST_NUMBER], *end = buffer + sizeof buffer;
  put_signed(out, is_negative, prepend_digits(end, magnitude, 1), end);
}

void sp_json_put_int(sp_text *out, int64_t value) {
  put_integer(out, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void sp_json_put_unsigned(sp_text *out, uint64_t value) { put_integer(out, false, value); }

static void put_decimal(sp_text *out, bool is_negative, sp_json_decimal number, int most_digits) {
  char buffer[LONGEST_NUMBER], *end = buffer + sizeof buffer;
  put_signed(out, is_negative, prepend_decimal(end, number, most_digits), end);
}

// NULL for an ordinary number.
static const char *special_name(double value) {
  if (isnan(value)) return "NaN";
  if (isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  if (value == 0) return signbit(value) ? "-0.0" : "0.0";
  return NULL;
}

void sp_json_put_float(sp_text *out, float value) {
  const char *name = special_name(value);
  if (name) sp_json_put(out, name);
  else put_decimal(out, value < 0, sp_json_shortest_float(value), FLT_DECIMAL_DIG);
}

void sp_json_put_double(sp_text *out, double value) {
  const char *name = special_name(value);
  if (name) sp_json_put(out, name);
  else put_decimal(out, value < 0, sp_json_shortest_double(value), DBL_DECIMAL_DIG);
}
