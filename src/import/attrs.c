// A node's attributes, from its NodeDef or from the defaults in its op's signature.
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "graph/signature.h"
#include "graph/tensor_proto.h"
#include "import/importer.h"
#include "proto/decode.h"

static const size_t value_sizes[] = {
    [SP_ATTR_INT] = sizeof(int64_t),        [SP_ATTR_FLOAT] = sizeof(float),
    [SP_ATTR_BOOL] = sizeof(bool),          [SP_ATTR_STRING] = sizeof(sp_bytes),
    [SP_ATTR_TYPE] = sizeof(sp_dtype),      [SP_ATTR_SHAPE] = sizeof(sp_shape),
    [SP_ATTR_TENSOR] = sizeof(sp_tensor *), [SP_ATTR_FUNC] = sizeof(sp_graph *),
};

sp_attr *sp_add_attr(sp_arena *arena, sp_node *node, const char *name, sp_attr_kind kind,
                     size_t count) {
  sp_attr attr = {name, kind, (int)count, {sp_arena_alloc(arena, count, value_sizes[kind])}};
  if (!name || !attr.values || !SP_PUSH(arena, &node->attrs, attr)) return NULL;
  return &node->attrs.items[node->attrs.count - 1];
}

static const Sp__AttrValue *last_entry(Sp__AttrEntry *const *entries, size_t count, sp_bytes name) {
  while (count--)
    if (sp_bytes_equal(name, sp_bytes_of(entries[count]->key))) return entries[count]->value;
  return NULL;
}

const Sp__AttrValue *sp_lookup_attr(Sp__AttrEntry *const *entries, size_t count, sp_bytes name,
                                    const Sp__NameAttrList *bindings) {
  const Sp__AttrValue *value = last_entry(entries, count, name);
  if (!value || value->value_case != SP__ATTR_VALUE__VALUE_PLACEHOLDER) return value;
  return bindings ? last_entry(bindings->attr, bindings->n_attr, sp_bytes_of(value->placeholder))
                  : NULL;
}

sp_status *sp_resolve_attr(Sp__AttrEntry *const *entries, size_t count, sp_bytes name,
                           const Sp__NameAttrList *bindings, const Sp__AttrValue **out) {
  *out = sp_lookup_attr(entries, count, name, bindings);
  const Sp__AttrValue *unbound = *out ? NULL : last_entry(entries, count, name);
  if (!unbound) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "the placeholder '%s' has no value; its function must declare that attribute, "
                  "and the call must give it",
                  unbound->placeholder);
}

// ---- Values from a NodeDef ----

// One value or a list of them, as an array of the proto's own element type.
typedef struct {
  const void *items;
  size_t count;
} proto_values;

static proto_values values_in_list(const Sp__AttrValue__ListValue *list, sp_attr_kind kind) {
  switch (kind) {
  case SP_ATTR_INT: return (proto_values){list->i, list->n_i};
  case SP_ATTR_FLOAT: return (proto_values){list->f, list->n_f};
  case SP_ATTR_BOOL: return (proto_values){list->b, list->n_b};
  case SP_ATTR_STRING: return (proto_values){list->s, list->n_s};
  case SP_ATTR_TYPE: return (proto_values){list->type, list->n_type};
  case SP_ATTR_SHAPE: return (proto_values){list->shape, list->n_shape};
  case SP_ATTR_TENSOR: return (proto_values){list->tensor, list->n_tensor};
  default: return (proto_values){list->func, list->n_func};
  }
}

// False if the value is of another kind.
static bool find_values(const Sp__AttrValue *value, const sp_attr_spec *spec, proto_values *out) {
  static const Sp__AttrValue__ValueCase cases[] = {
      [SP_ATTR_INT] = SP__ATTR_VALUE__VALUE_I,
      [SP_ATTR_FLOAT] = SP__ATTR_VALUE__VALUE_F,
      [SP_ATTR_BOOL] = SP__ATTR_VALUE__VALUE_B,
      [SP_ATTR_STRING] = SP__ATTR_VALUE__VALUE_S,
      [SP_ATTR_TYPE] = SP__ATTR_VALUE__VALUE_TYPE,
      [SP_ATTR_SHAPE] = SP__ATTR_VALUE__VALUE_SHAPE,
      [SP_ATTR_TENSOR] = SP__ATTR_VALUE__VALUE_TENSOR,
      [SP_ATTR_FUNC] = SP__ATTR_VALUE__VALUE_FUNC,
  };
  if (!spec->is_list) {
    *out = (proto_values){&value->i, 1}; // Every member of the oneof starts here.
    return value->value_case == cases[spec->kind];
  }
  *out = (proto_values){0};
  if (value->value_case != SP__ATTR_VALUE__VALUE_LIST) return !value->value_case;
  for (sp_attr_kind kind = 0; kind <= SP_ATTR_FUNC; kind++)
    if (kind != spec->kind && values_in_list(value->list, kind).count) return false;
  *out = values_in_list(value->list, spec->kind);
  return true;
}

// Each constant is converted once, however many steps use it.
static sp_status *import_tensor(sp_library *library, const Sp__TensorProto *proto,
                                sp_tensor **out) {
  *out = sp_map_get(&library->tensors, (const void *)&proto, sizeof(void *));
  if (*out || (library->tolerates_types && !sp_dtype_size((sp_dtype)proto->dtype))) return NULL;
  SP_TRY(sp_tensor_from_proto(proto, out));
  if (!sp_arena_hold_tensor(library->arena, *out)) return sp_out_of_memory();
  void *key = sp_arena_copy(library->arena, (const void *)&proto, 1, sizeof(void *));
  bool kept = key && sp_map_put(&library->tensors, library->arena, key, sizeof(void *), *out);
  return kept ? NULL : sp_out_of_memory();
}

static sp_status *copy_string(sp_arena *arena, sp_bytes string, sp_bytes *out) {
  *out = (sp_bytes){sp_arena_string(arena, string.data, string.size), string.size};
  return out->data ? NULL : sp_out_of_memory();
}

static sp_status *import_value(sp_importer *importer, const void *items, int i, sp_attr *attr) {
  enum { REFERENCE_OFFSET = 100 };
  switch (attr->kind) {
  case SP_ATTR_INT: attr->ints[i] = ((const int64_t *)items)[i]; return NULL;
  case SP_ATTR_FLOAT: attr->floats[i] = ((const float *)items)[i]; return NULL;
  case SP_ATTR_BOOL: attr->bools[i] = ((const protobuf_c_boolean *)items)[i]; return NULL;
  case SP_ATTR_TYPE:
    attr->types[i] = (sp_dtype)((unsigned)((const Sp__DataType *)items)[i] % REFERENCE_OFFSET);
    return NULL;
  case SP_ATTR_STRING:
    return copy_string(importer->arena, sp_proto_bytes(((const ProtobufCBinaryData *)items)[i]),
                       &attr->strings[i]);
  case SP_ATTR_SHAPE:
    return sp_shape_from_proto(((Sp__TensorShapeProto *const *)items)[i], &attr->shapes[i]);
  case SP_ATTR_TENSOR:
    return import_tensor(importer->library, ((Sp__TensorProto *const *)items)[i],
                         &attr->tensors[i]);
  default:
    return sp_import_function(importer, ((Sp__NameAttrList *const *)items)[i], &attr->funcs[i]);
  }
}

static bool is_among(sp_bytes value, sp_bytes choices) {
  for (const char *at = choices.data, *end = at + choices.size; at <= end;) {
    sp_bytes choice = {at, strcspn(at, "|}")};
    if (sp_bytes_equal(value, choice)) return true;
    at += choice.size + 1;
  }
  return false;
}

static sp_status *import_given(sp_importer *importer, const Sp__AttrValue *value,
                               const sp_attr_spec *spec, const char *name, sp_node *node) {
  proto_values values;
  if (!find_values(value, spec, &values))
    return sp_error(SP_INVALID_ARGUMENT, "it must be %s %s",
                    spec->is_list ? "a list of" : "of kind", sp_attr_kind_name(spec->kind));
  sp_attr *attr = sp_add_attr(importer->arena, node, name, spec->kind, values.count);
  if (!attr) return sp_out_of_memory();
  for (int i = 0; i < attr->count; i++) SP_TRY(import_value(importer, values.items, i, attr));
  if (spec->choices.size && !is_among(attr->strings[0], spec->choices))
    return sp_error(SP_INVALID_ARGUMENT, "it is '%s', but must be one of %.*s",
                    attr->strings[0].data, (int)spec->choices.size, spec->choices.data);
  return NULL;
}

// ---- Defaults, in the spelling of scripts/op_signatures.py ----

static const char *end_of_literal(const char *at, const char *end) {
  bool enclosed = false;
  for (; at < end && (enclosed || *at != ','); at++)
    if (*at == '\'' || *at == '(' || *at == ')') enclosed = !enclosed;
  return at;
}

static sp_status *parse_string(sp_arena *arena, const char *at, const char *end, sp_bytes *out) {
  char *string = SP_NEW(arena, char, end - at);
  if (!string) return sp_out_of_memory();
  *out = (sp_bytes){string, 0};
  for (at++; at < end - 1; at++) {
    char letter = *at;
    if (letter == '\\') {
      letter = *++at;
      if (letter == 'n') letter = '\n';
      if (letter == 't') letter = '\t';
    }
    string[out->size++] = letter;
  }
  return NULL;
}

static sp_shape parse_shape(const char *at, const char *end) {
  sp_shape shape = {.rank = *at == '?' ? -1 : 0};
  for (char *next = (char *)at; end - next > 2;)
    shape.dims[shape.rank++] = strtoll(next + 1, &next, 10);
  return shape;
}

static sp_status *parse_literal(sp_arena *arena, const char *at, const char *end, int i,
                                sp_attr *attr) {
  switch (attr->kind) {
  case SP_ATTR_INT: attr->ints[i] = strtoll(at, NULL, 10); return NULL;
  case SP_ATTR_BOOL: attr->bools[i] = *at == '1'; return NULL;
  case SP_ATTR_TYPE: attr->types[i] = (sp_dtype)strtol(at, NULL, 10); return NULL;
  case SP_ATTR_SHAPE: attr->shapes[i] = parse_shape(at, end); return NULL;
  case SP_ATTR_FLOAT: attr->floats[i] = strtof_l(at, NULL, sp_c_locale()); return NULL;
  case SP_ATTR_STRING: return parse_string(arena, at, end, &attr->strings[i]);
  default: return NULL; // An optional function or tensor stays NULL.
  }
}

static sp_status *import_default(sp_arena *arena, const sp_attr_spec *spec, const char *name,
                                 sp_node *node) {
  if (!spec->fallback.data) return sp_error(SP_INVALID_ARGUMENT, "it is required but missing");
  const char *at = spec->fallback.data, *end = at + spec->fallback.size;
  size_t count = 0;
  for (const char *next = at; next < end; next = end_of_literal(next, end) + 1) count++;
  sp_attr *attr = sp_add_attr(arena, node, name, spec->kind, count);
  if (!attr) return sp_out_of_memory();
  for (int i = 0; i < attr->count; i++, at = end_of_literal(at, end) + 1)
    SP_TRY(parse_literal(arena, at, end_of_literal(at, end), i, attr));
  return NULL;
}

static sp_status *import_declared(sp_importer *importer, const Sp__NodeDef *def,
                                  const sp_attr_spec *spec, const char *name, sp_node *node) {
  const Sp__AttrValue *value;
  SP_TRY(sp_resolve_attr(def->attr, def->n_attr, spec->name, importer->bindings, &value));
  return value ? import_given(importer, value, spec, name, node)
               : import_default(importer->arena, spec, name, node);
}

sp_status *sp_import_attrs(sp_importer *importer, const Sp__NodeDef *def, sp_node *node) {
  sp_attr_spec spec;
  for (const char *list = node->signature ? node->signature->attrs : "";
       sp_next_attr(&list, &spec);) {
    const char *name = sp_arena_string(importer->arena, spec.name.data, spec.name.size);
    if (!name) return sp_out_of_memory();
    // Only TensorFlow's shape inference runs this function, and it is usually left unnamed.
    if (!strcmp(name, "shape_inference_graph")) continue;
    SP_TRY(sp_annotate(import_declared(importer, def, &spec, name, node), "attribute '%s'", name));
  }
  // Backwards, because the first match is found and the last entry counts.
  for (size_t i = def->n_attr; i-- > 0;) {
    const Sp__AttrEntry *entry = def->attr[i];
    if (entry->key[0] == '_' && entry->value->value_case == SP__ATTR_VALUE__VALUE_S)
      SP_TRY(import_given(importer, entry->value, &(sp_attr_spec){.kind = SP_ATTR_STRING},
                          entry->key, node));
  }
  return NULL;
}
