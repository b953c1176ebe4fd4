#include "server/grpc/tensors.h"

#include "graph/tensor_proto.h"
#include "server/default_limits.h"

// ---- Requests ----

static sp_status *type_of(const Sp__TensorProto *proto, sp_type *out) {
  sp_dtype dtype = SP_NO_DTYPE;
  sp_shape shape = {0};
  SP_TRY(sp_dtype_from_proto(proto->dtype, &dtype));
  if (sp_dtype_in(dtype, SP_OBJECTS))
    return sp_error(SP_INVALID_ARGUMENT, "a request cannot hold a %s", sp_dtype_name(dtype));
  SP_TRY(sp_shape_from_proto(proto->tensor_shape, &shape));
  if (shape.rank < 0) return sp_error(SP_INVALID_ARGUMENT, "a tensor's rank must be known");
  return sp_type_make(dtype, shape.rank, shape.dims, out);
}

// Of the values in the list that `dtype` uses.
static size_t listed_count(const Sp__TensorProto *proto, sp_dtype dtype) {
  switch (dtype) {
  case SP_F32: return proto->n_float_val;
  case SP_F64: return proto->n_double_val;
  case SP_F16:
  case SP_BF16: return proto->n_half_val;
  case SP_I64: return proto->n_int64_val;
  case SP_U32: return proto->n_uint32_val;
  case SP_U64: return proto->n_uint64_val;
  case SP_BOOL: return proto->n_bool_val;
  case SP_STRING: return proto->n_string_val;
  case SP_C64: return proto->n_scomplex_val / 2;
  default: return proto->n_int_val;
  }
}

// A repeated string counts each time, since a batch or a model will copy it.
static sp_status *add_to_tally(const Sp__TensorProto *proto, const sp_type *type, size_t limit,
                               sv_tensor_tally *tally) {
  size_t count = (size_t)sp_type_elements(type), listed = listed_count(proto, type->dtype);
  size_t text = 0, last = 0;
  if (type->dtype == SP_STRING) {
    text = proto->tensor_content.len;
    for (size_t i = 0; i < listed; i++) text += proto->string_val[i].len;
    if (listed) last = proto->string_val[listed - 1].len;
  }
  size_t missing = proto->tensor_content.len || listed > count ? 0 : count - listed;
  size_t each = sp_dtype_size(type->dtype) + last;
  if (missing > (SV_GRPC_MAX_FILL_BYTES - tally->filled_bytes) / each)
    return sp_error(SP_RESOURCE_EXHAUSTED,
                    "%s lists %zu of its %zu values, and repeating the last may add only %d bytes "
                    "to a request; send them all",
                    sp_type_text(type).text, listed, count, SV_GRPC_MAX_FILL_BYTES);
  size_t bytes = sp_type_bytes(type) + text + missing * last;
  if (bytes > limit - tally->bytes)
    return sp_error(SP_RESOURCE_EXHAUSTED,
                    "%s takes %zu bytes, and a request's tensors may take %zu in all; raise "
                    "--max_body_bytes",
                    sp_type_text(type).text, bytes, limit);
  tally->filled_bytes += missing * each;
  tally->bytes += bytes;
  return NULL;
}

static sp_status *as_invalid_argument(sp_status *status) {
  if (!status || sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  sp_status *invalid =
      sp_error(SP_INVALID_ARGUMENT, "tensor parsing error: %s", sp_status_message(status));
  sp_status_free(status);
  return invalid;
}

sp_status *sv_tensor_from_proto(const Sp__TensorProto *proto, size_t limit, sv_tensor_tally *tally,
                                sp_arena *arena, sp_tensor **out) {
  sp_type type = {0};
  SP_TRY(as_invalid_argument(type_of(proto, &type)));
  SP_TRY(add_to_tally(proto, &type, limit, tally));
  sp_tensor *tensor;
  SP_TRY(as_invalid_argument(sp_tensor_from_proto(proto, &tensor)));
  if (!sp_arena_hold_tensor(arena, tensor)) return sp_out_of_memory();
  *out = tensor;
  return NULL;
}

// ---- Replies ----

// Each of these three returns NULL when memory runs out.

static Sp__TensorShapeProto *shape_to_proto(const sp_type *type, sp_arena *arena) {
  struct whole {
    Sp__TensorShapeProto shape;
    Sp__TensorShapeProto__Dim dims[SP_MAX_RANK], *list[SP_MAX_RANK];
  } *whole = SP_NEW(arena, struct whole, 1);
  if (!whole) return NULL;
  sp__tensor_shape_proto__init(&whole->shape);
  for (int axis = 0; axis < type->rank; axis++) {
    sp__tensor_shape_proto__dim__init(&whole->dims[axis]);
    whole->dims[axis].size = type->dims[axis];
    whole->list[axis] = &whole->dims[axis];
  }
  whole->shape.n_dim = (size_t)type->rank;
  whole->shape.dim = whole->list;
  return &whole->shape;
}

// Elements of one or two bytes. A half-precision number goes as its bits.
static void *widen(const sp_tensor *tensor, size_t count, sp_arena *arena) {
  int32_t *wide = SP_NEW(arena, int32_t, count);
  bool is_half = sp_dtype_in(tensor->type.dtype, SP_FLOATS);
  for (size_t i = 0; wide && i < count; i++)
    wide[i] =
        is_half ? ((const uint16_t *)tensor->data)[i] : (int32_t)sp_tensor_int(tensor, (int64_t)i);
  return wide;
}

static void *list_strings(const sp_bytes *strings, size_t count, sp_arena *arena) {
  ProtobufCBinaryData *list = SP_NEW(arena, ProtobufCBinaryData, count);
  for (size_t i = 0; list && i < count; i++) list[i] = sv_proto_binary(strings[i]);
  return list;
}

#define SET_LIST(field) (proto->field = items, proto->n_##field = count)

static sp_status *list_values(const sp_tensor *tensor, sp_arena *arena, Sp__TensorProto *proto) {
  sp_dtype dtype = tensor->type.dtype;
  size_t count = (size_t)sp_type_elements(&tensor->type) * (dtype == SP_C64 ? 2 : 1);
  if (!count) return NULL;
  void *items = tensor->data;
  if (dtype == SP_STRING) items = list_strings(items, count, arena);
  else if (sp_dtype_size(dtype) < sizeof(int32_t)) items = widen(tensor, count, arena);
  if (!items) return sp_out_of_memory();
  switch (dtype) {
  case SP_F32: SET_LIST(float_val); break;
  case SP_F64: SET_LIST(double_val); break;
  case SP_F16:
  case SP_BF16: SET_LIST(half_val); break;
  case SP_I64: SET_LIST(int64_val); break;
  case SP_U32: SET_LIST(uint32_val); break;
  case SP_U64: SET_LIST(uint64_val); break;
  case SP_BOOL: SET_LIST(bool_val); break;
  case SP_STRING: SET_LIST(string_val); break;
  case SP_C64: SET_LIST(scomplex_val); break;
  default: SET_LIST(int_val);
  }
  return NULL;
}

sp_status *sv_tensor_to_proto(const sp_tensor *tensor, bool as_content, sp_arena *arena,
                              Sp__TensorProto **out) {
  const sp_type *type = &tensor->type;
  if (sp_dtype_in(type->dtype, SP_OBJECTS))
    return sp_error(SP_UNIMPLEMENTED, "a reply cannot hold a %s", sp_dtype_name(type->dtype));
  Sp__TensorProto *proto = SP_NEW(arena, Sp__TensorProto, 1);
  if (!proto) return sp_out_of_memory();
  sp__tensor_proto__init(proto);
  proto->dtype = (Sp__DataType)type->dtype;
  proto->tensor_shape = shape_to_proto(type, arena);
  if (!proto->tensor_shape) return sp_out_of_memory();
  // tf.make_ndarray cannot read strings from tensor_content.
  if (as_content && type->dtype != SP_STRING)
    proto->tensor_content = (ProtobufCBinaryData){sp_type_bytes(type), tensor->data};
  else SP_TRY(list_values(tensor, arena, proto));
  *out = proto;
  return NULL;
}
