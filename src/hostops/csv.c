// DecodeCSV: each record is one line of RFC 4180, and each chosen column becomes an output.
#include <inttypes.h>
#include <string.h>

#include "hostops/strings.h"
#include "hostops/tables.h"

typedef struct {
  char delimiter;
  bool has_quotes;
  sp_bytes missing; // Like an empty field, it stands for the default.
  const sp_attr *selected;
} dialect;

// Each of these reads the field at *at into `field`, and leaves *at on the delimiter or at the end.

static sp_status *take_quoted(sp_bytes record, const dialect *csv, size_t *at, sp_text *field) {
  for (size_t i = *at + 1; i < record.size; i++) {
    if (record.data[i] == '"') {
      *at = ++i;
      if (i == record.size || record.data[i] == csv->delimiter) return NULL;
      if (record.data[i] != '"')
        return sp_error(SP_INVALID_ARGUMENT, "a quote inside a quoted field must be doubled");
    }
    sp_text_append(field, record.data + i, 1);
  }
  return sp_error(SP_INVALID_ARGUMENT, "a quoted field has no closing quote");
}

static sp_status *take_field(sp_bytes record, const dialect *csv, size_t *at, sp_text *field) {
  size_t start = *at;
  field->size = 0;
  if (csv->has_quotes && start < record.size && record.data[start] == '"')
    return take_quoted(record, csv, at, field);
  for (; *at < record.size && record.data[*at] != csv->delimiter; ++*at) {
    char byte = record.data[*at];
    if ((csv->has_quotes && byte == '"') || byte == '\n' || byte == '\r')
      return sp_error(SP_INVALID_ARGUMENT,
                      "a field with a quote or a line end in it must be quoted");
  }
  sp_text_append(field, record.data + start, *at - start);
  return NULL;
}

static sp_status *store_field(sp_host_call *call, const dialect *csv, int output, int64_t row,
                              const sp_text *field) {
  SP_TRY(sp_text_check(field));
  const sp_tensor *fallback = call->inputs[1 + output];
  sp_tensor *column = call->outputs[output];
  sp_dtype dtype = column->type.dtype;
  sp_bytes text = {sp_text_string(field), field->size};
  bool absent = !text.size || sp_bytes_equal(text, csv->missing);
  if (absent && !sp_type_elements(&fallback->type))
    return sp_error(SP_INVALID_ARGUMENT, "it is required but missing");
  if (dtype == SP_STRING)
    return sp_tensor_set_string(column, row, absent ? sp_string_at(fallback, 0) : text);
  void *element = (char *)column->data + (size_t)row * sp_dtype_size(dtype);
  if (!absent) return sp_text_to_number(field, dtype, element);
  memcpy(element, fallback->data, sp_dtype_size(dtype));
  return NULL;
}

static sp_status *decode_record(sp_host_call *call, const dialect *csv, int64_t row,
                                sp_text *field) {
  sp_bytes record = sp_string_at(call->inputs[0], row);
  int wanted = call->node->output_count;
  int64_t found = 0, column = 0;
  for (size_t at = 0; record.size && at <= record.size; at++, column++) {
    if (csv->selected->count && found == wanted) break;
    // A line end where a field would start is ignored, but for one after the last delimiter.
    while (at < record.size && (record.data[at] == '\n' || record.data[at] == '\r')) at++;
    if (at == record.size && record.data[at - 1] != csv->delimiter) break;
    sp_status *status = take_field(record, csv, &at, field);
    if (!status && (!csv->selected->count || csv->selected->ints[found] == column) &&
        found++ < wanted)
      status = store_field(call, csv, (int)found - 1, row, field);
    SP_TRY(sp_annotate(status, "field %" PRId64, column));
  }
  if (found == wanted) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "expected %d fields, but found %" PRId64, wanted, found);
}

static sp_status *make_column(sp_host_call *call, const sp_attr *selected, int index) {
  const sp_type *fallback = &call->inputs[1 + index]->type;
  if (!sp_dtype_in(fallback->dtype, SP_REALS | SP_STRINGS) || sp_type_elements(fallback) > 1)
    return sp_error(SP_INVALID_ARGUMENT,
                    "a default is one number or string, or none, but default %d is %s", index,
                    sp_type_text(fallback).text);
  if (selected->count && (selected->count != call->node->output_count ||
                          selected->ints[index] <= (index ? selected->ints[index - 1] : -1)))
    return sp_error(SP_INVALID_ARGUMENT,
                    "select_cols must list one column for each default, in increasing order");
  sp_type type = call->inputs[0]->type;
  type.dtype = fallback->dtype;
  return sp_tensor_create(&type, &call->outputs[index]);
}

static sp_status *decode_records(sp_host_call *call, sp_text *scratch) {
  const sp_node *node = call->node;
  sp_bytes delimiter = sp_attr_bytes(node, "field_delim");
  if (delimiter.size != 1)
    return sp_error(SP_INVALID_ARGUMENT, "field_delim must be one byte, not '%s'", delimiter.data);
  dialect csv = {*delimiter.data, sp_attr_bool(node, "use_quote_delim"),
                 sp_attr_bytes(node, "na_value"), sp_attr_list(node, "select_cols")};
  for (int i = 0; i < node->output_count; i++) SP_TRY(make_column(call, csv.selected, i));
  for (int64_t row = 0; row < sp_type_elements(&call->inputs[0]->type); row++)
    SP_TRY(sp_annotate(decode_record(call, &csv, row, scratch), "record %" PRId64, row));
  return NULL;
}

static sp_status *decode_csv(sp_host_call *call) { return sp_in_c_locale(call, decode_records); }

const sp_op sp_csv_ops[] = {{"DecodeCSV", .run = decode_csv}, {0}};
