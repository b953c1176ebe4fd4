// What a node's op and attributes say about its outputs.
#include <stdio.h>
#include <string.h>

#include "base/words.h"
#include "edit/calls.h"
#include "edit/internal.h"
#include "import/library.h"

enum { REFERENCE_OFFSET = SP__DATA_TYPE__DT_FLOAT_REF - SP__DATA_TYPE__DT_FLOAT };

typedef struct {
  char text[64];
} attr_name;

static attr_name terminated(sp_bytes name) {
  attr_name copy;
  snprintf(copy.text, sizeof copy.text, "%.*s", (int)name.size, name.data);
  return copy;
}

// Whether the argument's type is an attribute of the op, and if so whether that is a list.
static bool has_type_attr(const sp_vertex *vertex, const sp_argument_spec *argument,
                          bool *is_list) {
  sp_attr_spec spec;
  for (const char *list = sp_find_op_signature(vertex->op)->attrs; sp_next_attr(&list, &spec);) {
    if (!sp_bytes_equal(spec.name, argument->type)) continue;
    *is_list = spec.is_list;
    return true;
  }
  return *is_list = false;
}

int sp_vertex_argument_length(const sp_vertex *vertex, const sp_argument_spec *argument) {
  int64_t length = 1;
  bool is_list;
  if (argument->count_attr.size)
    length = sp_vertex_int(vertex, terminated(argument->count_attr).text);
  else if (has_type_attr(vertex, argument, &is_list) && is_list)
    length = (int64_t)sp_vertex_list(vertex, terminated(argument->type).text)->n_type;
  return length < 0 || length > SP_MAX_ARITY ? 0 : (int)length;
}

static Sp__DataType argument_type(const sp_vertex *vertex, const sp_argument_spec *argument,
                                  int index) {
  bool is_list;
  if (!has_type_attr(vertex, argument, &is_list))
    return (Sp__DataType)sp_dtype_named(argument->type.data, argument->type.size);
  attr_name name = terminated(argument->type);
  return is_list ? sp_vertex_list(vertex, name.text)->type[index]
                 : sp_vertex_type(vertex, name.text);
}

int sp_vertex_output_count(const sp_vertex *vertex) {
  if (sp_vertex_is(vertex, SP_ARGUMENT_OP)) return 1;
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  if (!signature) {
    const sp_body *callee = sp_vertex_callee(vertex);
    return callee ? callee->results.count : -1;
  }
  int count = 0;
  sp_argument_spec argument;
  for (const char *list = signature->outputs; sp_next_argument(&list, &argument);)
    count += sp_vertex_argument_length(vertex, &argument);
  return count;
}

static Sp__DataType type_in_list(const sp_vertex *vertex, const char *list, int index) {
  for (sp_argument_spec argument; sp_next_argument(&list, &argument);) {
    int length = sp_vertex_argument_length(vertex, &argument);
    if (index < length) return argument_type(vertex, &argument, index);
    index -= length;
  }
  return SP__DATA_TYPE__DT_INVALID;
}

static Sp__DataType declared_type(sp_outlet outlet) {
  const sp_vertex *vertex = outlet.vertex;
  int index = outlet.index;
  if (sp_vertex_is(vertex, SP_ARGUMENT_OP)) return sp_vertex_type(vertex, "T");
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  if (!signature) {
    const sp_body *callee = sp_vertex_callee(vertex);
    if (!callee || index >= callee->results.count) return SP__DATA_TYPE__DT_INVALID;
    const sp_body_result *result = &callee->results.items[index];
    return result->declaration ? result->declaration->type : sp_outlet_type(result->value);
  }
  return type_in_list(vertex, signature->outputs, index);
}

Sp__DataType sp_vertex_input_type(const sp_vertex *vertex, int index) {
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  return type_in_list(vertex, signature ? signature->inputs : "", index);
}

Sp__DataType sp_outlet_type(sp_outlet outlet) {
  Sp__DataType type = outlet.index < 0 ? SP__DATA_TYPE__DT_INVALID : declared_type(outlet);
  return (int)type > REFERENCE_OFFSET ? (Sp__DataType)(type - REFERENCE_OFFSET) : type;
}

const Sp__TensorShapeProto *sp_outlet_shape(sp_outlet outlet) {
  const sp_vertex *vertex = outlet.vertex;
  const Sp__AttrValue *value = sp_vertex_attr(vertex, "value");
  if (sp_vertex_is(vertex, "Const") && value && value->value_case == SP__ATTR_VALUE__VALUE_TENSOR)
    return value->tensor->tensor_shape ? value->tensor->tensor_shape
                                       : sp_editor_shape(vertex->body->editor, 0, NULL);
  const Sp__AttrValue__ListValue *shapes = sp_vertex_list(vertex, "_output_shapes");
  if ((size_t)outlet.index < shapes->n_shape) return shapes->shape[outlet.index];
  value = !sp_starts_with(vertex->op, "Placeholder") ? NULL : sp_vertex_attr(vertex, "shape");
  return value && value->value_case == SP__ATTR_VALUE__VALUE_SHAPE ? value->shape : NULL;
}

const char *sp_outlet_name(sp_outlet outlet) {
  return sp_editor_format(outlet.vertex->body->editor, "%s:%d", outlet.vertex->name, outlet.index);
}

sp_outlet sp_outlet_source(sp_outlet outlet) {
  enum { LONGEST_CHAIN = 1024 }; // It may be a cycle.
  for (int steps = 0; steps < LONGEST_CHAIN; steps++) {
    const sp_vertex *vertex = outlet.vertex;
    if (!sp_vertex_is(vertex, "Identity") && !sp_vertex_is(vertex, "IdentityN")) break;
    if (outlet.index < 0 || outlet.index >= vertex->inputs.count) break;
    outlet = vertex->inputs.items[outlet.index];
  }
  return outlet;
}

// Leaves aside the functions that it calls.
static bool has_own_state(const sp_vertex *vertex) {
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  if (sp_vertex_is(vertex, SP_ARGUMENT_OP)) return false;
  return signature ? signature->stateful : !sp_vertex_callee(vertex);
}

bool sp_vertex_is_stateful(const sp_vertex *vertex) {
  if (has_own_state(vertex)) return true;
  sp_editor *editor = vertex->body->editor;
  sp_bodies pending = sp_vertex_functions(vertex);
  sp_map seen = {0};
  for (int next = 0, depth = 0, end = 0; next < pending.count; next++) {
    if (next == end) depth++, end = pending.count;
    if (depth > SP_MAX_CALL_DEPTH) return true;
    sp_body *function = pending.items[next];
    if (sp_map_get_name(&seen, function->name)) continue;
    if (!sp_map_put_name(&seen, &editor->arena, function->name, function))
      return !sp_editor_note(editor, sp_out_of_memory());
    for (int i = 0; i < function->vertices.count; i++) {
      if (has_own_state(function->vertices.items[i])) return true;
      sp_bodies callees = sp_vertex_functions(function->vertices.items[i]);
      for (int k = 0; k < callees.count; k++) SP_EDIT_PUSH(editor, &pending, callees.items[k]);
    }
  }
  return false;
}
