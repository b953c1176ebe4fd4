#include "tensor/type.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

typedef struct {
  const char *name, *short_name;
  size_t size;
  sp_dtype_set set;
} dtype_row;

static const dtype_row dtypes[SP_DTYPE_LIMIT] = {
    [SP_BOOL] = {"bool", "bool", 1, SP_BOOLS},
    [SP_I8] = {"int8", "i8", 1, SP_SIGNED},
    [SP_I16] = {"int16", "i16", 2, SP_SIGNED},
    [SP_I32] = {"int32", "i32", 4, SP_SIGNED},
    [SP_I64] = {"int64", "i64", 8, SP_SIGNED},
    [SP_U8] = {"uint8", "u8", 1, SP_UNSIGNED},
    [SP_U16] = {"uint16", "u16", 2, SP_UNSIGNED},
    [SP_U32] = {"uint32", "u32", 4, SP_UNSIGNED},
    [SP_U64] = {"uint64", "u64", 8, SP_UNSIGNED},
    [SP_F16] = {"float16", "f16", 2, SP_FLOATS},
    [SP_BF16] = {"bfloat16", "bf16", 2, SP_FLOATS},
    [SP_F32] = {"float32", "f32", 4, SP_FLOATS},
    [SP_F64] = {"float64", "f64", 8, SP_FLOATS},
    [SP_C64] = {"complex64", "c64", 8, SP_COMPLEX},
    [SP_STRING] = {"string", "string", sizeof(sp_bytes), SP_STRINGS},
    [SP_RESOURCE] = {"resource", "resource", sizeof(void *), SP_OBJECTS},
    [SP_VARIANT] = {"variant", "variant", sizeof(void *), SP_OBJECTS},
};

static const dtype_row *row_of(sp_dtype dtype) {
  static const dtype_row unsupported = {"unsupported", "none", 0, 0};
  return (unsigned)dtype < SP_DTYPE_LIMIT && dtypes[dtype].name ? &dtypes[dtype] : &unsupported;
}

const char *sp_dtype_name(sp_dtype dtype) { return row_of(dtype)->name; }
const char *sp_dtype_short_name(sp_dtype dtype) { return row_of(dtype)->short_name; }

size_t sp_dtype_size(sp_dtype dtype) {
  return (unsigned)dtype < SP_DTYPE_LIMIT ? dtypes[dtype].size : 0;
}

bool sp_dtype_in(sp_dtype dtype, unsigned set) {
  return (unsigned)dtype < SP_DTYPE_LIMIT && (dtypes[dtype].set & set);
}

static bool spells(const char *word, const char *name, size_t size) {
  return word && strlen(word) == size && !memcmp(word, name, size);
}

sp_dtype sp_dtype_named(const char *name, size_t size) {
  for (int dtype = 0; dtype < SP_DTYPE_LIMIT; dtype++)
    if (spells(dtypes[dtype].name, name, size) || spells(dtypes[dtype].short_name, name, size))
      return (sp_dtype)dtype;
  return SP_NO_DTYPE;
}

static sp_status *check_rank(int64_t rank) {
  if (rank >= 0 && rank <= SP_MAX_RANK) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "a tensor has rank %" PRId64 "; softpod allows 0 to %d",
                  rank, SP_MAX_RANK);
}

sp_status *sp_type_check(const sp_type *type) {
  if (!sp_dtype_size(type->dtype))
    return sp_error(SP_UNIMPLEMENTED, "softpod does not support TensorFlow's data type number %d",
                    (int)type->dtype);
  SP_TRY(check_rank(type->rank));
  // An empty axis does not excuse the others, whose product still appears in strides.
  int64_t extent = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    if (type->dims[axis] < 0)
      return sp_error(SP_INVALID_ARGUMENT, "axis %d of a tensor has the negative size %" PRId64,
                      axis, type->dims[axis]);
    extent = sp_saturating_mul(extent, sp_max_i64(type->dims[axis], 1));
  }
  if (extent > SP_MAX_ELEMENTS)
    return sp_error(SP_RESOURCE_EXHAUSTED, "%s is beyond the limit of 2^40 elements in a tensor",
                    sp_type_text(type).text);
  return NULL;
}

sp_status *sp_type_make(sp_dtype dtype, int64_t rank, const int64_t *dims, sp_type *out) {
  SP_TRY(check_rank(rank));
  *out = (sp_type){.dtype = dtype, .rank = (int)rank};
  for (int axis = 0; axis < rank; axis++) out->dims[axis] = dims[axis];
  return sp_type_check(out);
}

void sp_type_strides(const sp_type *type, int64_t strides[SP_MAX_RANK]) {
  int64_t stride = 1;
  for (int axis = type->rank - 1; axis >= 0; axis--) {
    strides[axis] = stride;
    stride *= type->dims[axis];
  }
}

sp_shape sp_shape_of(const sp_type *type) {
  sp_shape shape = {.rank = type->rank};
  memcpy(shape.dims, type->dims, sizeof shape.dims);
  return shape;
}

bool sp_shape_accepts(const sp_shape *shape, const sp_type *type) {
  if (shape->rank != type->rank) return shape->rank < 0;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] >= 0 && shape->dims[axis] != type->dims[axis]) return false;
  return true;
}

bool sp_shapes_compatible(const sp_shape *a, const sp_shape *b) {
  if (a->rank < 0 || b->rank < 0) return true;
  if (a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->dims[axis] >= 0 && b->dims[axis] >= 0 && a->dims[axis] != b->dims[axis]) return false;
  return true;
}

static sp_label describe(const char *prefix, int rank, const int64_t *dims) {
  sp_label label;
  char *next = label.text + sprintf(label.text, "%s[%s", prefix, rank < 0 ? "..." : "");
  for (int axis = 0; axis < rank && axis < SP_MAX_RANK; axis++) {
    if (axis) *next++ = ',';
    next += dims[axis] == -1 ? sprintf(next, "?") : sprintf(next, "%" PRId64, dims[axis]);
  }
  sprintf(next, "]");
  return label;
}

sp_label sp_type_text(const sp_type *type) {
  return describe(sp_dtype_name(type->dtype), type->rank, type->dims);
}

sp_label sp_shape_text(const sp_shape *shape) { return describe("", shape->rank, shape->dims); }
