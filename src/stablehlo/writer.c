#include "stablehlo/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void put(sp_hlo_writer *w, const char *string) {
  sp_text_append(w->text, string, strlen(string));
}

// ---- Pieces ----

static SP_PRINTF(2, 3) void extend(sp_label *label, const char *format, ...) {
  size_t size = strlen(label->text);
  va_list args;
  va_start(args, format);
  vsnprintf(label->text + size, sizeof label->text - size, format, args);
  va_end(args);
}

sp_label sp_hlo_type_text(const sp_type *type) {
  static const char *const names[SP_DTYPE_LIMIT] = {
      [SP_BOOL] = "i1",  [SP_U8] = "ui8",   [SP_U16] = "ui16",
      [SP_U32] = "ui32", [SP_U64] = "ui64", [SP_C64] = "complex<f32>"};
  sp_label label = {"tensor<"};
  for (int axis = 0; axis < type->rank; axis++) extend(&label, "%" PRId64 "x", type->dims[axis]);
  extend(&label, "%s>", names[type->dtype] ? names[type->dtype] : sp_dtype_short_name(type->dtype));
  return label;
}

static sp_label enclosed(const char *start, const int64_t *numbers, int count, const char *end) {
  sp_label label = {""};
  extend(&label, "%s", start);
  for (int i = 0; i < count; i++) extend(&label, "%s%" PRId64, i ? ", " : "", numbers[i]);
  extend(&label, "%s", end);
  return label;
}

sp_label sp_hlo_list(const int64_t *numbers, int count) {
  return enclosed("[", numbers, count, "]");
}

sp_label sp_hlo_array(const int64_t *numbers, int count) {
  return enclosed(count ? "array<i64: " : "array<i64", numbers, count, ">");
}

sp_label sp_hlo_axis_run(int first, int end) {
  int64_t axes[SP_MAX_RANK] = {0};
  for (int axis = first; axis < end; axis++) axes[axis - first] = axis;
  return sp_hlo_list(axes, end - first);
}

void sp_hlo_put_quoted(sp_text *text, const char *string) {
  sp_text_append(text, "\"", 1);
  for (const char *c = string; *c; c++) {
    if (*c >= ' ' && *c <= '~' && *c != '"' && *c != '\\') sp_text_append(text, c, 1);
    else sp_text_format(text, "\\%02X", (unsigned char)*c);
  }
  sp_text_append(text, "\"", 1);
}

static void put_names(sp_hlo_writer *w, const sp_hlo *values, int count) {
  for (int i = 0; i < count; i++) sp_text_format(w->text, "%s%%%d", i ? ", " : "", values[i].id);
}

static void put_types(sp_hlo_writer *w, const sp_hlo *values, int count) {
  for (int i = 0; i < count; i++) {
    if (i) put(w, ", ");
    put(w, sp_hlo_type_text(&values[i].type).text);
  }
}

// ---- Lines ----

static void indent(sp_hlo_writer *w) {
  for (int level = 0; level < w->depth; level++) put(w, "  ");
}

sp_hlo sp_hlo_start_line(sp_hlo_writer *w, const sp_type *type) {
  indent(w);
  sp_text_format(w->text, "%%%d = ", w->next_id);
  return (sp_hlo){w->next_id++, *type};
}

void sp_hlo_end_line(sp_hlo_writer *w) {
  if (w->origin) {
    put(w, " loc(");
    sp_hlo_put_quoted(w->text, w->origin);
    put(w, ")");
  }
  put(w, "\n");
}

// ---- The generic form ----

void sp_hlo_open(sp_hlo_writer *w, sp_hlo_op *op) {
  for (int i = 0; i < op->result_count; i++) op->results[i].id = w->next_id++;
  indent(w);
  put_names(w, op->results, op->result_count);
  sp_text_format(w->text, "%s\"%s\"(", op->result_count ? " = " : "", op->name);
  put_names(w, op->operands, op->operand_count);
  put(w, ")");
}

void sp_hlo_enter_region(sp_hlo_writer *w, sp_hlo_op *op, sp_hlo *parameters, int count) {
  put(w, op->has_regions ? ", {\n" : " ({\n");
  op->has_regions = true;
  if (count) {
    indent(w);
    for (int i = 0; i < count; i++) {
      parameters[i].id = w->next_id++;
      sp_text_format(w->text, "%s%%%d: %s", i ? ", " : "^bb0(", parameters[i].id,
                     sp_hlo_type_text(&parameters[i].type).text);
    }
    put(w, "):\n");
  }
  w->depth++;
}

void sp_hlo_leave(sp_hlo_writer *w, const char *terminator, const sp_hlo *values, int count) {
  indent(w);
  put(w, terminator);
  if (count) {
    put(w, " ");
    put_names(w, values, count);
    put(w, " : ");
    put_types(w, values, count);
  }
  put(w, "\n");
  w->depth--;
  indent(w);
  put(w, "}");
}

static SP_PRINTF(3, 0) void close_op(sp_hlo_writer *w, const sp_hlo_op *op, const char *attributes,
                                     va_list args) {
  if (op->has_regions) put(w, ")");
  if (attributes) {
    char *formatted = NULL;
    if (vasprintf(&formatted, attributes, args) < 0) {
      w->text->failed = true;
      return;
    }
    sp_text_format(w->text, " {%s}", formatted);
    free(formatted);
  }
  put(w, " : (");
  put_types(w, op->operands, op->operand_count);
  put(w, op->result_count == 1 ? ") -> " : ") -> (");
  put_types(w, op->results, op->result_count);
  if (op->result_count != 1) put(w, ")");
  sp_hlo_end_line(w);
}

void sp_hlo_close(sp_hlo_writer *w, const sp_hlo_op *op, const char *attributes, ...) {
  va_list args;
  va_start(args, attributes);
  close_op(w, op, attributes, args);
  va_end(args);
}

sp_hlo sp_hlo_emit(sp_hlo_writer *w, const char *name, const sp_type *type, const sp_hlo *operands,
                   int count, const char *attributes, ...) {
  sp_hlo result = {.type = *type};
  sp_hlo_op op = {name, operands, count, &result, 1};
  sp_hlo_open(w, &op);
  va_list args;
  va_start(args, attributes);
  close_op(w, &op, attributes, args);
  va_end(args);
  return result;
}

sp_hlo sp_hlo_plain(sp_hlo_writer *w, const char *name, const sp_type *type, const sp_hlo *operands,
                    int count) {
  return sp_hlo_emit(w, name, type, operands, count, NULL);
}

// ---- The short form ----

static sp_hlo of_one_type(sp_hlo_writer *w, const char *name, const sp_hlo *operands, int count) {
  sp_hlo result = sp_hlo_start_line(w, &operands[0].type);
  sp_text_format(w->text, "stablehlo.%s ", name);
  put_names(w, operands, count);
  put(w, " : ");
  put_types(w, &result, 1);
  sp_hlo_end_line(w);
  return result;
}

sp_hlo sp_hlo_unary(sp_hlo_writer *w, const char *name, sp_hlo x) {
  return of_one_type(w, name, &x, 1);
}

sp_hlo sp_hlo_binary(sp_hlo_writer *w, const char *name, sp_hlo x, sp_hlo y) {
  return of_one_type(w, name, (sp_hlo[]){x, y}, 2);
}
