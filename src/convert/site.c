#include "convert/site.h"

#include <string.h>

bool sp_vertex_is_any(const sp_vertex *vertex, const char *const *names) {
  while (*names && !sp_vertex_is(vertex, *names)) names++;
  return *names;
}

bool sp_body_has_frames(const sp_body *body) {
  for (int i = 0; i < body->vertices.count; i++)
    if (SP_IS_ANY(body->vertices.items[i], "Enter", "RefEnter")) return true;
  return false;
}

sp_site sp_site_at(sp_vertex *vertex, bool in_frames) {
  sp_site site = {vertex->body->editor, vertex};
  if (in_frames && vertex->controls.count) site.anchor = vertex->controls.items[0];
  else if (in_frames && vertex->inputs.count) site.anchor = vertex->inputs.items[0].vertex;
  return site;
}

// ---- Errors ----

bool sp_site_note(const sp_site *site, sp_status *status) {
  if (!status) return !site->editor->status;
  sp_editor_note(site->editor, sp_vertex_error(site->vertex, sp_status_code(status), "%s",
                                               sp_status_message(status)));
  sp_status_free(status);
  return false;
}

bool sp_site_require(const sp_site *site, bool holds, sp_code code, const char *format, ...) {
  if (holds) return !site->editor->status;
  va_list args;
  va_start(args, format);
  sp_site_note(site, sp_error_va(code, format, args));
  va_end(args);
  return false;
}

bool sp_site_has_inputs(const sp_site *site, int least) {
  int count = site->vertex->inputs.count;
  return sp_site_require(site, count >= least, SP_INVALID_ARGUMENT,
                         "it has %d inputs, but needs %d", count, least);
}

const sp_tensor *sp_site_integers(const sp_site *site, int input, const char *what) {
  if (!sp_site_has_inputs(site, input + 1)) return NULL;
  enum { MOST_HOPS = 128 };
  sp_outlet source = sp_outlet_source(site->vertex->inputs.items[input]);
  for (int hops = 0; hops < MOST_HOPS && source.vertex->inputs.count; hops++) {
    bool is_invariant =
        sp_vertex_is(source.vertex, "Enter") && sp_vertex_bool(source.vertex, "is_constant");
    if (!is_invariant && !SP_IS_ANY(source.vertex, "Switch", "GuaranteeConst")) break;
    source = sp_outlet_source(source.vertex->inputs.items[0]);
  }
  const sp_tensor *value = sp_outlet_constant(source);
  bool fits = value && (value->type.dtype == SP_I32 || value->type.dtype == SP_I64);
  return sp_site_require(site, fits, SP_UNIMPLEMENTED,
                         "its %s must be a Const of integers in the same function; write it "
                         "there as a Python list",
                         what)
             ? value
             : NULL;
}

// ---- Nodes ----

void sp_site_finish(const sp_site *site, const sp_outlet *values, int count) {
  if (!site->editor->status) sp_vertex_forward(site->vertex, values, count);
}

static const char *name_for(const sp_site *site, const char *op) {
  return sp_editor_format(site->editor, "%s/%s", site->vertex->name, op);
}

static sp_outlet anchored(const sp_site *site, sp_outlet value) {
  if (site->anchor) sp_vertex_add_control(value.vertex, site->anchor);
  return value;
}

sp_vertex *sp_site_add(const sp_site *site, const char *op) {
  sp_vertex *vertex = sp_body_add(site->vertex->body, name_for(site, op), op);
  return anchored(site, (sp_outlet){vertex}).vertex;
}

sp_outlet sp_site_apply(const sp_site *site, const char *op, const sp_outlet *inputs, int count) {
  return sp_body_apply(site->vertex->body, name_for(site, op), op, inputs, count);
}

sp_outlet sp_site_in_turn(const sp_site *site, sp_outlet value) {
  for (int i = 0, count = site->vertex->controls.count; i < count; i++)
    sp_vertex_add_control(value.vertex, site->vertex->controls.items[i]);
  return value;
}

sp_outlet sp_site_number(const sp_site *site, Sp__DataType type, double value) {
  return anchored(site, sp_body_scalar(site->vertex->body, name_for(site, "Const"), type, value));
}

sp_outlet sp_site_string(const sp_site *site, const char *text) {
  sp_bytes bytes = sp_bytes_of(text);
  return anchored(site, sp_body_array(site->vertex->body, name_for(site, "Const"),
                                      SP__DATA_TYPE__DT_STRING, 0, NULL, &bytes));
}

sp_outlet sp_site_int(const sp_site *site, int64_t value) {
  return sp_site_number(site, SP__DATA_TYPE__DT_INT32, (double)value);
}

sp_outlet sp_site_ints(const sp_site *site, const int64_t *values, int count) {
  return anchored(site, sp_body_ints(site->vertex->body, name_for(site, "Const"), values, count));
}

sp_outlet sp_site_shape(const sp_site *site, sp_outlet x) { return SP_AT(site, "Shape", x); }

sp_outlet sp_site_cast(const sp_site *site, sp_outlet x, Sp__DataType type) {
  return sp_body_cast(site->vertex->body, name_for(site, "Cast"), x, type);
}

sp_outlet sp_site_range(const sp_site *site, sp_outlet end) {
  sp_outlet start = sp_site_int(site, 0), step = sp_site_int(site, 1);
  return SP_AT(site, "Range", start, end, step);
}

// ---- Arrays ----

sp_outlet sp_site_pack(const sp_site *site, const sp_outlet *values, int count, int64_t axis) {
  sp_outlet stack = sp_site_apply(site, "Pack", values, count);
  sp_vertex_set_int(stack.vertex, "axis", axis);
  return stack;
}

sp_outlet sp_site_concat(const sp_site *site, const sp_outlet *values, int count, int64_t axis) {
  sp_outlet *inputs = count > 1 ? SP_EDIT_NEW(site->editor, sp_outlet, count + 1) : NULL;
  if (!inputs) return values[0];
  memcpy(inputs, values, (size_t)count * sizeof *values);
  inputs[count] = sp_site_int(site, axis);
  return sp_site_apply(site, "ConcatV2", inputs, count + 1);
}

sp_vertex *sp_site_split(const sp_site *site, sp_outlet x, sp_outlet axis, int count) {
  sp_vertex *split = SP_AT(site, "Split", axis, x).vertex;
  sp_vertex_set_int(split, "num_split", count);
  return split;
}

sp_outlet sp_site_transpose(const sp_site *site, sp_outlet x, const int64_t *order, int rank) {
  for (int axis = 0; axis < rank; axis++)
    if (order[axis] != axis) return SP_AT(site, "Transpose", x, sp_site_ints(site, order, rank));
  return x;
}

sp_outlet sp_site_pad(const sp_site *site, sp_outlet x, sp_outlet low, sp_outlet high) {
  return SP_AT(site, "Pad", x, sp_site_pack(site, (sp_outlet[]){low, high}, 2, 1));
}

sp_outlet sp_site_truncate(const sp_site *site, sp_outlet x, sp_outlet axis, sp_outlet size) {
  return SP_AT(site, "GatherV2", x, sp_site_range(site, size), axis);
}

sp_outlet sp_site_reduce(const sp_site *site, const char *combine, const sp_outlet *values,
                         int count) {
  bool is_bool = sp_outlet_type(values[0]) == SP__DATA_TYPE__DT_BOOL;
  const char *op = is_bool ? "LogicalOr" : "AddN";
  if (!strcmp(combine, "Mul")) op = is_bool ? "LogicalAnd" : "Mul";
  if (!strcmp(combine, "Min")) op = is_bool ? "LogicalAnd" : "Minimum";
  if (!strcmp(combine, "Max")) op = is_bool ? "LogicalOr" : "Maximum";
  if (count > 1 && !strcmp(op, "AddN")) return sp_site_apply(site, op, values, count);
  sp_outlet total = values[0];
  for (int i = 1; i < count; i++) total = SP_AT(site, op, total, values[i]);
  return total;
}

// ---- Tiles ----

sp_outlet sp_site_join_tiles(const sp_site *site, const sp_outlet *pieces,
                             const sp_tiling *tiling) {
  int count = tiling->axis_count ? (int)tiling->piece_count : 1;
  sp_outlet *joined = SP_EDIT_NEW(site->editor, sp_outlet, count);
  if (!joined) return pieces[0];
  memcpy(joined, pieces, (size_t)count * sizeof *pieces);
  for (int64_t axis = tiling->axis_count - 1; axis >= 0; axis--) {
    int parts = (int)tiling->parts[axis];
    count /= parts;
    for (int i = 0; i < count; i++)
      joined[i] = sp_site_concat(site, joined + (ptrdiff_t)i * parts, parts, axis);
  }
  return joined[0];
}

sp_outlet *sp_site_cut_tiles(const sp_site *site, sp_outlet whole, const sp_tiling *tiling) {
  sp_outlet *pieces = SP_EDIT_NEW(site->editor, sp_outlet, tiling->piece_count);
  if (!pieces) return NULL;
  for (int i = 0; i < tiling->piece_count; i++) pieces[i] = whole;
  for (int axis = 0, count = 1; axis < tiling->axis_count; count *= (int)tiling->parts[axis++]) {
    int parts = (int)tiling->parts[axis];
    for (int i = count - 1; parts > 1 && i >= 0; i--) {
      sp_vertex *split = sp_site_split(site, pieces[i], sp_site_int(site, axis), parts);
      for (int part = 0; part < parts; part++) pieces[i * parts + part] = (sp_outlet){split, part};
    }
  }
  return pieces;
}
