// Joining strings, and converting between strings and numbers.
#include "hostops/strings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/numbers.h"
#include "hostops/numbers.h"
#include "hostops/tables.h"

enum { MAX_FIELD_WIDTH = 4096, QUOTED_BYTES = 64 };

sp_status *sp_in_c_locale(sp_host_call *call,
                          sp_status *(*kernel)(sp_host_call *call, sp_text *scratch)) {
  locale_t previous = uselocale(sp_c_locale());
  sp_text scratch = {0};
  sp_status *status = kernel(call, &scratch);
  sp_text_free(&scratch);
  uselocale(previous);
  return status;
}

sp_status *sp_make_each(sp_host_call *call, sp_type type, sp_element_maker *make,
                        const void *options) {
  type.dtype = call->node->output_types[0];
  SP_TRY(sp_tensor_create(&type, &call->outputs[0]));
  locale_t previous = uselocale(sp_c_locale());
  sp_text scratch = {0};
  sp_status *status = NULL;
  for (int64_t i = 0, count = sp_type_elements(&type); i < count && !status; i++) {
    scratch.size = 0;
    status = make(call, options, i, &scratch);
  }
  sp_text_free(&scratch);
  uselocale(previous);
  return status;
}

sp_status *sp_store_text(sp_host_call *call, int64_t index, const sp_text *text) {
  SP_TRY(sp_text_check(text));
  return sp_tensor_set_string(call->outputs[0], index,
                              (sp_bytes){sp_text_string(text), text->size});
}

// ---- StringJoin ----

static sp_status *join_one(sp_host_call *call, const void *options, int64_t index, sp_text *text) {
  const sp_bytes *separator = options;
  for (int i = 0; i < call->node->inputs.count; i++) {
    sp_bytes part = sp_string_at(call->inputs[i], call->inputs[i]->type.rank ? index : 0);
    if (i) sp_text_append(text, separator->data, separator->size);
    sp_text_append(text, part.data, part.size);
  }
  return sp_store_text(call, index, text);
}

static sp_status *string_join(sp_host_call *call) {
  sp_type type = SP_SCALAR(SP_STRING);
  for (int i = 0; i < call->node->inputs.count; i++) {
    const sp_type *part = &call->inputs[i]->type;
    if (!type.rank) type = *part;
    else if (part->rank && !sp_same_dims(&type, part))
      return sp_error(SP_INVALID_ARGUMENT,
                      "the inputs must be scalars or of one shape, not %s and %s",
                      sp_type_text(&type).text, sp_type_text(part).text);
  }
  sp_bytes separator = sp_attr_bytes(call->node, "separator");
  return sp_make_each(call, type, join_one, &separator);
}

// ---- AsString ----

typedef struct {
  char format[16]; // For printf. It takes the width and the precision as arguments.
  int width, precision;
  bool pad_after;
} number_style;

static void append_padded(sp_text *text, sp_bytes string, const number_style *style) {
  if (style->precision >= 0 && string.size > (size_t)style->precision)
    string.size = (size_t)style->precision;
  int padding = string.size < (size_t)style->width ? style->width - (int)string.size : 0;
  if (!style->pad_after) sp_text_format(text, "%*s", padding, "");
  sp_text_append(text, string.data, string.size);
  if (style->pad_after) sp_text_format(text, "%*s", padding, "");
}

static void append_real(sp_text *text, double value, const number_style *style) {
  sp_text_format(text, style->format, style->width, style->precision, value);
}

static sp_status *format_one(sp_host_call *call, const void *options, int64_t index,
                             sp_text *text) {
  const number_style *style = options;
  const sp_tensor *input = call->inputs[0];
  sp_dtype dtype = input->type.dtype;
  if (dtype == SP_STRING) {
    append_padded(text, sp_string_at(input, index), style);
  } else if (dtype == SP_BOOL) {
    sp_text_format(text, "%s", sp_tensor_int(input, index) ? "true" : "false");
  } else if (dtype == SP_C64) {
    const float *parts = (const float *)input->data + 2 * index;
    sp_text_append(text, "(", 1);
    append_real(text, parts[0], style);
    sp_text_append(text, ",", 1);
    append_real(text, parts[1], style);
    sp_text_append(text, ")", 1);
  } else if (sp_dtype_in(dtype, SP_FLOATS)) {
    append_real(text, sp_tensor_real(input, index), style);
  } else {
    sp_text_format(text, style->format, style->width, style->precision,
                   sp_tensor_int(input, index));
  }
  return sp_store_text(call, index, text);
}

static sp_status *choose_conversion(const sp_node *node, sp_dtype dtype, const char **out) {
  bool scientific = sp_attr_bool(node, "scientific"), shortest = sp_attr_bool(node, "shortest");
  if (sp_dtype_in(dtype, SP_OBJECTS))
    return sp_error(SP_UNIMPLEMENTED, "a %s has no text form", sp_dtype_name(dtype));
  if (scientific && shortest)
    return sp_error(SP_INVALID_ARGUMENT, "choose scientific or shortest notation, not both");
  if (!sp_dtype_in(dtype, SP_INTEGERS | SP_BOOLS)) {
    *out = shortest ? "g" : scientific ? "e" : "f";
    return NULL;
  }
  if (scientific || shortest || sp_attr_int(node, "precision") >= 0)
    return sp_error(SP_INVALID_ARGUMENT, "scientific, shortest and precision do not apply to %s",
                    sp_dtype_name(dtype));
  *out = sp_dtype_in(dtype, SP_UNSIGNED) ? PRIu64 : PRId64;
  return NULL;
}

static sp_status *as_string(sp_host_call *call) {
  const sp_node *node = call->node;
  sp_tensor *input = call->inputs[0];
  const char *conversion = "";
  SP_TRY(choose_conversion(node, input->type.dtype, &conversion));
  sp_bytes fill = sp_attr_bytes(node, "fill");
  if (fill.size > 1 || strspn(fill.data, " +-0#") != fill.size)
    return sp_error(SP_INVALID_ARGUMENT, "fill must be empty or one of ' +-0#', not '%s'",
                    fill.data);
  int64_t width = sp_attr_int(node, "width"), precision = sp_attr_int(node, "precision");
  if (width > MAX_FIELD_WIDTH || precision > MAX_FIELD_WIDTH)
    return sp_error(SP_INVALID_ARGUMENT, "width and precision may be at most %d", MAX_FIELD_WIDTH);
  if (input->type.dtype == SP_STRING && width <= 0) {
    call->outputs[0] = sp_tensor_retain(input);
    return NULL;
  }

  number_style style = {.width = (int)sp_max_i64(width, 0),
                        .precision = (int)sp_max_i64(precision, -1),
                        .pad_after = fill.data[0] == '-'};
  snprintf(style.format, sizeof style.format, "%%%.1s*.*%s", fill.data, conversion);
  return sp_make_each(call, input->type, format_one, &style);
}

// ---- StringToNumber ----

// Like strtod, each returns where the number ends; `text` if there is none.

static const char *parse_integer(const char *text, sp_dtype dtype, void *element) {
  bool is_signed = sp_dtype_in(dtype, SP_SIGNED), negative = is_signed && *text == '-';
  const char *digits = text + negative;
  if (*digits < '0' || *digits > '9') return text;
  char *end;
  errno = 0;
  uint64_t magnitude = strtoull(digits, &end, 10);
  uint64_t largest = (UINT64_MAX >> (64 - 8 * sp_dtype_size(dtype) + is_signed)) + negative;
  if (errno || magnitude > largest) return text;
  sp_store_int(dtype, (int64_t)(negative ? -magnitude : magnitude), element);
  return end;
}

static const char *parse_real(const char *text, sp_dtype dtype, void *element) {
  char *end;
  sp_store_real(dtype, dtype == SP_F64 ? strtod(text, &end) : strtof(text, &end), element);
  return end;
}

sp_status *sp_text_to_number(const sp_text *text, sp_dtype dtype, void *element) {
  SP_TRY(sp_text_check(text));
  const char *whole = text->size ? text->data : "", *start = whole + strspn(whole, SP_SPACES);
  const char *end = sp_dtype_in(dtype, SP_FLOATS) ? parse_real(start, dtype, element)
                                                  : parse_integer(start, dtype, element);
  if (end != start && end + strspn(end, SP_SPACES) == whole + text->size) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "could not convert the string '%.*s' to %s", QUOTED_BYTES,
                  whole, sp_dtype_name(dtype));
}

static sp_status *parse_one(sp_host_call *call, const void *options, int64_t index, sp_text *text) {
  (void)options;
  sp_bytes string = sp_string_at(call->inputs[0], index);
  sp_text_append(text, string.data, string.size);
  sp_dtype dtype = call->node->output_types[0];
  return sp_text_to_number(text, dtype,
                           (char *)call->outputs[0]->data + (size_t)index * sp_dtype_size(dtype));
}

static sp_status *string_to_number(sp_host_call *call) {
  sp_dtype dtype = call->node->output_types[0];
  if (!sp_dtype_in(dtype, SP_REALS))
    return sp_error(SP_INVALID_ARGUMENT, "a string cannot be converted to %s",
                    sp_dtype_name(dtype));
  return sp_make_each(call, call->inputs[0]->type, parse_one, NULL);
}

sp_status *sp_strings_to_numbers(sp_tensor *strings, sp_dtype dtype, sp_tensor **out) {
  sp_node node = {.output_count = 1, .output_types = &dtype};
  return string_to_number(&(sp_host_call){.node = &node, .inputs = &strings, .outputs = out});
}

const sp_op sp_string_ops[] = {
    {"StringJoin", .run = string_join},
    {"AsString", .run = as_string},
    {"StringToNumber", .run = string_to_number},
    {0},
};
