// Constants, as TensorProtos. A splat stays one value, so memory follows the size of the text.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "import/mlir/syntax.h"
#include "proto/decode.h"
#include "tensor/half.h"

// ---- Numbers ----

static uint64_t float_bits(double real, sp_dtype dtype) {
  uint64_t bits;
  switch (dtype) {
  case SP_F16: return sp_f32_to_f16((float)real);
  case SP_BF16: return sp_f32_to_bf16((float)real);
  case SP_F32: return sp_f32_bits((float)real);
  default: memcpy(&bits, &real, sizeof bits); return bits;
  }
}

uint64_t sp_mlir_bits(mlir_reader *r, const mlir_number *number, Sp__DataType proto_dtype) {
  sp_dtype dtype = (sp_dtype)proto_dtype;
  bool is_float = sp_dtype_in(dtype, SP_FLOATS);
  if (is_float && !number->is_hex) return float_bits(number->real, dtype);

  // A signless integer may be written either way. A float in hexadecimal gives its bits.
  uint64_t most = dtype == SP_BOOL ? 1 : UINT64_MAX >> (64 - 8 * sp_dtype_size(dtype));
  if (number->is_negative) most = sp_dtype_in(dtype, SP_SIGNED | SP_BOOLS) ? most / 2 + 1 : 0;
  if (number->is_real || number->magnitude > most)
    MLIR_FAIL(r, number->at, "this number is not a value of type %s", sp_dtype_name(dtype));
  return number->is_negative && dtype != SP_BOOL ? -number->magnitude : number->magnitude;
}

double sp_mlir_real(mlir_reader *r, const mlir_attr *number) {
  sp_dtype dtype = (sp_dtype)number->type->dtype;
  if (!number->number.is_hex || !sp_dtype_in(dtype, SP_FLOATS)) return number->number.real;
  uint64_t bits = sp_mlir_bits(r, &number->number, number->type->dtype);
  double real;
  switch (dtype) {
  case SP_F16: return sp_f16_to_f32((uint16_t)bits);
  case SP_BF16: return sp_bf16_to_f32((uint16_t)bits);
  case SP_F32: return sp_f32_from_bits((uint32_t)bits);
  default: memcpy(&real, &bits, sizeof real); return real;
  }
}

// ---- Tensors ----

static Sp__TensorProto *new_tensor(mlir_reader *r, const mlir_type *type) {
  Sp__TensorProto *tensor = sp_mlir_message(r, &sp__tensor_proto__descriptor);
  tensor->dtype = type->dtype;
  tensor->tensor_shape = sp_mlir_shape(r, type);
  return tensor;
}

// A typed list repeats its last value. `element` is in the model's arena.
static void make_splat(mlir_reader *r, Sp__TensorProto *t, void *element) {
  int32_t *widened = MLIR_KEEP(r, int32_t, 1);
  switch ((sp_dtype)t->dtype) {
  case SP_F32: t->n_float_val = 1, t->float_val = element; return;
  case SP_F64: t->n_double_val = 1, t->double_val = element; return;
  case SP_C64: t->n_scomplex_val = 2, t->scomplex_val = element; return;
  case SP_I32: t->n_int_val = 1, t->int_val = element; return;
  case SP_I64: t->n_int64_val = 1, t->int64_val = element; return;
  case SP_U32: t->n_uint32_val = 1, t->uint32_val = element; return;
  case SP_U64: t->n_uint64_val = 1, t->uint64_val = element; return;
  case SP_I8: *widened = (*(uint8_t *)element ^ 0x80) - 0x80; break;
  case SP_I16: *widened = *(int16_t *)element; break;
  case SP_BOOL:
  case SP_U8: *widened = *(uint8_t *)element; break;
  default: *widened = *(uint16_t *)element;
  }
  if (t->dtype == SP__DATA_TYPE__DT_BOOL) t->n_bool_val = 1, t->bool_val = widened;
  else if (sp_dtype_in((sp_dtype)t->dtype, SP_FLOATS)) t->n_half_val = 1, t->half_val = widened;
  else t->n_int_val = 1, t->int_val = widened;
}

// Like tensor_content, and like every host that softpod runs on, this is little-endian.
static void store_number(mlir_reader *r, const mlir_number *number, Sp__DataType dtype,
                         uint8_t *out) {
  uint64_t bits = sp_mlir_bits(r, number, dtype);
  memcpy(out, &bits, sp_dtype_size((sp_dtype)dtype));
}

Sp__TensorProto *sp_mlir_scalar(mlir_reader *r, const mlir_attr *number) {
  Sp__TensorProto *tensor = new_tensor(r, number->type);
  if (!sp_dtype_in((sp_dtype)tensor->dtype, SP_REALS | SP_BOOLS)) return tensor;
  uint8_t *element = MLIR_KEEP(r, uint8_t, sizeof(uint64_t));
  store_number(r, &number->number, tensor->dtype, element);
  make_splat(r, tensor, element);
  return tensor;
}

// ---- Literals ----

// Where parsed elements go.
typedef struct {
  const mlir_type *type;
  size_t element_size;
  uint8_t *next;
} filler;

static void parse_element(mlir_reader *r, filler *f) {
  Sp__DataType dtype = f->type->dtype;
  if (dtype == SP__DATA_TYPE__DT_STRING) {
    sp_bytes string = sp_mlir_string(r, r->arena);
    ProtobufCBinaryData field = {string.size, (uint8_t *)string.data};
    memcpy(f->next, &field, sizeof field);
  } else if (dtype == SP__DATA_TYPE__DT_COMPLEX64) {
    for (size_t part = 0; part < 2; part++) {
      sp_mlir_expect(r, part ? "," : "(");
      mlir_number number = sp_mlir_number(r);
      store_number(r, &number, SP__DATA_TYPE__DT_FLOAT, f->next + part * sizeof(float));
    }
    sp_mlir_expect(r, ")");
  } else {
    mlir_number number = sp_mlir_number(r);
    store_number(r, &number, dtype, f->next);
  }
  f->next += f->element_size;
}

// Recurses once for each axis.
static void parse_nested(mlir_reader *r, filler *f, int axis) {
  if (axis == f->type->dims.count) {
    parse_element(r, f);
    return;
  }
  const char *opening = sp_mlir_here(r);
  int64_t size = f->type->dims.items[axis], count = 0;
  sp_mlir_expect(r, "[");
  for (; sp_mlir_more(r, count > 0, "]") && ++count <= size;) parse_nested(r, f, axis + 1);
  if (count != size)
    MLIR_FAIL(r, opening, "this list must have %" PRId64 " items to match its type", size);
}

static ProtobufCBinaryData parse_hex(mlir_reader *r, sp_arena *arena) {
  const char *at = sp_mlir_here(r);
  sp_bytes digits = sp_mlir_raw_string(r);
  if (!sp_mlir_strip(&digits, "0x") || digits.size % 2)
    MLIR_FAIL(r, at, "expected \"0x\" and pairs of hexadecimal digits");
  uint8_t *bytes = sp_mlir_allocated(r, SP_NEW(arena, uint8_t, digits.size / 2));
  for (size_t i = 0; i < digits.size; i += 2) {
    int high = sp_mlir_hex_digit(digits.data[i]), low = sp_mlir_hex_digit(digits.data[i + 1]);
    if (high < 0 || low < 0) MLIR_FAIL(r, digits.data + i, "expected two hexadecimal digits");
    bytes[i / 2] = (uint8_t)(high * 16 + low);
  }
  return (ProtobufCBinaryData){digits.size / 2, bytes};
}

// Booleans come eight to a byte, lowest first.
static ProtobufCBinaryData unpack_bits(mlir_reader *r, const uint8_t *packed, size_t count) {
  uint8_t *bytes = MLIR_KEEP(r, uint8_t, count);
  for (size_t i = 0; i < count; i++) bytes[i] = packed[i / 8] >> i % 8 & 1;
  return (ProtobufCBinaryData){count, bytes};
}

static void fill_from_hex(mlir_reader *r, Sp__TensorProto *tensor, int64_t count) {
  const char *at = sp_mlir_here(r);
  ProtobufCBinaryData content = parse_hex(r, r->arena);
  size_t element_size = sp_dtype_size((sp_dtype)tensor->dtype);
  if (tensor->dtype == SP__DATA_TYPE__DT_BOOL) {
    if ((int64_t)content.len == sp_ceil_div(count, 8))
      content = unpack_bits(r, content.data, (size_t)count);
    for (size_t i = 0; i < content.len; i++) content.data[i] = content.data[i] != 0;
  }
  int64_t wanted = sp_saturating_mul(count, (int64_t)element_size);
  if ((int64_t)content.len == wanted) tensor->tensor_content = content;
  else if (content.len == element_size) make_splat(r, tensor, content.data);
  else MLIR_FAIL(r, at, "these are %zu bytes, but their type takes %" PRId64, content.len, wanted);
}

static void fill_from_literal(mlir_reader *r, const mlir_type *type, Sp__TensorProto *tensor,
                              int64_t count, const char *end) {
  bool is_splat = sp_mlir_peek(r) != '[', is_string = type->dtype == SP__DATA_TYPE__DT_STRING;
  if (is_splat) count = 1;
  if (count > end - r->at)
    MLIR_FAIL(r, r->at, "this list must have %" PRId64 " elements to match its type", count);
  size_t size = is_string ? sizeof(ProtobufCBinaryData) : sp_dtype_size((sp_dtype)type->dtype);
  void *elements = MLIR_KEEP(r, uint8_t, (size_t)count * size);
  parse_nested(r, &(filler){type, size, elements}, is_splat ? type->dims.count : 0);
  if (is_string) tensor->n_string_val = (size_t)count, tensor->string_val = elements;
  else if (is_splat) make_splat(r, tensor, elements);
  else tensor->tensor_content = (ProtobufCBinaryData){(size_t)count * size, elements};
}

static int64_t count_elements(mlir_reader *r, const mlir_attr *attr) {
  const mlir_type *type = attr->type;
  int64_t count = type->is_unranked ? -1 : 1;
  for (int axis = 0; axis < type->dims.count && count >= 0; axis++)
    count = type->dims.items[axis] < 0 ? -1 : sp_saturating_mul(count, type->dims.items[axis]);
  if (count < 0) MLIR_FAIL(r, attr->at, "a constant's type must have a static shape");
  return count;
}

// The type comes last, but says how to read the elements, so they are visited twice.
void sp_mlir_parse_dense(mlir_reader *r, mlir_attr *out) {
  if (sp_mlir_peek(r) != '<') sp_mlir_expected(r, "'<'");
  const char *opening = r->at;
  sp_mlir_skip_brackets(r);
  sp_mlir_expect(r, ":");
  out->kind = MLIR_ELEMENTS;
  out->type = sp_mlir_parse_type(r);
  out->tensor = new_tensor(r, out->type);
  int64_t count = count_elements(r, out);
  sp_dtype dtype = (sp_dtype)out->type->dtype;
  // A constant of a type that softpod lacks is refused when it is used.
  if (!count || !sp_dtype_in(dtype, SP_PLAIN | SP_STRINGS)) return;

  const char *end = r->at;
  r->at = opening + 1;
  if (sp_mlir_peek(r) == '"' && dtype != SP_STRING) fill_from_hex(r, out->tensor, count);
  else fill_from_literal(r, out->type, out->tensor, count, end);
  sp_mlir_expect(r, ">");
  r->at = end;
}

// <tensor_proto : "0x...">, or the older <"tf", "0x...">: a TensorProto's text, in hexadecimal.
void sp_mlir_parse_tensor_proto(mlir_reader *r, mlir_attr *out) {
  sp_mlir_expect(r, "<");
  bool is_elided = false;
  if (sp_mlir_accept_word(r, "tensor_proto")) {
    sp_mlir_expect(r, ":");
  } else {
    is_elided = !sp_mlir_is(sp_mlir_raw_string(r), "tf");
    sp_mlir_expect(r, ",");
  }
  ProtobufCBinaryData bytes = parse_hex(r, &r->scratch);
  sp_mlir_expect(r, ">");
  sp_mlir_expect(r, ":");
  out->type = sp_mlir_parse_type(r);
  out->kind = is_elided ? MLIR_ELIDED : MLIR_ELEMENTS;
  if (is_elided) return;

  sp_bytes text = sp_proto_bytes(bytes);
  if (!sp_mlir_strip(&text, "tftensor$")) MLIR_FAIL(r, out->at, "these bytes are not a tensor");
  sp_status *status =
      sp_proto_parse_text(&sp__tensor_proto__descriptor, text, r->arena, (void *)&out->tensor);
  if (status) sp_mlir_escape(r, out->at, sp_annotate(status, "inside this tensor"));
}
