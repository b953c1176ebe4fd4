// Numbers, strings, shapes and tensors that are likely to find a fault.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "fuzz/graphs/mutation.h"
#include "graph/tensor_proto.h"

enum { MOST_LISTED = 64 };

size_t below(mutation *m, size_t end) {
  m->random = m->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return end ? (size_t)(m->random >> 33) % end : 0;
}

void *allocate(mutation *m, size_t count, size_t size) {
  void *memory = sp_arena_alloc(m->arena, count, size);
  if (!memory) abort();
  return memory;
}

void *new_message(mutation *m, const ProtobufCMessageDescriptor *descriptor) {
  void *message = allocate(m, 1, descriptor->sizeof_message);
  protobuf_c_message_init(descriptor, message);
  return message;
}

void *copy_message(mutation *m, const void *message) {
  sp_bytes bytes;
  void *copy;
  if (sp_proto_encode(message, m->arena, &bytes) ||
      sp_proto_decode(((const ProtobufCMessage *)message)->descriptor, bytes, m->arena, &copy))
    abort();
  return copy;
}

void resize(mutation *m, void *items, size_t *count, size_t size, size_t length) {
  char *old, *fresh = allocate(m, length, size);
  memcpy((void *)&old, items, sizeof old);
  for (size_t i = 0; *count && i < length; i++)
    memcpy(fresh + i * size, old + (i < *count ? i : *count - 1) * size, size);
  memcpy(items, (void *)&fresh, sizeof fresh);
  *count = length;
}

int64_t awkward_int(mutation *m, int64_t old) {
  static const int64_t edges[] = {INT32_MAX,     INT32_MIN,  INT64_MAX,     INT64_MIN,
                                  INT64_MAX - 1, -INT64_MAX, INT32_MAX - 1, UINT32_MAX};
  static const int powers[] = {4, 8, 16, 20, 24, 30, 31, 32, 36, 39, 40, 62};
  switch (below(m, 8)) {
  case 0: return 0;
  case 1: return (int64_t)below(m, 8) - 3;
  case 2: return (int64_t)((uint64_t)old + below(m, 5) - 2);
  case 3: return (int64_t)below(m, 14);
  case 4:
  case 5: return ANY_OF(m, edges);
  default: break;
  }
  int64_t power = (INT64_C(1) << ANY_OF(m, powers)) + one_in(m, 4);
  return one_in(m, 4) ? -power : power;
}

Sp__DataType any_dtype(mutation *m) {
  static const sp_dtype usual[] = {SP_F32, SP_F32, SP_I32, SP_I64, SP_I64};
  static const sp_dtype all[] = {SP_F64,    SP_U8,       SP_I16,     SP_I8,   SP_STRING,
                                 SP_STRING, SP_C64,      SP_BOOL,    SP_BF16, SP_U16,
                                 SP_F16,    SP_RESOURCE, SP_VARIANT, SP_U32,  SP_U64};
  if (one_in(m, 40)) return (Sp__DataType)below(m, 135);
  return (Sp__DataType)(one_in(m, 2) ? ANY_OF(m, usual) : ANY_OF(m, all));
}

ProtobufCBinaryData text_bytes(const char *text) {
  return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

// Many strings hold a message of small numbers, such as a sharding or a topology.
void change_bytes(mutation *m, ProtobufCBinaryData *bytes) {
  static const char *const words[] = {
      "",          "a",           "1,2",           "-7",
      "NHWC",      "NCHW",        "NDHWC",         "NCDHW",
      "SAME",      "VALID",       "{} {}",         "(a*)*",
      "ij,jk->ik", "...a,a->...", "ii->i",         "*",
      "4 0,2",     "\xff\xfe",    "/device:CPU:0", "/job:worker/task:1/device:TPU:7"};
  static const uint8_t widest_varint[] = {255, 255, 255, 255, 255, 255, 255, 255};
  if (!bytes->len || one_in(m, 4)) {
    *bytes = text_bytes(ANY_OF(m, words));
    return;
  }
  size_t at = below(m, bytes->len), tail = bytes->len - at;
  uint8_t *data =
      memcpy(allocate(m, 2 * bytes->len + sizeof widest_varint, 1), bytes->data, bytes->len);
  switch (below(m, 7)) {
  case 0: bytes->len = at; break;
  case 1:
    memcpy(data + bytes->len, bytes->data + at, tail);
    bytes->len += tail;
    break;
  case 2:
    memcpy(data + at, widest_varint, sizeof widest_varint);
    memcpy(data + at + sizeof widest_varint, bytes->data + at, tail);
    bytes->len += sizeof widest_varint;
    break;
  case 3: data[at] = (uint8_t)below(m, 256); break;
  case 4: data[at] = data[below(m, bytes->len)]; break;
  default: data[at] = (uint8_t)below(m, 6);
  }
  bytes->data = data;
}

static void add_axis(mutation *m, Sp__TensorShapeProto *shape, int64_t size) {
  Sp__TensorShapeProto__Dim *dim = NEW_MESSAGE(m, sp__tensor_shape_proto__dim);
  dim->size = size;
  APPEND(m, shape->dim, shape->n_dim, dim);
}

Sp__TensorShapeProto *small_shape(mutation *m) {
  static const int ranks[] = {0, 0, 0, 1, 1, 1, 2, 2, 3, 4, 5}, sizes[] = {0, 1, 1, 2, 2, 2, 3, 4};
  Sp__TensorShapeProto *shape = NEW_MESSAGE(m, sp__tensor_shape_proto);
  for (int rank = ANY_OF(m, ranks); rank > 0; rank--) add_axis(m, shape, ANY_OF(m, sizes));
  return shape;
}

void change_shape(mutation *m, Sp__TensorShapeProto *shape) {
  size_t choice = shape->n_dim ? below(m, 10) : 0;
  int64_t *size = shape->n_dim ? &shape->dim[below(m, shape->n_dim)]->size : NULL;
  if (!size || !choice) {
    add_axis(m, shape, (int64_t)below(m, 3));
  } else if (choice == 1) {
    shape->n_dim = one_in(m, 2) ? shape->n_dim - 1 : 0;
    shape->unknown_rank = one_in(m, 8);
  } else if (choice == 2) {
    for (size_t rank = SP_MAX_RANK - below(m, 3); shape->n_dim < rank;) add_axis(m, shape, 1);
  } else if (choice == 3) { // No elements, so no limit on memory stands in the way of a loop.
    *size = INT64_C(1) << (30 + below(m, 6));
    shape->dim[below(m, shape->n_dim)]->size = 0;
  } else {
    *size = choice < 7 ? (int64_t)below(m, 5) : awkward_int(m, *size);
  }
}

static void append_number(mutation *m, Sp__TensorProto *t, int64_t whole, double real) {
  switch ((sp_dtype)t->dtype) {
  case SP_F32: APPEND(m, t->float_val, t->n_float_val, (float)real); break;
  case SP_F64: APPEND(m, t->double_val, t->n_double_val, real); break;
  case SP_I64: APPEND(m, t->int64_val, t->n_int64_val, whole); break;
  case SP_U32: APPEND(m, t->uint32_val, t->n_uint32_val, (uint32_t)whole); break;
  case SP_U64: APPEND(m, t->uint64_val, t->n_uint64_val, (uint64_t)whole); break;
  case SP_BOOL: APPEND(m, t->bool_val, t->n_bool_val, whole != 0); break;
  case SP_STRING: APPEND(m, t->string_val, t->n_string_val, text_bytes(whole ? "1" : "a b")); break;
  case SP_C64:
    for (int i = 0; i < 2; i++) APPEND(m, t->scomplex_val, t->n_scomplex_val, (float)real);
    break;
  case SP_F16:
  case SP_BF16: {
    uint16_t bits;
    sp_store_real((sp_dtype)t->dtype, real, &bits);
    APPEND(m, t->half_val, t->n_half_val, bits);
    break;
  }
  default: APPEND(m, t->int_val, t->n_int_val, (int32_t)sp_clamp_i64(whole, INT32_MIN, INT32_MAX));
  }
}

Sp__TensorProto *small_tensor(mutation *m, Sp__DataType dtype) {
  Sp__TensorProto *tensor = NEW_MESSAGE(m, sp__tensor_proto);
  tensor->dtype = dtype;
  tensor->tensor_shape = small_shape(m);
  for (size_t count = 1 + below(m, 4); count; count--) {
    int64_t number = one_in(m, 8) ? awkward_int(m, 0) : (int64_t)below(m, 4);
    append_number(m, tensor, number, (double)number);
  }
  return tensor;
}

// The first elements, or NULL if they are not real numbers.
static sp_tensor *leading_numbers(mutation *m, const Sp__TensorProto *proto) {
  if (!sp_dtype_in((sp_dtype)proto->dtype, SP_REALS | SP_BOOLS)) return NULL;
  int64_t count = 1;
  for (size_t i = 0; proto->tensor_shape && i < proto->tensor_shape->n_dim; i++)
    count = sp_saturating_mul(count, proto->tensor_shape->dim[i]->size);
  count = sp_clamp_i64(count, 1, MOST_LISTED);
  Sp__TensorProto head = *proto;
  head.tensor_shape = NEW_MESSAGE(m, sp__tensor_shape_proto);
  add_axis(m, head.tensor_shape, count);
  size_t bytes = (size_t)count * sp_dtype_size((sp_dtype)proto->dtype);
  head.tensor_content.len = head.tensor_content.len < bytes ? 0 : bytes;
  sp_tensor *numbers;
  if (sp_tensor_from_proto(&head, &numbers) || !sp_arena_hold_tensor(m->arena, numbers)) abort();
  return numbers;
}

// With `changes`, one element or all of them become awkward.
static void relist(mutation *m, Sp__TensorProto *tensor, Sp__DataType dtype, bool changes) {
  static const double reals[] = {NAN, INFINITY, -INFINITY, 0, -0.0, 1e-30, 3e38, -3e38, 0.5};
  const sp_tensor *old = leading_numbers(m, tensor);
  Sp__TensorShapeProto *shape = tensor->tensor_shape;
  sp__tensor_proto__init(tensor);
  tensor->dtype = dtype;
  tensor->tensor_shape = shape;

  size_t count = old ? (size_t)old->type.dims[0] : 1, chosen = below(m, count);
  bool changes_all = one_in(m, 5), is_float = old && sp_dtype_in(old->type.dtype, SP_FLOATS);
  for (size_t i = 0; i < count; i++) {
    int64_t whole = old && !is_float ? sp_tensor_int(old, (int64_t)i) : 1;
    double real = old ? sp_tensor_real(old, (int64_t)i) : 1;
    if (changes && (changes_all || i == chosen)) {
      whole = awkward_int(m, whole);
      real = one_in(m, 2) ? (double)whole : ANY_OF(m, reals);
    }
    append_number(m, tensor, whole, real);
  }
}

void retype_tensor(mutation *m, Sp__TensorProto *tensor, Sp__DataType dtype) {
  if (dtype != tensor->dtype || tensor->tensor_content.len) relist(m, tensor, dtype, false);
}

void change_element(mutation *m, Sp__TensorProto *tensor) {
  if (tensor->n_string_val) change_bytes(m, &tensor->string_val[below(m, tensor->n_string_val)]);
  else relist(m, tensor, tensor->dtype, true);
}
