#include "graph/tensor_proto.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "proto/decode.h"
#include "proto/wire.h"

enum { REFERENCE_OFFSET = SP__DATA_TYPE__DT_FLOAT_REF - SP__DATA_TYPE__DT_FLOAT };

sp_status *sp_dtype_from_proto(Sp__DataType dtype, sp_dtype *out) {
  int number = (int)dtype > REFERENCE_OFFSET ? (int)dtype - REFERENCE_OFFSET : (int)dtype;
  if (sp_dtype_size((sp_dtype)number)) {
    *out = (sp_dtype)number;
    return NULL;
  }
  if (dtype == SP__DATA_TYPE__DT_INVALID)
    return sp_error(SP_INVALID_ARGUMENT, "the data type is missing (DT_INVALID)");
  const ProtobufCEnumValue *known =
      protobuf_c_enum_descriptor_get_value(&sp__data_type__descriptor, (int)dtype);
  if (known) return sp_error(SP_UNIMPLEMENTED, "softpod does not support %s", known->name);
  return sp_error(SP_UNIMPLEMENTED, "softpod does not support TensorFlow's data type number %d",
                  (int)dtype);
}

sp_status *sp_shape_from_proto(const Sp__TensorShapeProto *proto, sp_shape *out) {
  size_t rank = proto ? proto->n_dim : 0;
  bool unknown = proto && proto->unknown_rank;
  if (unknown && rank) return sp_error(SP_INVALID_ARGUMENT, "a shape of unknown rank has sizes");
  if (rank > SP_MAX_RANK)
    return sp_error(SP_INVALID_ARGUMENT, "a shape has rank %zu; softpod allows 0 to %d", rank,
                    SP_MAX_RANK);
  sp_shape shape = {.rank = unknown ? -1 : (int)rank};
  for (size_t axis = 0; axis < rank; axis++) {
    shape.dims[axis] = proto->dim[axis]->size;
    if (shape.dims[axis] < -1)
      return sp_error(SP_INVALID_ARGUMENT, "axis %zu of a shape has the negative size %" PRId64,
                      axis, shape.dims[axis]);
  }
  *out = shape;
  return NULL;
}

static sp_status *type_of(const Sp__TensorProto *proto, sp_type *out) {
  sp_dtype dtype = SP_NO_DTYPE;
  sp_shape shape = {0};
  SP_TRY(sp_dtype_from_proto(proto->dtype, &dtype));
  if (sp_dtype_in(dtype, SP_OBJECTS))
    return sp_error(SP_UNIMPLEMENTED, "softpod does not support constants of type %s",
                    sp_dtype_name(dtype));
  SP_TRY(sp_shape_from_proto(proto->tensor_shape, &shape));
  if (shape.rank < 0) return sp_error(SP_INVALID_ARGUMENT, "a constant's rank must be known");
  return sp_type_make(dtype, shape.rank, shape.dims, out);
}

// ---- tensor_content ----

static sp_status *wrong_strings(const sp_type *type) {
  return sp_error(SP_INVALID_ARGUMENT, "tensor_content does not hold the strings of %s",
                  sp_type_text(type).text);
}

// Nothing is allocated for a tensor that the content cannot hold.
static sp_status *check_content_size(size_t size, const sp_type *type) {
  if (type->dtype == SP_STRING)
    return (int64_t)size < sp_type_elements(type) ? wrong_strings(type) : NULL;
  if (size == sp_type_bytes(type)) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "tensor_content has %zu bytes, but %s needs %zu", size,
                  sp_type_text(type).text, sp_type_bytes(type));
}

// Strings are all their lengths, as varints, and then all their bytes.
static sp_status *split_strings(sp_bytes content, sp_tensor *tensor) {
  int64_t count = sp_type_elements(&tensor->type);
  sp_bytes lengths = content, string;
  uint64_t length;
  bool fits = true;
  for (int64_t i = 0; fits && i < count; i++) fits = sp_take_varint(&content, &length);
  for (int64_t i = 0; fits && i < count; i++) {
    fits = sp_take_varint(&lengths, &length) && sp_take_bytes(&content, length, &string);
    if (fits) SP_TRY(sp_tensor_set_string(tensor, i, string));
  }
  return fits && !content.size ? NULL : wrong_strings(&tensor->type);
}

static sp_status *fill_from_content(sp_bytes content, sp_tensor *tensor) {
  if (tensor->type.dtype == SP_STRING) return split_strings(content, tensor);
  size_t size = content.size;
  if (tensor->type.dtype != SP_BOOL) memcpy(tensor->data, content.data, size);
  else
    for (size_t i = 0; i < size; i++) ((uint8_t *)tensor->data)[i] = content.data[i] != 0;
  return NULL;
}

// ---- The *_val lists ----

typedef struct {
  const void *items;
  size_t count, item_size;
} value_list;

#define LIST(field) ((value_list){proto->field, proto->n_##field, sizeof *proto->field})

static value_list values_of(const Sp__TensorProto *proto, sp_dtype dtype) {
  switch (dtype) {
  case SP_F32: return LIST(float_val);
  case SP_F64: return LIST(double_val);
  case SP_F16:
  case SP_BF16: return LIST(half_val);
  case SP_I64: return LIST(int64_val);
  case SP_U32: return LIST(uint32_val);
  case SP_U64: return LIST(uint64_val);
  case SP_BOOL: return LIST(bool_val);
  case SP_STRING: return LIST(string_val);
  case SP_C64:
    return (value_list){proto->scomplex_val, proto->n_scomplex_val / 2, sizeof(float[2])};
  default: return LIST(int_val);
  }
}

static sp_status *copy_values(value_list list, sp_tensor *tensor) {
  size_t size = sp_dtype_size(tensor->type.dtype);
  if (tensor->type.dtype == SP_STRING) {
    const ProtobufCBinaryData *strings = list.items;
    for (size_t i = 0; i < list.count; i++)
      SP_TRY(sp_tensor_set_string(tensor, (int64_t)i, sp_proto_bytes(strings[i])));
    return NULL;
  }
  // A narrow element is the low bytes of its item, which come first.
  for (size_t i = 0; i < list.count; i++)
    memcpy((char *)tensor->data + i * size, (const char *)list.items + i * list.item_size, size);
  return NULL;
}

// Copies the first element over the others, in runs that double.
static void repeat_element(char *data, size_t element_size, size_t size) {
  for (size_t done = element_size; done < size; done *= 2)
    memcpy(data + done, data, done < size - done ? done : size - done);
}

static sp_status *fill_from_values(const Sp__TensorProto *proto, sp_tensor *tensor) {
  sp_dtype dtype = tensor->type.dtype;
  if (dtype == SP_C64 && proto->n_scomplex_val % 2)
    return sp_error(SP_INVALID_ARGUMENT, "scomplex_val must hold pairs, but has %zu numbers",
                    proto->n_scomplex_val);
  value_list list = values_of(proto, dtype);
  // TensorFlow ignores values beyond the shape.
  list.count = (size_t)sp_min_i64((int64_t)list.count, sp_type_elements(&tensor->type));
  size_t size = sp_type_bytes(&tensor->type);
  if (!list.count) {
    if (dtype != SP_STRING) memset(tensor->data, 0, size);
    return NULL;
  }
  SP_TRY(copy_values(list, tensor));
  size_t last = (list.count - 1) * sp_dtype_size(dtype);
  repeat_element((char *)tensor->data + last, sp_dtype_size(dtype), size - last);
  return NULL;
}

bool sp_is_large_splat(const Sp__TensorProto *proto) {
  enum { MOST_UNLISTED = 1 << 20 };
  int64_t elements = 1;
  for (size_t axis = 0; proto->tensor_shape && axis < proto->tensor_shape->n_dim; axis++)
    elements = sp_saturating_mul(elements, proto->tensor_shape->dim[axis]->size);
  size_t listed = proto->tensor_content.len + values_of(proto, (sp_dtype)proto->dtype).count;
  return elements > (int64_t)listed + MOST_UNLISTED;
}

sp_status *sp_tensor_from_proto(const Sp__TensorProto *proto, sp_tensor **out) {
  sp_type type;
  sp_tensor *tensor;
  SP_TRY(type_of(proto, &type));
  sp_bytes content = sp_proto_bytes(proto->tensor_content);
  if (content.size) SP_TRY(check_content_size(content.size, &type));
  SP_TRY(sp_tensor_create(&type, &tensor));
  sp_status *status =
      content.size ? fill_from_content(content, tensor) : fill_from_values(proto, tensor);
  if (status) sp_tensor_release(tensor);
  else *out = tensor;
  return status;
}
