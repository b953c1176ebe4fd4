#include <stdlib.h>
#include <string.h>

#include "edit/internal.h"

static int position(const sp_vertex *vertex, const char *name) {
  int i = vertex->attrs.count - 1;
  while (i >= 0 && strcmp(vertex->attrs.items[i]->key, name) != 0) i--;
  return i;
}

const Sp__AttrValue *sp_vertex_attr(const sp_vertex *vertex, const char *name) {
  int i = position(vertex, name);
  return i < 0 ? NULL : vertex->attrs.items[i]->value;
}

static const Sp__AttrValue *attr_of_kind(const sp_vertex *vertex, const char *name,
                                         Sp__AttrValue__ValueCase kind) {
  const Sp__AttrValue *value = sp_vertex_attr(vertex, name);
  return value && value->value_case == kind ? value : NULL;
}

// The op's declaration of the attribute. Without a default, `fallback` is empty.
static sp_attr_spec declared(const sp_vertex *vertex, const char *name) {
  const sp_op_signature *signature = sp_find_op_signature(vertex->op);
  sp_attr_spec spec;
  for (const char *list = signature ? signature->attrs : ""; sp_next_attr(&list, &spec);)
    if (spec.fallback.data && sp_bytes_equal(spec.name, sp_bytes_of(name))) return spec;
  return (sp_attr_spec){.fallback = {"", 0}};
}

static int64_t default_int(const sp_vertex *vertex, const char *name) {
  sp_bytes text = declared(vertex, name).fallback;
  return text.size ? strtoll(text.data, NULL, 10) : 0;
}

int64_t sp_vertex_int(const sp_vertex *vertex, const char *name) {
  const Sp__AttrValue *value = attr_of_kind(vertex, name, SP__ATTR_VALUE__VALUE_I);
  return value ? value->i : default_int(vertex, name);
}

bool sp_vertex_bool(const sp_vertex *vertex, const char *name) {
  const Sp__AttrValue *value = attr_of_kind(vertex, name, SP__ATTR_VALUE__VALUE_B);
  return value ? value->b : default_int(vertex, name);
}

Sp__DataType sp_vertex_type(const sp_vertex *vertex, const char *name) {
  const Sp__AttrValue *value = attr_of_kind(vertex, name, SP__ATTR_VALUE__VALUE_TYPE);
  return value ? value->type : (Sp__DataType)default_int(vertex, name);
}

sp_bytes sp_vertex_bytes(const sp_vertex *vertex, const char *name) {
  const Sp__AttrValue *value = attr_of_kind(vertex, name, SP__ATTR_VALUE__VALUE_S);
  if (value) return sp_proto_bytes(value->s);
  sp_bytes quoted = declared(vertex, name).fallback;
  return quoted.size < 2 ? (sp_bytes){"", 0} : (sp_bytes){quoted.data + 1, quoted.size - 2};
}

const char *sp_vertex_string(const sp_vertex *vertex, const char *name) {
  sp_bytes bytes = sp_vertex_bytes(vertex, name);
  return bytes.size ? sp_editor_format(vertex->body->editor, "%.*s", (int)bytes.size, bytes.data)
                    : "";
}

const Sp__AttrValue__ListValue *sp_vertex_list(const sp_vertex *vertex, const char *name) {
  static const Sp__AttrValue__ListValue empty = SP__ATTR_VALUE__LIST_VALUE__INIT;
  const Sp__AttrValue *value = sp_vertex_attr(vertex, name);
  if (value) return value->value_case == SP__ATTR_VALUE__VALUE_LIST ? value->list : &empty;
  sp_attr_spec spec = declared(vertex, name);
  if (!spec.fallback.size || (spec.kind != SP_ATTR_INT && spec.kind != SP_ATTR_TYPE)) return &empty;

  sp_editor *editor = vertex->body->editor;
  Sp__AttrValue__ListValue *list = sp_editor_message(editor, empty.base.descriptor);
  if (!list || !(list->i = SP_EDIT_NEW(editor, int64_t, spec.fallback.size)) ||
      !(list->type = SP_EDIT_NEW(editor, Sp__DataType, spec.fallback.size)))
    return &empty;
  for (char *at = (char *)spec.fallback.data; at < spec.fallback.data + spec.fallback.size; at++) {
    int64_t number = strtoll(at, &at, 10);
    if (spec.kind == SP_ATTR_INT) list->i[list->n_i++] = number;
    else list->type[list->n_type++] = (Sp__DataType)number;
  }
  return list;
}

sp_body *sp_vertex_function(const sp_vertex *vertex, const char *name) {
  const Sp__AttrValue *value = attr_of_kind(vertex, name, SP__ATTR_VALUE__VALUE_FUNC);
  return value ? sp_editor_function(vertex->body->editor, value->func->name) : NULL;
}

// ---- Setting ----

void sp_vertex_set(sp_vertex *vertex, const char *name, const Sp__AttrValue *value) {
  sp_editor *editor = vertex->body->editor;
  int i = position(vertex, name);
  if (!value) {
    for (; i >= 0; i = position(vertex, name))
      memmove((void *)&vertex->attrs.items[i], (void *)&vertex->attrs.items[i + 1],
              (size_t)(--vertex->attrs.count - i) * sizeof(Sp__AttrEntry *));
    return;
  }
  Sp__AttrEntry *entry = sp_editor_message(editor, &sp__attr_entry__descriptor);
  if (!entry) return;
  entry->key = (char *)name;
  entry->value = (Sp__AttrValue *)value;
  if (i < 0) SP_EDIT_PUSH(editor, &vertex->attrs, entry);
  else vertex->attrs.items[i] = entry;
}

static void set_copy(sp_vertex *vertex, const char *name, Sp__AttrValue__ValueCase kind,
                     Sp__AttrValue content) {
  Sp__AttrValue *value = sp_editor_message(vertex->body->editor, &sp__attr_value__descriptor);
  if (!value) return;
  content.base = value->base;
  content.value_case = kind;
  *value = content;
  sp_vertex_set(vertex, name, value);
}

void sp_vertex_set_int(sp_vertex *vertex, const char *name, int64_t value) {
  set_copy(vertex, name, SP__ATTR_VALUE__VALUE_I, (Sp__AttrValue){.i = value});
}

void sp_vertex_set_bool(sp_vertex *vertex, const char *name, bool value) {
  set_copy(vertex, name, SP__ATTR_VALUE__VALUE_B, (Sp__AttrValue){.b = value});
}

void sp_vertex_set_type(sp_vertex *vertex, const char *name, Sp__DataType value) {
  set_copy(vertex, name, SP__ATTR_VALUE__VALUE_TYPE, (Sp__AttrValue){.type = value});
}

void sp_vertex_set_string(sp_vertex *vertex, const char *name, const char *value) {
  const char *copy = sp_editor_format(vertex->body->editor, "%s", value);
  set_copy(vertex, name, SP__ATTR_VALUE__VALUE_S,
           (Sp__AttrValue){.s = {strlen(copy), (uint8_t *)copy}});
}

void sp_vertex_set_shape(sp_vertex *vertex, const char *name, const Sp__TensorShapeProto *value) {
  if (!value && !(value = sp_editor_shape(vertex->body->editor, -1, NULL))) return;
  set_copy(vertex, name, SP__ATTR_VALUE__VALUE_SHAPE,
           (Sp__AttrValue){.shape = (Sp__TensorShapeProto *)value});
}

void sp_vertex_set_tensor(sp_vertex *vertex, const char *name, const Sp__TensorProto *value) {
  set_copy(vertex, name, SP__ATTR_VALUE__VALUE_TENSOR,
           (Sp__AttrValue){.tensor = (Sp__TensorProto *)value});
}

void sp_vertex_set_function(sp_vertex *vertex, const char *name, const sp_body *value) {
  Sp__NameAttrList *func = sp_editor_message(vertex->body->editor, &sp__name_attr_list__descriptor);
  if (!func) return;
  func->name = (char *)value->name;
  set_copy(vertex, name, SP__ATTR_VALUE__VALUE_FUNC, (Sp__AttrValue){.func = func});
}

Sp__AttrValue__ListValue *sp_vertex_set_list(sp_vertex *vertex, const char *name) {
  Sp__AttrValue__ListValue *list =
      sp_editor_message(vertex->body->editor, &sp__attr_value__list_value__descriptor);
  if (list) set_copy(vertex, name, SP__ATTR_VALUE__VALUE_LIST, (Sp__AttrValue){.list = list});
  return list;
}

void sp_vertex_set_ints(sp_vertex *vertex, const char *name, const int64_t *values, int count) {
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(vertex, name);
  if (!list || !(list->i = SP_EDIT_NEW(vertex->body->editor, int64_t, count))) return;
  for (int i = 0; i < count; i++) list->i[list->n_i++] = values[i];
}

void sp_vertex_set_types_of(sp_vertex *vertex, const char *name, const sp_outlet *values,
                            int count) {
  Sp__DataType *types = SP_EDIT_NEW(vertex->body->editor, Sp__DataType, count);
  if (!types) return;
  for (int i = 0; i < count; i++) types[i] = sp_outlet_type(values[i]);
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(vertex, name);
  if (!list) return;
  list->type = types;
  list->n_type = (size_t)count;
}

Sp__TensorShapeProto *sp_editor_shape(sp_editor *editor, int rank, const int64_t *dims) {
  Sp__TensorShapeProto *shape = sp_editor_message(editor, &sp__tensor_shape_proto__descriptor);
  if (!shape) return NULL;
  shape->unknown_rank = rank < 0;
  if (rank > 0 && !(shape->dim = SP_EDIT_NEW(editor, Sp__TensorShapeProto__Dim *, rank)))
    return NULL;
  for (int i = 0; i < rank; i++) {
    shape->dim[i] = sp_editor_message(editor, &sp__tensor_shape_proto__dim__descriptor);
    if (!shape->dim[i]) return NULL;
    shape->dim[shape->n_dim++]->size = dims[i];
  }
  return shape;
}
