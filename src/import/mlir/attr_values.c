// MLIR attributes as AttrValues.
#include "graph/tensor_proto.h"
#include "import/mlir/translate.h"

enum { NO_KIND = -1, MAX_DENSE_LIST = 4096 };

static int number_kind(const mlir_attr *attr, const sp_attr_spec *spec) {
  sp_dtype dtype = (sp_dtype)attr->type->dtype;
  bool is_real = attr->number.is_real || sp_dtype_in(dtype, SP_FLOATS);
  if (spec && (spec->kind == SP_ATTR_FLOAT || spec->kind == SP_ATTR_TENSOR)) return (int)spec->kind;
  if (is_real) return SP_ATTR_FLOAT;
  return dtype == SP_BOOL ? SP_ATTR_BOOL : SP_ATTR_INT;
}

static int kind_of(const mlir_attr *attr, const sp_attr_spec *spec) {
  switch (attr->kind) {
  case MLIR_UNIT: return SP_ATTR_BOOL;
  case MLIR_NUMBER: return number_kind(attr, spec);
  case MLIR_STRING: return spec && spec->kind == SP_ATTR_FUNC ? SP_ATTR_FUNC : SP_ATTR_STRING;
  case MLIR_SYMBOL: return SP_ATTR_FUNC;
  case MLIR_TYPE: return spec && spec->kind == SP_ATTR_SHAPE ? SP_ATTR_SHAPE : SP_ATTR_TYPE;
  case MLIR_SHAPE: return SP_ATTR_SHAPE;
  case MLIR_ELEMENTS: return SP_ATTR_TENSOR;
  default: return NO_KIND;
  }
}

static Sp__NameAttrList *function_reference(mlir_module *module, sp_bytes name) {
  Sp__NameAttrList *reference = sp_mlir_message(module->reader, &sp__name_attr_list__descriptor);
  reference->name = sp_mlir_function_name(module->reader, name.data);
  sp_mlir_put(module->reader, &module->called, name, reference);
  return reference;
}

static void set_value(mlir_module *module, const mlir_attr *attr, int kind, Sp__AttrValue *out) {
  mlir_reader *r = module->reader;
  sp_mlir_spend(r, attr->text_size);
  switch (kind) {
  case SP_ATTR_INT:
    out->value_case = SP__ATTR_VALUE__VALUE_I;
    out->i = (int64_t)sp_mlir_bits(r, &attr->number, SP__DATA_TYPE__DT_INT64);
    return;
  case SP_ATTR_FLOAT:
    out->value_case = SP__ATTR_VALUE__VALUE_F;
    out->f = (float)sp_mlir_real(r, attr);
    return;
  case SP_ATTR_BOOL:
    out->value_case = SP__ATTR_VALUE__VALUE_B;
    out->b = attr->kind == MLIR_UNIT || attr->number.magnitude;
    return;
  case SP_ATTR_STRING:
    out->value_case = SP__ATTR_VALUE__VALUE_S;
    out->s = (ProtobufCBinaryData){attr->string.size, (uint8_t *)attr->string.data};
    return;
  case SP_ATTR_TYPE:
    out->value_case = SP__ATTR_VALUE__VALUE_TYPE;
    out->type = attr->type->dtype;
    return;
  case SP_ATTR_SHAPE:
    out->value_case = SP__ATTR_VALUE__VALUE_SHAPE;
    out->shape = attr->kind == MLIR_SHAPE ? attr->shape : sp_mlir_shape(r, attr->type);
    return;
  case SP_ATTR_TENSOR:
    out->value_case = SP__ATTR_VALUE__VALUE_TENSOR;
    out->tensor = attr->kind == MLIR_NUMBER ? sp_mlir_scalar(r, attr) : attr->tensor;
    return;
  default:
    out->value_case = SP__ATTR_VALUE__VALUE_FUNC;
    out->func = function_reference(module, attr->string);
  }
}

// `capacity` is the length that the list will have.
static void append(mlir_reader *r, Sp__AttrValue__ListValue *list, const Sp__AttrValue *item,
                   int capacity) {
#define APPEND(field)                                                                              \
  if (!list->field) list->field = MLIR_KEEP(r, __typeof__(*list->field), capacity);                \
  list->field[list->n_##field++] = item->field
  switch (item->value_case) {
  case SP__ATTR_VALUE__VALUE_I: APPEND(i); return;
  case SP__ATTR_VALUE__VALUE_F: APPEND(f); return;
  case SP__ATTR_VALUE__VALUE_B: APPEND(b); return;
  case SP__ATTR_VALUE__VALUE_S: APPEND(s); return;
  case SP__ATTR_VALUE__VALUE_TYPE: APPEND(type); return;
  case SP__ATTR_VALUE__VALUE_SHAPE: APPEND(shape); return;
  case SP__ATTR_VALUE__VALUE_TENSOR: APPEND(tensor); return;
  default: APPEND(func);
  }
#undef APPEND
}

static bool fill_list(mlir_module *module, const mlir_entries *items, const sp_attr_spec *spec,
                      Sp__AttrValue__ListValue *list) {
  for (int i = 0; i < items->count; i++) {
    int kind = kind_of(items->items[i].value, spec);
    if (kind == NO_KIND || (spec && kind != (int)spec->kind)) return false;
    Sp__AttrValue item;
    set_value(module, items->items[i].value, kind, &item);
    append(module->reader, list, &item, items->count);
  }
  return true;
}

// A list of integers may be written as a vector: dense<[1, 2]> : tensor<2xi64>.
static bool fill_list_from_vector(mlir_reader *r, const mlir_attr *attr,
                                  Sp__AttrValue__ListValue *list) {
  const Sp__TensorShapeProto *shape = attr->tensor->tensor_shape;
  if (!shape || shape->n_dim != 1 || shape->dim[0]->size > MAX_DENSE_LIST ||
      !sp_dtype_in((sp_dtype)attr->tensor->dtype, SP_INTEGERS))
    return false;
  sp_tensor *tensor;
  sp_status *status = sp_tensor_from_proto(attr->tensor, &tensor);
  if (status) sp_mlir_escape(r, attr->at, status);
  if (!sp_arena_hold_tensor(&r->scratch, tensor)) sp_mlir_out_of_memory(r);
  list->n_i = (size_t)shape->dim[0]->size;
  list->i = MLIR_KEEP(r, int64_t, list->n_i);
  for (size_t i = 0; i < list->n_i; i++) list->i[i] = sp_tensor_int(tensor, (int64_t)i);
  return true;
}

Sp__AttrValue *sp_mlir_attr_value(mlir_module *module, const mlir_attr *attr,
                                  const sp_attr_spec *spec) {
  mlir_reader *r = module->reader;
  Sp__AttrValue *value = sp_mlir_message(r, &sp__attr_value__descriptor);
  if (spec ? !spec->is_list : attr->kind != MLIR_ARRAY) {
    int kind = kind_of(attr, spec);
    if (kind == NO_KIND || (spec && kind != (int)spec->kind)) return NULL;
    set_value(module, attr, kind, value);
    return value;
  }
  value->value_case = SP__ATTR_VALUE__VALUE_LIST;
  value->list = sp_mlir_message(r, &sp__attr_value__list_value__descriptor);
  if (attr->kind == MLIR_UNIT) return value; // An AttrValue with nothing set is printed so.
  if (attr->kind == MLIR_ARRAY)
    return fill_list(module, &attr->entries, spec, value->list) ? value : NULL;
  bool is_vector = attr->kind == MLIR_ELEMENTS && spec && spec->kind == SP_ATTR_INT;
  return is_vector && fill_list_from_vector(r, attr, value->list) ? value : NULL;
}
