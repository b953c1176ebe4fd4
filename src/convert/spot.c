#include "convert/spot.h"

#include <string.h>

bool sp_body_has_frames(const sp_body *body) {
  for (int i = 0; i < body->vertices.count; i++)
    if (sp_vertex_among(body->vertices.items[i], "Enter RefEnter")) return true;
  return false;
}

sp_spot sp_spot_of(sp_vertex *vertex, bool in_frames) {
  sp_spot spot = {vertex->body->editor, vertex};
  if (in_frames && vertex->controls.count) spot.anchor = vertex->controls.items[0];
  else if (in_frames && vertex->inputs.count) spot.anchor = vertex->inputs.items[0].vertex;
  return spot;
}

// ---- Errors ----

bool sp_spot_note(const sp_spot *spot, sp_status *status) {
  if (!status) return !spot->editor->status;
  sp_editor_note(spot->editor, sp_vertex_error(spot->vertex, sp_status_code(status), "%s",
                                               sp_status_message(status)));
  sp_status_free(status);
  return false;
}

bool sp_spot_require(const sp_spot *spot, bool holds, sp_code code, const char *format, ...) {
  if (holds) return !spot->editor->status;
  va_list args;
  va_start(args, format);
  sp_spot_note(spot, sp_error_va(code, format, args));
  va_end(args);
  return false;
}

bool sp_spot_has_inputs(const sp_spot *spot, int least) {
  int count = spot->vertex->inputs.count;
  return sp_spot_require(spot, count >= least, SP_INVALID_ARGUMENT,
                         "it has %d inputs, but needs %d", count, least);
}

const sp_tensor *sp_spot_known_integers(const sp_spot *spot, int input) {
  if (input >= spot->vertex->inputs.count) return NULL;
  enum { MOST_HOPS = 128 };
  sp_outlet source = sp_outlet_source(spot->vertex->inputs.items[input]);
  for (int hops = 0; hops < MOST_HOPS && source.vertex->inputs.count; hops++) {
    bool is_invariant =
        sp_vertex_is(source.vertex, "Enter") && sp_vertex_bool(source.vertex, "is_constant");
    if (!is_invariant && !sp_vertex_among(source.vertex, "Switch GuaranteeConst")) break;
    source = sp_outlet_source(source.vertex->inputs.items[0]);
  }
  const sp_tensor *value = sp_outlet_constant(source);
  return value && (value->type.dtype == SP_I32 || value->type.dtype == SP_I64) ? value : NULL;
}

const sp_tensor *sp_spot_integers(const sp_spot *spot, int input, const char *what) {
  if (!sp_spot_has_inputs(spot, input + 1)) return NULL;
  const sp_tensor *value = sp_spot_known_integers(spot, input);
  return sp_spot_require(spot, value, SP_UNIMPLEMENTED,
                         "its %s must be a Const of integers in the same function; write it "
                         "there as a Python list",
                         what)
             ? value
             : NULL;
}

// ---- Nodes ----

void sp_spot_finish(const sp_spot *spot, const sp_outlet *values, int count) {
  if (!spot->editor->status) sp_vertex_forward(spot->vertex, values, count);
}

static const char *name_for(const sp_spot *spot, const char *op) {
  return sp_editor_format(spot->editor, "%s/%s", spot->vertex->name, op);
}

static sp_outlet anchored(const sp_spot *spot, sp_outlet value) {
  if (spot->anchor) sp_vertex_add_control(value.vertex, spot->anchor);
  return value;
}

sp_vertex *sp_spot_add(const sp_spot *spot, const char *op) {
  sp_vertex *vertex = sp_body_add(spot->vertex->body, name_for(spot, op), op);
  return anchored(spot, (sp_outlet){vertex}).vertex;
}

sp_outlet sp_spot_apply(const sp_spot *spot, const char *op, const sp_outlet *inputs, int count) {
  return sp_body_apply(spot->vertex->body, name_for(spot, op), op, inputs, count);
}

sp_outlet sp_spot_in_turn(const sp_spot *spot, sp_outlet value) {
  for (int i = 0, count = spot->vertex->controls.count; i < count; i++)
    sp_vertex_add_control(value.vertex, spot->vertex->controls.items[i]);
  return value;
}

sp_outlet sp_spot_number(const sp_spot *spot, Sp__DataType type, double value) {
  return anchored(spot, sp_body_scalar(spot->vertex->body, name_for(spot, "Const"), type, value));
}

sp_outlet sp_spot_string(const sp_spot *spot, const char *text) {
  sp_bytes bytes = sp_bytes_of(text);
  return anchored(spot, sp_body_array(spot->vertex->body, name_for(spot, "Const"),
                                      SP__DATA_TYPE__DT_STRING, 0, NULL, &bytes));
}

sp_outlet sp_spot_int(const sp_spot *spot, int64_t value) {
  return sp_spot_number(spot, SP__DATA_TYPE__DT_INT32, (double)value);
}

sp_outlet sp_spot_ints(const sp_spot *spot, const int64_t *values, int count) {
  return anchored(spot, sp_body_ints(spot->vertex->body, name_for(spot, "Const"), values, count));
}

sp_outlet sp_spot_shape(const sp_spot *spot, sp_outlet x) { return SP_AT(spot, "Shape", x); }

sp_outlet sp_spot_cast(const sp_spot *spot, sp_outlet x, Sp__DataType type) {
  return sp_body_cast(spot->vertex->body, name_for(spot, "Cast"), x, type);
}

sp_outlet sp_spot_range(const sp_spot *spot, sp_outlet end) {
  sp_outlet start = sp_spot_int(spot, 0), step = sp_spot_int(spot, 1);
  return SP_AT(spot, "Range", start, end, step);
}

// ---- Arrays ----

sp_outlet sp_spot_pack(const sp_spot *spot, const sp_outlet *values, int count, int64_t axis) {
  sp_outlet stack = sp_spot_apply(spot, "Pack", values, count);
  sp_vertex_set_int(stack.vertex, "axis", axis);
  return stack;
}

sp_outlet sp_spot_concat(const sp_spot *spot, const sp_outlet *values, int count, int64_t axis) {
  sp_outlet *inputs = count > 1 ? SP_EDIT_NEW(spot->editor, sp_outlet, count + 1) : NULL;
  if (!inputs) return values[0];
  memcpy(inputs, values, (size_t)count * sizeof *values);
  inputs[count] = sp_spot_int(spot, axis);
  return sp_spot_apply(spot, "ConcatV2", inputs, count + 1);
}

sp_vertex *sp_spot_unpack(const sp_spot *spot, sp_outlet x, int count) {
  sp_vertex *rows = SP_AT(spot, "Unpack", x).vertex;
  sp_vertex_set_int(rows, "num", count);
  return rows;
}

sp_vertex *sp_spot_split(const sp_spot *spot, sp_outlet x, sp_outlet axis, int count) {
  sp_vertex *split = SP_AT(spot, "Split", axis, x).vertex;
  sp_vertex_set_int(split, "num_split", count);
  return split;
}

sp_outlet sp_spot_transpose(const sp_spot *spot, sp_outlet x, const int64_t *order, int rank) {
  for (int axis = 0; axis < rank; axis++)
    if (order[axis] != axis) return SP_AT(spot, "Transpose", x, sp_spot_ints(spot, order, rank));
  return x;
}

sp_outlet sp_spot_pad(const sp_spot *spot, sp_outlet x, sp_outlet low, sp_outlet high) {
  return SP_AT(spot, "Pad", x, sp_spot_pack(spot, (sp_outlet[]){low, high}, 2, 1));
}

sp_outlet sp_spot_take(const sp_spot *spot, sp_outlet x, sp_outlet index) {
  return SP_AT(spot, "GatherV2", x, index, sp_spot_int(spot, 0));
}

sp_outlet sp_spot_element(const sp_spot *spot, sp_outlet x, int64_t index) {
  return sp_spot_take(spot, x, sp_spot_int(spot, index));
}

sp_outlet sp_spot_flatten(const sp_spot *spot, sp_outlet x) {
  return SP_AT(spot, "Reshape", x, sp_spot_ints(spot, &(int64_t){-1}, 1));
}

sp_outlet sp_spot_truncate(const sp_spot *spot, sp_outlet x, sp_outlet axis, sp_outlet size) {
  return SP_AT(spot, "GatherV2", x, sp_spot_range(spot, size), axis);
}

sp_outlet sp_spot_reduce(const sp_spot *spot, const char *combine, const sp_outlet *values,
                         int count) {
  bool is_bool = sp_outlet_type(values[0]) == SP__DATA_TYPE__DT_BOOL;
  const char *op = is_bool ? "LogicalOr" : "AddN";
  if (!strcmp(combine, "Mul")) op = is_bool ? "LogicalAnd" : "Mul";
  if (!strcmp(combine, "Min")) op = is_bool ? "LogicalAnd" : "Minimum";
  if (!strcmp(combine, "Max")) op = is_bool ? "LogicalOr" : "Maximum";
  if (count > 1 && !strcmp(op, "AddN")) return sp_spot_apply(spot, op, values, count);
  sp_outlet total = values[0];
  for (int i = 1; i < count; i++) total = SP_AT(spot, op, total, values[i]);
  return total;
}

// ---- Tiles ----

static int count_tiles(const sp_tiling *tiling) {
  int count = 1;
  for (int axis = 0; axis < tiling->axis_count; axis++) count *= (int)tiling->parts[axis];
  return count;
}

sp_outlet sp_spot_join_tiles(const sp_spot *spot, const sp_outlet *pieces,
                             const sp_tiling *tiling) {
  int count = count_tiles(tiling);
  sp_outlet *joined = SP_EDIT_NEW(spot->editor, sp_outlet, count);
  if (!joined) return pieces[0];
  for (int i = 0; i < count; i++) joined[i] = pieces[i * (tiling->piece_count / count)];
  for (int64_t axis = tiling->axis_count - 1; axis >= 0; axis--) {
    int parts = (int)tiling->parts[axis];
    count /= parts;
    for (int i = 0; i < count; i++)
      joined[i] = sp_spot_concat(spot, joined + (ptrdiff_t)i * parts, parts, axis);
  }
  return joined[0];
}

sp_outlet *sp_spot_cut_tiles(const sp_spot *spot, sp_outlet whole, const sp_tiling *tiling) {
  sp_outlet *pieces = SP_EDIT_NEW(spot->editor, sp_outlet, tiling->piece_count);
  if (!pieces) return NULL;
  for (int i = 0; i < tiling->piece_count; i++) pieces[i] = whole;
  for (int axis = 0, count = 1; axis < tiling->axis_count; count *= (int)tiling->parts[axis++]) {
    int parts = (int)tiling->parts[axis];
    for (int i = count - 1; parts > 1 && i >= 0; i--) {
      sp_vertex *split = sp_spot_split(spot, pieces[i], sp_spot_int(spot, axis), parts);
      for (int part = 0; part < parts; part++) pieces[i * parts + part] = (sp_outlet){split, part};
    }
  }
  int64_t repeats = tiling->piece_count / count_tiles(tiling);
  for (int64_t i = tiling->piece_count - 1; i >= 0; i--) pieces[i] = pieces[i / repeats];
  return pieces;
}
