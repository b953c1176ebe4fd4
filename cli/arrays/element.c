#include "cli/arrays/element.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Fixed notation is for decimal exponents in this range.
enum { MIN_FIXED_EXPONENT = -4, MAX_FIXED_EXPONENT = 7 };

// ---- Floats ----

// 0 for a type that holds no floats.
static int significand_bits(sp_dtype dtype) {
  switch (dtype) {
  case SP_BF16: return 8;
  case SP_F16: return 11;
  case SP_F32:
  case SP_C64: return 24;
  case SP_F64: return 53;
  default: return 0;
  }
}

static double decode_half(uint16_t bits, int fraction_bits) {
  int top_exponent = 0x7fff >> fraction_bits, bias = top_exponent / 2;
  int exponent = (bits & 0x7fff) >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
  double magnitude;
  if (exponent == top_exponent) magnitude = fraction ? NAN : INFINITY;
  else if (exponent == 0) magnitude = ldexp(fraction, 1 - bias - fraction_bits);
  else magnitude = ldexp(fraction | 1 << fraction_bits, exponent - bias - fraction_bits);
  return bits >> 15 ? -magnitude : magnitude;
}

// A complex element counts as two.
static double float_at(const sp_tensor *tensor, int64_t index) {
  const void *data = sp_tensor_data(tensor);
  sp_dtype dtype = sp_tensor_dtype(tensor);
  if (dtype == SP_F64) return ((const double *)data)[index];
  if (dtype == SP_F32 || dtype == SP_C64) return ((const float *)data)[index];
  return decode_half(((const uint16_t *)data)[index], dtype == SP_F16 ? 10 : 7);
}

static double round_to_bits(double value, int bits) {
  int exponent;
  double significand = frexp(value, &exponent);
  return ldexp(nearbyint(ldexp(significand, bits)), exponent - bits);
}

static void fit_float(double value, int bits, float_style *style) {
  if (!isfinite(value)) return;
  char text[32];
  int digits = 0;
  do snprintf(text, sizeof text, "%.*e", digits++, value);
  while (digits < style->max_digits && round_to_bits(strtod(text, NULL), bits) != value);

  int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
  int decimals = digits - 1 - exponent;
  if (exponent < MIN_FIXED_EXPONENT || exponent > MAX_FIXED_EXPONENT) style->scientific = true;
  if (digits > style->digits) style->digits = digits;
  if (decimals > style->decimals) style->decimals = decimals;
}

static char *format_float(char *out, double value, const float_style *style) {
  if (isnan(value)) return stpcpy(out, "nan");
  if (style->scientific) return out + sprintf(out, "%.*e", style->digits - 1, value);
  return out + sprintf(out, "%.*f", style->decimals ? style->decimals : 1, value);
}

static void format_complex(char *out, double real, double imaginary, const float_style *style) {
  out = format_float(out, real, style);
  if (isnan(imaginary) || !signbit(imaginary)) *out++ = '+';
  stpcpy(format_float(out, imaginary, style), "j");
}

void element_fit_style(const sp_tensor *tensor, int64_t index, float_style *style) {
  int bits = significand_bits(sp_tensor_dtype(tensor));
  int parts = sp_tensor_dtype(tensor) == SP_C64 ? 2 : 1;
  for (int part = 0; bits && part < parts; part++)
    fit_float(float_at(tensor, parts * index + part), bits, style);
}

// ---- Any element ----

static void format_string(char *out, sp_bytes string) {
  size_t at = 0;
  *out++ = '"';
  while (at < string.size && at < SHOWN_STRING_BYTES) {
    if (string.data[at] == '"' || string.data[at] == '\\') *out++ = '\\';
    at += escape_character(string.data + at, string.size - at, out);
    out += strlen(out);
  }
  if (at < string.size) sprintf(out, "\"... (%zu bytes)", string.size);
  else stpcpy(out, "\"");
}

element_text element_format(const sp_tensor *tensor, int64_t index, const float_style *style) {
  element_text result;
  char *out = result.text;
  const void *data = sp_tensor_data(tensor);
  switch (sp_tensor_dtype(tensor)) {
  case SP_BOOL: stpcpy(out, ((const uint8_t *)data)[index] ? "True" : "False"); break;
  case SP_I8: sprintf(out, "%d", ((const int8_t *)data)[index]); break;
  case SP_I16: sprintf(out, "%d", ((const int16_t *)data)[index]); break;
  case SP_I32: sprintf(out, "%" PRId32, ((const int32_t *)data)[index]); break;
  case SP_I64: sprintf(out, "%" PRId64, ((const int64_t *)data)[index]); break;
  case SP_U8: sprintf(out, "%d", ((const uint8_t *)data)[index]); break;
  case SP_U16: sprintf(out, "%d", ((const uint16_t *)data)[index]); break;
  case SP_U32: sprintf(out, "%" PRIu32, ((const uint32_t *)data)[index]); break;
  case SP_U64: sprintf(out, "%" PRIu64, ((const uint64_t *)data)[index]); break;
  case SP_STRING: format_string(out, ((const sp_bytes *)data)[index]); break;
  case SP_C64:
    format_complex(out, float_at(tensor, 2 * index), float_at(tensor, 2 * index + 1), style);
    break;
  default: format_float(out, float_at(tensor, index), style);
  }
  return result;
}

element_text element_format_scalar(const sp_tensor *tensor, int max_digits) {
  float_style style = {max_digits};
  element_fit_style(tensor, 0, &style);
  return element_format(tensor, 0, &style);
}
