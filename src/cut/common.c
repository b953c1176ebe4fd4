// Small questions about a graph, which several stages of a cut ask.
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/c_locale.h"
#include "cut/cutter.h"
#include "graph/op_families.h"
#include "graph/tensor_proto.h"

// No program hands a value on this often, but a malformed one may do so in a circle.
enum { LONGEST_CHAIN = 1024 };

sp_outlet sp_input_of(const sp_vertex *vertex, int index) {
  if (index >= 0 && index < vertex->inputs.count) return vertex->inputs.items[index];
  return (sp_outlet){&vertex->body->editor->stand_in.header};
}

bool sp_is_whole_on_each_core(const sp_vertex *v) {
  if (sp_vertex_is(v, "TPUPartitionedInput")) return sp_vertex_int(v, "partition_dim") == -1;
  return sp_vertex_is(v, "TPUPartitionedInputV2") && !sp_vertex_list(v, "partition_dims")->n_i;
}

static bool step_back(sp_outlet *outlet) {
  const sp_vertex *v = outlet->vertex;
  if (sp_vertex_is(v, "IdentityN")) *outlet = sp_input_of(v, outlet->index);
  else if (sp_vertex_among(v, "Identity RefIdentity Enter RefEnter Switch RefSwitch "
                              "TPUReplicatedInput XlaSharding") ||
           sp_is_whole_on_each_core(v))
    *outlet = sp_input_of(v, 0);
  else return false;
  return true;
}

sp_outlet sp_origin(sp_outlet outlet) {
  for (int i = 0; i < LONGEST_CHAIN && step_back(&outlet); i++) continue;
  return outlet;
}

sp_vertex *sp_variable_behind(sp_outlet outlet) {
  sp_vertex *v = sp_origin(outlet).vertex;
  if (sp_vertex_is(v, "ReadVariableOp")) v = sp_origin(sp_input_of(v, 0)).vertex;
  return sp_vertex_among(v, SP_VARIABLE_OPS) ? v : NULL;
}

static void reach(sp_vertices *found, bool *seen, sp_body *body, sp_vertex *vertex) {
  if (vertex->body != body || seen[vertex->id]) return;
  seen[vertex->id] = true;
  SP_EDIT_PUSH(body->editor, found, vertex);
}

sp_vertices sp_cone(sp_body *body, sp_vertex *const *roots, int count) {
  sp_vertices found = {0};
  bool *seen = SP_EDIT_NEW(body->editor, bool, body->vertices.count + 1);
  for (int i = 0; seen && i < count; i++) reach(&found, seen, body, roots[i]);
  for (int next = 0; next < found.count; next++) {
    const sp_vertex *v = found.items[next];
    for (int i = 0; i < v->inputs.count; i++) reach(&found, seen, body, v->inputs.items[i].vertex);
    for (int i = 0; i < v->controls.count; i++) reach(&found, seen, body, v->controls.items[i]);
  }
  return found;
}

sp_vertices sp_cut_cone(const sp_cutter *c) {
  sp_vertices roots = {0};
  for (int i = 0; i < c->outputs.count; i++)
    SP_EDIT_PUSH(c->editor, &roots, c->outputs.items[i].vertex);
  return sp_cone(c->graph, roots.items, roots.count);
}

static const Sp__TensorShapeProto *stated_shape(sp_outlet outlet) {
  const sp_vertex *v = outlet.vertex;
  const Sp__AttrValue *shape = sp_vertex_attr(v, "shape");
  if (sp_vertex_is(v, "InfeedDequeue") && shape && shape->value_case == SP__ATTR_VALUE__VALUE_SHAPE)
    return shape->shape;
  const Sp__AttrValue__ListValue *list =
      sp_vertex_list(v, sp_vertex_is(v, "InfeedDequeueTuple") ? "shapes" : "output_shapes");
  if ((size_t)outlet.index < list->n_shape && !list->shape[outlet.index]->unknown_rank)
    return list->shape[outlet.index];
  return sp_outlet_shape(outlet);
}

sp_shape sp_recorded_shape(sp_outlet outlet) {
  int steps = 0;
  do {
    const Sp__TensorShapeProto *stated = stated_shape(outlet);
    if (!stated || stated->unknown_rank) continue;
    sp_shape shape;
    sp_status *status = sp_shape_from_proto(stated, &shape);
    if (!status) return shape;
    sp_status_free(status);
  } while (++steps < LONGEST_CHAIN && step_back(&outlet));
  return (sp_shape){.rank = -1};
}

bool sp_outlet_string(sp_outlet list, int index, sp_bytes *out) {
  const sp_tensor *strings = sp_outlet_constant(list);
  if (!strings || strings->type.dtype != SP_STRING || index >= sp_type_elements(&strings->type))
    return false;
  *out = ((const sp_bytes *)strings->data)[index];
  return true;
}

const char *sp_cut_type_text(sp_outlet outlet, const sp_shape *shape) {
  return sp_editor_format(outlet.vertex->body->editor, "%s%s",
                          sp_dtype_name((sp_dtype)sp_outlet_type(outlet)),
                          shape->rank < 0 ? "" : sp_shape_text(shape).text);
}

const char *sp_cut_node_name(sp_editor *editor, const char *key) {
  locale_t ascii = sp_c_locale();
  char *name =
      (char *)sp_editor_format(editor, "%s%s", isalnum_l((uint8_t)*key, ascii) ? "" : "x", key);
  for (char *at = name; *at; at++)
    if (!isalnum_l((uint8_t)*at, ascii) && !strchr("./-", *at)) *at = '_';
  return name;
}

Sp__TensorShapeProto *sp_end_shape(const sp_cut_end *end) {
  return sp_editor_shape(end->vertex->body->editor, end->shape.rank, end->shape.dims);
}

void sp_add_signature(sp_editor *editor, const char *name, sp_cut_ends inputs,
                      sp_cut_ends outputs) {
  Sp__SignatureDef *signature = sp_editor_add_signature(editor, name);
  for (int i = 0; i < inputs.count; i++) {
    const sp_cut_end *end = &inputs.items[i];
    sp_signature_add_input(signature, end->key, (sp_outlet){end->vertex}, sp_end_shape(end));
  }
  for (int i = 0; i < outputs.count; i++) {
    const sp_cut_end *end = &outputs.items[i];
    sp_signature_add_output(signature, end->key, (sp_outlet){end->vertex}, sp_end_shape(end));
  }
}

void sp_cut_note(const sp_cutter *c, bool is_warning, const char *format, ...) {
  if (!c->options->on_note || c->editor->status) return;
  va_list args;
  va_start(args, format);
  sp_status *note = sp_error_va(SP_UNKNOWN, format, args); // Which escapes control characters.
  va_end(args);
  c->options->on_note(c->options->on_note_context, is_warning, sp_status_message(note));
  sp_status_free(note);
}
