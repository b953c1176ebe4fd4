#include "edit/build.h"

#include <string.h>

#include "edit/internal.h"
#include "graph/tensor_proto.h"

// ---- Connecting ----

static bool find_attr(const sp_op_signature *signature, sp_bytes name, sp_attr_spec *out) {
  for (const char *list = signature->attrs; sp_next_attr(&list, out);)
    if (sp_bytes_equal(out->name, name)) return true;
  return false;
}

static const char *attr_name(const sp_vertex *vertex, sp_bytes name) {
  return sp_editor_format(vertex->body->editor, "%.*s", (int)name.size, name.data);
}

void sp_vertex_connect(sp_vertex *vertex, const sp_outlet *inputs, int count) {
  vertex->inputs = (sp_outlets){0};
  for (int i = 0; i < count; i++) sp_vertex_add_input(vertex, inputs[i]);
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  if (!signature) return;
  sp_argument_spec argument;
  int list_length = count + 1, at = 0;
  for (const char *list = signature->inputs; sp_next_argument(&list, &argument);) list_length--;
  for (const char *list = signature->inputs;
       list_length >= 0 && sp_next_argument(&list, &argument);) {
    sp_attr_spec type;
    bool has_attr = find_attr(signature, argument.type, &type),
         has_types = has_attr && type.is_list;
    int length = has_types || argument.count_attr.size ? list_length : 1;
    if (at + length > count) return;
    if (argument.count_attr.size)
      sp_vertex_set_int(vertex, attr_name(vertex, argument.count_attr), length);
    if (has_types)
      sp_vertex_set_types_of(vertex, attr_name(vertex, type.name), inputs + at, length);
    else if (has_attr && length)
      sp_vertex_set_type(vertex, attr_name(vertex, type.name), sp_outlet_type(inputs[at]));
    at += length;
  }
}

sp_outlet sp_body_apply(sp_body *body, const char *name, const char *op, const sp_outlet *inputs,
                        int count) {
  sp_vertex *vertex = sp_body_add(body, name, op);
  sp_vertex_connect(vertex, inputs, count);
  return (sp_outlet){vertex, 0};
}

void sp_vertex_forward(sp_vertex *vertex, const sp_outlet *values, int count) {
  sp_vertex_reset(vertex, !count ? "NoOp" : count == 1 ? "Identity" : "IdentityN");
  sp_vertex_connect(vertex, values, count);
}

sp_outlet sp_body_cast(sp_body *body, const char *name, sp_outlet value, Sp__DataType type) {
  if (sp_outlet_type(value) == type) return value;
  sp_outlet cast = SP_APPLY(body, name, "Cast", value);
  sp_vertex_set_type(cast.vertex, "DstT", type);
  return cast;
}

// ---- Constants ----

static ProtobufCBinaryData copy_bytes(sp_editor *editor, const void *data, size_t size) {
  uint8_t *copy = size ? SP_EDIT_NEW(editor, uint8_t, size) : NULL;
  return copy ? (ProtobufCBinaryData){size, memcpy(copy, data, size)} : (ProtobufCBinaryData){0};
}

static void make_array(sp_vertex *vertex, Sp__DataType type, int rank, const int64_t *dims,
                       const void *data) {
  sp_editor *editor = vertex->body->editor;
  Sp__TensorProto *proto = sp_editor_message(editor, &sp__tensor_proto__descriptor);
  if (!proto) return;
  size_t count = 1;
  for (int i = 0; i < rank; i++) count *= (size_t)dims[i];
  proto->dtype = type;
  proto->tensor_shape = sp_editor_shape(editor, rank, dims);
  if (type != SP__DATA_TYPE__DT_STRING)
    proto->tensor_content = copy_bytes(editor, data, count * sp_dtype_size((sp_dtype)type));
  else if ((proto->string_val = SP_EDIT_NEW(editor, ProtobufCBinaryData, count)))
    for (const sp_bytes *string = data; proto->n_string_val < count; string++)
      proto->string_val[proto->n_string_val++] = copy_bytes(editor, string->data, string->size);
  sp_vertex_reset(vertex, "Const");
  sp_vertex_set_type(vertex, "dtype", type);
  sp_vertex_set_tensor(vertex, "value", proto);
}

void sp_vertex_make_constant(sp_vertex *vertex, const sp_tensor *value) {
  make_array(vertex, (Sp__DataType)sp_tensor_dtype(value), sp_tensor_rank(value),
             sp_tensor_dims(value), value->data);
}

sp_outlet sp_body_array(sp_body *body, const char *name, Sp__DataType type, int rank,
                        const int64_t *dims, const void *data) {
  sp_vertex *vertex = sp_body_add(body, name, "Const");
  make_array(vertex, type, rank, dims, data);
  return (sp_outlet){vertex, 0};
}

sp_outlet sp_body_scalar(sp_body *body, const char *name, Sp__DataType type, double value) {
  sp_dtype dtype = (sp_dtype)type;
  double element[2] = {0};
  if (sp_dtype_size(dtype) && dtype != SP_STRING && dtype != SP_RESOURCE && dtype != SP_VARIANT)
    sp_store_real(dtype, value, element);
  else
    sp_editor_note(body->editor, sp_error(SP_UNIMPLEMENTED,
                                          "'%s' would be a number of data type %d", name, type));
  return sp_body_array(body, name, type, 0, NULL, element);
}

sp_outlet sp_body_ints(sp_body *body, const char *name, const int64_t *values, int count) {
  int32_t *narrow = SP_EDIT_NEW(body->editor, int32_t, count);
  for (int i = 0; narrow && i < count; i++) narrow[i] = (int32_t)values[i];
  return sp_body_array(body, name, SP__DATA_TYPE__DT_INT32, 1, &(int64_t){narrow ? count : 0},
                       narrow);
}

sp_tensor *sp_outlet_constant(sp_outlet outlet) {
  const sp_vertex *vertex = sp_outlet_source(outlet).vertex;
  const Sp__AttrValue *value = sp_vertex_attr(vertex, "value");
  if (!sp_vertex_is(vertex, "Const") || !value || value->value_case != SP__ATTR_VALUE__VALUE_TENSOR)
    return NULL;
  if (sp_is_large_splat(value->tensor)) return NULL;
  sp_tensor *tensor;
  sp_status *flaw = sp_tensor_from_proto(value->tensor, &tensor);
  if (!flaw && !sp_arena_hold_tensor(&vertex->body->editor->arena, tensor))
    flaw = sp_out_of_memory();
  if (!flaw) return tensor;
  if (sp_status_code(flaw) == SP_RESOURCE_EXHAUSTED) sp_editor_note(vertex->body->editor, flaw);
  else sp_status_free(flaw);
  return NULL;
}
