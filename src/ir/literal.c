#include "ir/literal.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensor/tensor.h"

enum { LONGEST_NUMBER = 64 };

static bool parse_integer(sp_dtype dtype, const char *word, int base, void *element) {
  int bits = 8 * (int)sp_dtype_size(dtype);
  bool negative = *word == '-', is_signed = sp_dtype_in(dtype, SP_SIGNED);
  const char *digits = word + negative;
  if (*digits < '0' || *digits > '9' || (negative && !is_signed)) return false;
  char *end;
  errno = 0;
  uint64_t magnitude = strtoull(digits, &end, base);
  if (*end || errno || magnitude > (UINT64_MAX >> (64 - bits + is_signed)) + negative) return false;
  sp_store_int(dtype, (int64_t)(negative ? -magnitude : magnitude), element);
  return true;
}

// The unsigned integer type that holds a float's bits.
static sp_dtype bits_of(sp_dtype dtype) {
  return dtype == SP_F64 ? SP_U64 : dtype == SP_F32 ? SP_U32 : SP_U16;
}

static bool parse_float(sp_dtype dtype, const char *word, void *element) {
  if (!strncmp(word, "0x", 2)) return parse_integer(bits_of(dtype), word, 16, element);
  char *end;
  double value = dtype == SP_F64 ? strtod(word, &end) : strtof(word, &end);
  sp_store_real(dtype, value, element);
  return !*end;
}

bool sp_parse_number(sp_dtype dtype, sp_bytes word, void *element) {
  char terminated[LONGEST_NUMBER + 1] = {0};
  if (!word.size || word.size > LONGEST_NUMBER) return false;
  memcpy(terminated, word.data, word.size);
  if (sp_dtype_in(dtype, SP_FLOATS)) return parse_float(dtype, terminated, element);
  if (dtype != SP_BOOL) return parse_integer(dtype, terminated, 10, element);
  *(uint8_t *)element = !strcmp(terminated, "true");
  return *(uint8_t *)element || !strcmp(terminated, "false");
}

static sp_tensor scalar_at(sp_dtype dtype, const void *element) {
  return (sp_tensor){.type.dtype = dtype, .data = (void *)element};
}

static void print_float(sp_dtype dtype, const void *element, sp_text *text) {
  sp_tensor scalar = scalar_at(dtype, element);
  double value = sp_tensor_real(&scalar, 0);
  // %g drops trailing zeros, so the search starts from the digits that the type always keeps. It
  // turns to exponents when it has too few for a whole number.
  int digits = dtype == SP_F64 ? 15 : dtype == SP_F32 || fabs(value) >= 100 ? 6 : 2;
  for (; digits <= 17; digits++) {
    char word[LONGEST_NUMBER];
    _Alignas(8) char again[8];
    snprintf(word, sizeof word, "%.*g", digits, value);
    if (parse_float(dtype, word, again) && !memcmp(again, element, sp_dtype_size(dtype))) {
      sp_text_append(text, word, strlen(word));
      return;
    }
  }
  uint64_t bits = 0;
  memcpy(&bits, element, sp_dtype_size(dtype));
  sp_text_format(text, "0x%" PRIx64, bits);
}

void sp_print_number(sp_dtype dtype, const void *element, sp_text *text) {
  if (sp_dtype_in(dtype, SP_FLOATS)) {
    print_float(dtype, element, text);
    return;
  }
  sp_tensor scalar = scalar_at(dtype, element);
  int64_t value = sp_tensor_int(&scalar, 0);
  if (dtype == SP_BOOL) sp_text_format(text, "%s", value ? "true" : "false");
  else if (dtype == SP_U64) sp_text_format(text, "%" PRIu64, (uint64_t)value);
  else sp_text_format(text, "%" PRId64, value);
}

void sp_print_quoted(sp_bytes bytes, sp_text *text) {
  sp_text_append(text, "\"", 1);
  for (size_t i = 0; i < bytes.size; i++) {
    unsigned char c = (unsigned char)bytes.data[i];
    if (c == '"' || c == '\\') sp_text_format(text, "\\%c", c);
    else if (c < ' ' || c > '~') sp_text_format(text, "\\x%02x", c);
    else sp_text_append(text, &bytes.data[i], 1);
  }
  sp_text_append(text, "\"", 1);
}

bool sp_unescape(sp_bytes escaped, char *out, size_t *size) {
  const char *next = escaped.data, *end = next + escaped.size;
  for (*size = 0; next < end; ++*size) {
    if (*next != '\\') {
      out[*size] = *next++;
    } else if (end - next >= 2 && (next[1] == '"' || next[1] == '\\')) {
      out[*size] = next[1];
      next += 2;
    } else if (end - next >= 4 && next[1] == 'x' && next[2] && next[3] &&
               parse_integer(SP_U8, (char[]){'0', 'x', next[2], next[3], 0}, 16, &out[*size])) {
      next += 4;
    } else {
      return false;
    }
  }
  return true;
}
