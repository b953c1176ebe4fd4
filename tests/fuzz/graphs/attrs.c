// Making and changing a node's attributes, by its op's signature.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz/graphs/mutation.h"

char *name_in(mutation *m, sp_bytes name) {
  char *copy = allocate(m, name.size + 1, 1);
  return name.data ? memcpy(copy, name.data, name.size) : copy;
}

Sp__AttrValue *attr_of(const Sp__NodeDef *node, const char *name) {
  for (size_t i = node->n_attr; i-- > 0;)
    if (!strcmp(node->attr[i]->key, name)) return node->attr[i]->value;
  return NULL;
}

Sp__AttrValue *attr_for(mutation *m, Sp__NodeDef *node, const char *name) {
  if (attr_of(node, name)) return attr_of(node, name);
  Sp__AttrEntry *entry = NEW_MESSAGE(m, sp__attr_entry);
  entry->key = (char *)name;
  entry->value = NEW_MESSAGE(m, sp__attr_value);
  APPEND(m, node->attr, node->n_attr, entry);
  return entry->value;
}

void set_type(mutation *m, Sp__NodeDef *node, const char *name, Sp__DataType dtype) {
  Sp__AttrValue *value = attr_for(m, node, name);
  value->value_case = SP__ATTR_VALUE__VALUE_TYPE;
  value->type = dtype;
}

void set_text(mutation *m, Sp__NodeDef *node, const char *name, const char *text) {
  Sp__AttrValue *value = attr_for(m, node, name);
  value->value_case = SP__ATTR_VALUE__VALUE_S;
  value->s = text_bytes(text);
}

// It may be the function that is being changed, or one that calls it.
static Sp__NameAttrList *any_function(mutation *m) {
  Sp__NameAttrList *reference = NEW_MESSAGE(m, sp__name_attr_list);
  const Sp__FunctionDefLibrary *library = m->graph->library;
  const Sp__OpDef *signature = library && library->n_function
                                   ? library->function[below(m, library->n_function)]->signature
                                   : NULL;
  if (signature) reference->name = signature->name;
  return reference;
}

static ProtobufCBinaryData any_choice(mutation *m, sp_bytes choices) {
  const char *at = choices.data + below(m, choices.size);
  while (at > choices.data && at[-1] != '|') at--;
  return (ProtobufCBinaryData){strcspn(at, "|}"), (uint8_t *)at};
}

static void resize_list(mutation *m, Sp__AttrValue__ListValue *list, sp_attr_kind kind,
                        size_t length) {
  size_t old = list->n_i + list->n_type + list->n_shape + list->n_func;
  switch (kind) {
  case SP_ATTR_INT:
    RESIZE(m, list->i, list->n_i, length);
    for (size_t i = old; i < length; i++) list->i[i] = 1;
    break;
  case SP_ATTR_TYPE:
    RESIZE(m, list->type, list->n_type, length);
    for (size_t i = old; i < length; i++) list->type[i] = any_dtype(m);
    break;
  case SP_ATTR_SHAPE:
    RESIZE(m, list->shape, list->n_shape, length);
    for (size_t i = 0; i < length; i++)
      if (i >= old || !list->shape[i]) list->shape[i] = small_shape(m);
    break;
  case SP_ATTR_FUNC:
    RESIZE(m, list->func, list->n_func, length);
    for (size_t i = 0; i < length; i++)
      if (i >= old || !list->func[i]) list->func[i] = any_function(m);
    break;
  case SP_ATTR_FLOAT: RESIZE(m, list->f, list->n_f, length); break;
  case SP_ATTR_BOOL: RESIZE(m, list->b, list->n_b, length); break;
  case SP_ATTR_STRING: RESIZE(m, list->s, list->n_s, length); break;
  default: break;
  }
}

static void invent_value(mutation *m, const sp_attr_spec *spec, Sp__AttrValue *value) {
  static const size_t lengths[] = {0, 1, 1, 1, 2, 4, 5};
  sp__attr_value__init(value);
  if (spec->is_list) {
    value->value_case = SP__ATTR_VALUE__VALUE_LIST;
    value->list = NEW_MESSAGE(m, sp__attr_value__list_value);
    resize_list(m, value->list, spec->kind, ANY_OF(m, lengths));
    return;
  }
#define SET(CASE, field, x) (value->value_case = SP__ATTR_VALUE__VALUE_##CASE, value->field = (x))
  switch (spec->kind) {
  case SP_ATTR_INT: SET(I, i, (int64_t)below(m, 4)); break;
  case SP_ATTR_FLOAT: SET(F, f, 1); break;
  case SP_ATTR_BOOL: SET(B, b, one_in(m, 2)); break;
  case SP_ATTR_TYPE: SET(TYPE, type, any_dtype(m)); break;
  case SP_ATTR_SHAPE: SET(SHAPE, shape, small_shape(m)); break;
  case SP_ATTR_TENSOR: SET(TENSOR, tensor, small_tensor(m, any_dtype(m))); break;
  case SP_ATTR_FUNC: SET(FUNC, func, any_function(m)); break;
  default: SET(S, s, spec->choices.size ? any_choice(m, spec->choices) : text_bytes("a"));
  }
#undef SET
}

void complete_attrs(mutation *m, Sp__NodeDef *node) {
  const sp_op_signature *signature = sp_find_op_signature(node->op);
  sp_attr_spec spec;
  for (const char *list = signature ? signature->attrs : ""; sp_next_attr(&list, &spec);) {
    const char *name = name_in(m, spec.name);
    if (attr_of(node, name)) continue;
    if (spec.kind == SP_ATTR_TYPE && !spec.is_list && spec.fallback.data)
      set_type(m, node, name, (Sp__DataType)strtol(spec.fallback.data, NULL, 10));
    else if (!spec.fallback.data) invent_value(m, &spec, attr_for(m, node, name));
  }
}

static void change_list(mutation *m, const sp_attr_spec *spec, Sp__AttrValue__ListValue *list) {
  size_t count =
      list->n_i + list->n_f + list->n_b + list->n_s + list->n_type + list->n_shape + list->n_func;
  size_t at = below(m, count);
  if (!count || one_in(m, 4))
    resize_list(m, list, spec->kind,
                one_in(m, 3) ? below(m, 14) : count + 2 * below(m, 2) - !!count);
  else if (at < list->n_i) list->i[at] = awkward_int(m, list->i[at]);
  else if (at < list->n_f) list->f[at] = one_in(m, 2) ? NAN : (float)awkward_int(m, 0);
  else if (at < list->n_b) list->b[at] ^= 1;
  else if (at < list->n_s) change_bytes(m, &list->s[at]);
  else if (at < list->n_type) list->type[at] = any_dtype(m);
  else if (at < list->n_shape) change_shape(m, list->shape[at]);
  else if (at < list->n_func) list->func[at] = any_function(m);
}

static void change_value(mutation *m, const sp_attr_spec *spec, Sp__AttrValue *value) {
  if (!value->value_case) invent_value(m, spec, value);
  switch (value->value_case) {
  case SP__ATTR_VALUE__VALUE_LIST: change_list(m, spec, value->list); break;
  case SP__ATTR_VALUE__VALUE_I: value->i = awkward_int(m, value->i); break;
  case SP__ATTR_VALUE__VALUE_F: value->f = one_in(m, 3) ? NAN : (float)awkward_int(m, 0); break;
  case SP__ATTR_VALUE__VALUE_B: value->b ^= 1; break;
  case SP__ATTR_VALUE__VALUE_SHAPE: change_shape(m, value->shape); break;
  case SP__ATTR_VALUE__VALUE_TENSOR: change_element(m, value->tensor); break;
  case SP__ATTR_VALUE__VALUE_S:
    if (spec->choices.size) value->s = any_choice(m, spec->choices);
    else change_bytes(m, &value->s);
    break;
  default: invent_value(m, spec, value);
  }
}

void change_attr(mutation *m, Sp__NodeDef *node) {
  const sp_op_signature *signature = sp_find_op_signature(node->op);
  sp_attr_spec spec, chosen = {0};
  size_t seen = 0;
  for (const char *list = signature ? signature->attrs : ""; sp_next_attr(&list, &spec);)
    if (one_in(m, ++seen)) chosen = spec;
  if (seen) change_value(m, &chosen, attr_for(m, node, name_in(m, chosen.name)));
}

void change_annotation(mutation *m, Sp__NodeDef *node) {
  static const char *const names[] = {"_XlaSharding",
                                      "_XlaSharding",
                                      "_tpu_replicate",
                                      "_xla_outside_compilation",
                                      "_tpu_compilation_status",
                                      "_replication_info",
                                      "_class"};
  const char *name = ANY_OF(m, names);
  const Sp__NodeDef *other = any_node(m);
  Sp__AttrValue *model = attr_of(other, name);
  if (one_in(m, 6)) {
    ProtobufCBinaryData device = text_bytes(other->device);
    change_bytes(m, &device);
    node->device = name_in(m, sp_proto_bytes(device));
  } else if (one_in(m, 4)) {
    set_text(m, node, "_xla_compile_device_type", "TPU");
  } else if (model && other != node && !attr_of(node, name)) {
    *attr_for(m, node, name) = *model;
  } else {
    change_value(m, &(sp_attr_spec){.kind = SP_ATTR_STRING}, attr_for(m, node, name));
  }
}
