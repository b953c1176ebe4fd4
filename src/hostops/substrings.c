// Ops that cut, measure, recase and encode strings, one element at a time.
#include <inttypes.h>
#include <string.h>

#include "hostops/elements.h"
#include "hostops/strings.h"
#include "hostops/tables.h"

// ---- Lengths and parts, in bytes or in UTF-8 characters ----

static bool counts_characters(const sp_host_call *call) {
  return sp_attr_is(call->node, "unit", "UTF8_CHAR");
}

static bool starts_unit(char byte, bool characters) { return !characters || (byte & 0xc0) != 0x80; }

static int64_t length_of(sp_bytes string, bool characters) {
  int64_t length = 0;
  for (size_t i = 0; i < string.size; i++) length += starts_unit(string.data[i], characters);
  return length;
}

static sp_bytes skip_units(sp_bytes string, int64_t count, bool characters) {
  size_t at = 0;
  for (; count > 0 && at < string.size; count--)
    for (at++; at < string.size && !starts_unit(string.data[at], characters);) at++;
  return at ? (sp_bytes){string.data + at, string.size - at} : string;
}

static sp_status *measure_one(sp_host_call *call, int64_t index, sp_text *scratch) {
  (void)scratch;
  int64_t length = length_of(sp_string_at(call->inputs[0], index), counts_characters(call));
  if (length > INT32_MAX)
    return sp_error(SP_INVALID_ARGUMENT, "a string's length does not fit in an int32");
  ((int32_t *)call->outputs[0]->data)[index] = (int32_t)length;
  return NULL;
}

static sp_status *cut_one(sp_host_call *call, const void *options, int64_t index,
                          sp_text *scratch) {
  (void)scratch;
  sp_tensor *const *inputs = call->inputs;
  bool characters = counts_characters(call);
  sp_bytes string = sp_string_at(inputs[0], sp_broadcast_index(options, &inputs[0]->type, index));
  int64_t which = sp_broadcast_index(options, &inputs[1]->type, index);
  int64_t start = sp_tensor_int(inputs[1], which), count = sp_tensor_int(inputs[2], which);
  int64_t length = length_of(string, characters);
  if (start < -length || start > length)
    return sp_error(SP_INVALID_ARGUMENT,
                    "pos %" PRId64 " is out of range for string %" PRId64 ", of length %" PRId64,
                    start, index, length);
  sp_bytes part = skip_units(string, start < 0 ? start + length : start, characters);
  if (count >= 0) part.size -= skip_units(part, count, characters).size;
  return sp_tensor_set_string(call->outputs[0], index, part);
}

static sp_status *substr(sp_host_call *call) {
  const sp_type *strings = &call->inputs[0]->type, *starts = &call->inputs[1]->type;
  if (!sp_dtype_in(starts->dtype, SP_SIGNED) || !sp_same_dims(starts, &call->inputs[2]->type))
    return sp_error(SP_INVALID_ARGUMENT, "pos and len must be integers of one shape, not %s and %s",
                    sp_type_text(starts).text, sp_type_text(&call->inputs[2]->type).text);
  sp_type type = strings->rank > starts->rank ? *strings : *starts;
  for (int back = 1; back <= strings->rank && back <= starts->rank; back++) {
    int64_t a = strings->dims[strings->rank - back], b = starts->dims[starts->rank - back];
    if (a != b && a != 1 && b != 1)
      return sp_error(SP_INVALID_ARGUMENT, "%s and %s do not broadcast", sp_type_text(strings).text,
                      sp_type_text(starts).text);
    type.dims[type.rank - back] = a == 1 ? b : a;
  }
  return sp_make_each(call, type, cut_one, &type);
}

static bool is_space(char byte) { return byte && strchr(SP_SPACES, byte); }

static sp_status *strip_one(sp_host_call *call, int64_t index, sp_text *scratch) {
  (void)scratch;
  sp_bytes string = sp_string_at(call->inputs[0], index);
  while (string.size && is_space(string.data[string.size - 1])) string.size--;
  while (string.size && is_space(*string.data)) string = skip_units(string, 1, false);
  return sp_tensor_set_string(call->outputs[0], index, string);
}

// ---- Case ----

static sp_status *recase(sp_host_call *call, int64_t index, sp_text *text, char from, char to) {
  bool is_unicode = sp_attr_is(call->node, "encoding", "utf-8");
  if (!is_unicode && !sp_attr_is(call->node, "encoding", ""))
    return sp_error(SP_INVALID_ARGUMENT, "encoding must be empty or 'utf-8'");
  sp_bytes string = sp_string_at(call->inputs[0], index);
  sp_text_append(text, string.data, string.size);
  for (size_t i = 0; i < text->size; i++) {
    char *byte = &text->data[i];
    if (is_unicode && (*byte & 0x80))
      return sp_error(
          SP_UNIMPLEMENTED,
          "only ASCII letters can change case; with encoding='' other characters pass unchanged");
    if (*byte >= from && *byte <= from + ('z' - 'a')) *byte = (char)(*byte - from + to);
  }
  return sp_store_text(call, index, text);
}

static sp_status *lower_one(sp_host_call *call, int64_t index, sp_text *text) {
  return recase(call, index, text, 'A', 'a');
}

static sp_status *upper_one(sp_host_call *call, int64_t index, sp_text *text) {
  return recase(call, index, text, 'a', 'A');
}

// ---- Base64, in the alphabet for URLs ----

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

static sp_status *encode_one(sp_host_call *call, int64_t index, sp_text *text) {
  sp_bytes string = sp_string_at(call->inputs[0], index);
  uint32_t bits = 0, held = 0;
  for (size_t i = 0; i < string.size; i++) {
    bits = bits << 8 | (uint8_t)string.data[i];
    for (held += 8; held >= 6; held -= 6) sp_text_append(text, &digits[bits >> (held - 6) & 63], 1);
  }
  if (held) sp_text_append(text, &digits[bits << (6 - held) & 63], 1);
  if (held && sp_attr_bool(call->node, "pad")) sp_text_append(text, "==", (6 - held) / 2);
  return sp_store_text(call, index, text);
}

static sp_status *decode_one(sp_host_call *call, int64_t index, sp_text *text) {
  sp_bytes string = sp_string_at(call->inputs[0], index);
  for (int padding = string.size % 4 ? 0 : 2; padding && string.size; padding--)
    string.size -= string.data[string.size - 1] == '=';
  uint32_t bits = 0, held = 0;
  for (size_t i = 0; i < string.size; i++) {
    const char *digit = memchr(digits, string.data[i], sizeof digits - 1);
    if (!digit || string.size % 4 == 1)
      return sp_error(SP_INVALID_ARGUMENT,
                      "string %" PRId64
                      " is not web-safe base64, which has - and _ in place of + and /",
                      index);
    bits = bits << 6 | (uint32_t)(digit - digits);
    held += 6;
    if (held < 8) continue;
    held -= 8;
    sp_text_append(text, &(char){(char)(bits >> held)}, 1);
  }
  return sp_store_text(call, index, text);
}

// ---- The ops ----

enum { LENGTH, STRIP, LOWER, UPPER, ENCODE, DECODE };

static sp_status *map_one(sp_host_call *call, const void *options, int64_t index, sp_text *text) {
  static sp_status *(*const makers[])(sp_host_call *, int64_t, sp_text *) = {
      [LENGTH] = measure_one, [STRIP] = strip_one,   [LOWER] = lower_one,
      [UPPER] = upper_one,    [ENCODE] = encode_one, [DECODE] = decode_one};
  (void)options;
  return makers[call->node->op->variant](call, index, text);
}

static sp_status *map_strings(sp_host_call *call) {
  return sp_make_each(call, call->inputs[0]->type, map_one, NULL);
}

const sp_op sp_substring_ops[] = {
    {"Substr", .run = substr},
    {"StringLength", .variant = LENGTH, .run = map_strings},
    {"StringStrip", .variant = STRIP, .run = map_strings},
    {"StringLower", .variant = LOWER, .run = map_strings},
    {"StringUpper", .variant = UPPER, .run = map_strings},
    {"EncodeBase64", .variant = ENCODE, .run = map_strings},
    {"DecodeBase64", .variant = DECODE, .run = map_strings},
    {0},
};
