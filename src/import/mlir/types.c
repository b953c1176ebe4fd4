// Types. Those that TensorFlow lacks are parsed too, and fail only when a graph needs them.
#include "base/numbers.h"
#include "import/mlir/syntax.h"

// TensorFlow's own limit.
enum { MAX_WRITTEN_RANK = 254 };

typedef struct {
  const char *name;
  Sp__DataType dtype;
} spelling;

#define DT(name) SP__DATA_TYPE__DT_##name

static const spelling builtin_types[] = {{"f32", DT(FLOAT)},
                                         {"i32", DT(INT32)},
                                         {"i64", DT(INT64)},
                                         {"i1", DT(BOOL)},
                                         {"bf16", DT(BFLOAT16)},
                                         {"f16", DT(HALF)},
                                         {"f64", DT(DOUBLE)},
                                         {"i8", DT(INT8)},
                                         {"i16", DT(INT16)},
                                         {"ui8", DT(UINT8)},
                                         {"ui16", DT(UINT16)},
                                         {"ui32", DT(UINT32)},
                                         {"ui64", DT(UINT64)},
                                         {"si8", DT(INT8)},
                                         {"si16", DT(INT16)},
                                         {"si32", DT(INT32)},
                                         {"si64", DT(INT64)},
                                         {"index", DT(INT64)},
                                         {"i4", DT(INT4)},
                                         {"ui4", DT(UINT4)},
                                         {"i2", DT(INT2)},
                                         {"ui2", DT(UINT2)},
                                         {"f8E5M2", DT(FLOAT8_E5M2)},
                                         {"f8E4M3FN", DT(FLOAT8_E4M3FN)},
                                         {"f8E4M3FNUZ", DT(FLOAT8_E4M3FNUZ)},
                                         {"f8E5M2FNUZ", DT(FLOAT8_E5M2FNUZ)},
                                         {"f8E4M3B11FNUZ", DT(FLOAT8_E4M3B11FNUZ)},
                                         {0}};

// Each also has a reference type, with "ref" at the end.
static const spelling dialect_types[] = {{"string", DT(STRING)},
                                         {"resource", DT(RESOURCE)},
                                         {"variant", DT(VARIANT)},
                                         {"qint8", DT(QINT8)},
                                         {"qint16", DT(QINT16)},
                                         {"qint32", DT(QINT32)},
                                         {"quint8", DT(QUINT8)},
                                         {"quint16", DT(QUINT16)},
                                         {"f32", DT(FLOAT)},
                                         {"f64", DT(DOUBLE)},
                                         {"half", DT(HALF)},
                                         {"bfloat16", DT(BFLOAT16)},
                                         {"bool", DT(BOOL)},
                                         {"int8", DT(INT8)},
                                         {"int16", DT(INT16)},
                                         {"int32", DT(INT32)},
                                         {"int64", DT(INT64)},
                                         {"uint8", DT(UINT8)},
                                         {"uint16", DT(UINT16)},
                                         {"uint32", DT(UINT32)},
                                         {"uint64", DT(UINT64)},
                                         {"complex64", DT(COMPLEX64)},
                                         {"complex128", DT(COMPLEX128)},
                                         {0}};

static Sp__DataType look_up(const spelling *table, sp_bytes name) {
  while (table->name && !sp_mlir_is(name, table->name)) table++;
  return table->dtype;
}

// Integers of any width, the rarer floats, and the containers that are not tensors.
static bool is_foreign_builtin(sp_bytes name) {
  static const char *const containers[] = {"none", "memref", "vector", "tuple", "tf32"};
  for (int i = 0; i < SP_LENGTH(containers); i++)
    if (sp_mlir_is(name, containers[i])) return true;
  bool prefixed = sp_mlir_strip(&name, "i") || sp_mlir_strip(&name, "si") ||
                  sp_mlir_strip(&name, "ui") || sp_mlir_strip(&name, "f");
  return prefixed && name.size && sp_mlir_is_digit(*name.data);
}

void sp_mlir_parse_dims(mlir_reader *r, mlir_type *type) {
  type->is_unranked = sp_mlir_accept(r, "*");
  if (type->is_unranked) {
    sp_mlir_accept(r, "x");
    return;
  }
  while (sp_mlir_peek(r) == '?' || sp_mlir_is_digit(sp_mlir_peek(r))) {
    if (type->dims.count == MAX_WRITTEN_RANK)
      MLIR_FAIL(r, r->at, "a shape has more than %d dimensions", MAX_WRITTEN_RANK);
    int64_t size = sp_mlir_accept(r, "?") ? -1 : sp_mlir_count(r);
    MLIR_PUSH(r, &type->dims, size);
    if (!sp_mlir_accept(r, "x")) return;
  }
}

static void parse_tensor(mlir_reader *r, mlir_type *type) {
  sp_mlir_expect(r, "<");
  sp_mlir_parse_dims(r, type);
  const mlir_type *element = sp_mlir_parse_type(r);
  type->dtype = element->dtype;
  type->is_reference = element->is_reference;
  type->subtype = element->subtype;
  if (sp_mlir_accept(r, ",")) sp_mlir_parse_attr(r); // An encoding.
  sp_mlir_expect(r, ">");
}

static void parse_complex(mlir_reader *r, mlir_type *type) {
  sp_mlir_expect(r, "<");
  Sp__DataType part = sp_mlir_parse_type(r)->dtype;
  sp_mlir_expect(r, ">");
  if (part == DT(FLOAT)) type->dtype = DT(COMPLEX64);
  if (part == DT(DOUBLE)) type->dtype = DT(COMPLEX128);
}

// A vector's constants are written like a tensor's. A scalable size, such as [4], is foreign.
static bool is_fixed_vector(mlir_reader *r, sp_bytes name) {
  if (!sp_mlir_is(name, "vector")) return false;
  const char *start = r->at;
  bool found = sp_mlir_accept(r, "<");
  sp_mlir_parse_dims(r, &(mlir_type){0});
  found = found && sp_mlir_peek(r) != '[';
  r->at = start;
  return found;
}

static void parse_builtin(mlir_reader *r, mlir_type *type) {
  sp_bytes name = sp_mlir_word(r);
  type->dtype = look_up(builtin_types, name);
  if (sp_mlir_is(name, "tensor") || is_fixed_vector(r, name)) {
    parse_tensor(r, type);
  } else if (sp_mlir_is(name, "complex")) {
    parse_complex(r, type);
  } else if (!type->dtype) {
    bool is_type = is_foreign_builtin(name);
    if (!is_type) r->at = name.data;
    if (!is_type) sp_mlir_expected(r, "a type");
    if (sp_mlir_peek(r) == '<') sp_mlir_skip_brackets(r);
  }
}

static void parse_list(mlir_reader *r, const char *closing, mlir_types *out) {
  while (sp_mlir_more(r, out->count, closing)) {
    const mlir_type *type = sp_mlir_parse_type(r);
    MLIR_PUSH(r, out, type);
  }
}

static void parse_tensorflow_type(mlir_reader *r, sp_bytes name, mlir_type *type) {
  type->is_reference = name.size > 3 && sp_mlir_is((sp_bytes){name.data + name.size - 3, 3}, "ref");
  if (type->is_reference) name.size -= 3;
  type->dtype = look_up(dialect_types, name);
  mlir_types subtypes = {0};
  if (sp_mlir_accept(r, "<")) parse_list(r, ">", &subtypes);
  if (subtypes.count) type->subtype = subtypes.items[0];
}

// !tf_type<string> is another spelling of !tf_type.string.
static void parse_enclosed_type(mlir_reader *r, mlir_type *type) {
  parse_tensorflow_type(r, sp_mlir_word(r), type);
  sp_mlir_expect(r, ">");
}

static void parse_dialect_type(mlir_reader *r, mlir_type *type) {
  sp_bytes name = sp_mlir_sigil_name(r);
  const mlir_type *alias = sp_map_get(&r->aliases, name.data, name.size);
  if (alias) *type = *alias;
  else if (sp_mlir_is(name, "!tf_executor.control")) type->kind = MLIR_CONTROL;
  else if (sp_mlir_is(name, "!tf_executor.token")) type->kind = MLIR_LOOP_TOKEN;
  else if (sp_mlir_strip(&name, "!tf_type.") || sp_mlir_strip(&name, "!tf."))
    parse_tensorflow_type(r, name, type);
  else if (sp_mlir_is(name, "!tf_type") && sp_mlir_accept(r, "<")) parse_enclosed_type(r, type);
  else if (sp_mlir_peek(r) == '<') sp_mlir_skip_brackets(r);
  else if (!__builtin_memchr(name.data, '.', name.size))
    MLIR_FAIL(r, name.data, "the type alias %.*s is not defined", MLIR_SHOW(name));
}

static void parse_function(mlir_reader *r, mlir_type *type) {
  type->kind = MLIR_FUNCTION;
  parse_list(r, ")", &type->inputs);
  sp_mlir_expect(r, "->");
  if (sp_mlir_accept(r, "(")) {
    parse_list(r, ")", &type->results);
  } else {
    const mlir_type *only = sp_mlir_parse_type(r);
    MLIR_PUSH(r, &type->results, only);
  }
}

const mlir_type *sp_mlir_parse_type(mlir_reader *r) {
  mlir_type *type = MLIR_NEW(r, mlir_type);
  sp_mlir_descend(r);
  if (sp_mlir_accept(r, "(")) parse_function(r, type);
  else if (sp_mlir_peek(r) == '!') parse_dialect_type(r, type);
  else parse_builtin(r, type);
  sp_mlir_ascend(r);
  return type;
}

Sp__TensorShapeProto *sp_mlir_shape(mlir_reader *r, const mlir_type *type) {
  Sp__TensorShapeProto *shape = sp_mlir_message(r, &sp__tensor_shape_proto__descriptor);
  shape->unknown_rank = type->is_unranked;
  shape->n_dim = (size_t)type->dims.count;
  shape->dim = MLIR_KEEP(r, Sp__TensorShapeProto__Dim *, shape->n_dim);
  for (int axis = 0; axis < type->dims.count; axis++) {
    shape->dim[axis] = sp_mlir_message(r, &sp__tensor_shape_proto__dim__descriptor);
    shape->dim[axis]->size = type->dims.items[axis];
  }
  return shape;
}
