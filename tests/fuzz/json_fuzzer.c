// The bodies of REST requests. An input is a byte that picks the element type, and then a body.
// Its tensors, written as a response, must read back as they were. Its numbers must be those that
// the C library reads, and its examples must parse.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "fuzz/fuzz.h"
#include "hostops/example.h"
#include "server/json/numbers.h"
#include "server/json/responses.h"
#include "tensor/tensor.h"

static const sp_dtype dtypes[] = {SP_F32,  SP_F64, SP_F16, SP_BF16, SP_STRING,
                                  SP_BOOL, SP_I8,  SP_I16, SP_I32,  SP_I64,
                                  SP_U8,   SP_U16, SP_U32, SP_U64,  SP_C64};

// The inputs are x and, if there are two, y.
static bool read_inputs(const sv_json_request *request, sp_dtype dtype, size_t count,
                        sp_tensor *const *defaults, sp_arena *arena, sv_call *call) {
  static const char *const keys[] = {"x", "y"};
  sp_tensor_spec specs[] = {{dtype, -1}, {SP_I32, -1}};
  sp_signature signature = {"serving_default", count, keys, keys, .input_specs = specs};
  sv_json_form form;
  if (!accepted(sv_json_read_inputs(request, &signature, defaults, arena, call, &form)))
    return false;
  for (size_t i = 0; i < call->input_count; i++)
    REQUIRE(sp_arena_hold_tensor(arena, call->inputs[i].tensor));
  return true;
}

// JSON keeps neither the sign of a NaN nor its payload.
static bool are_alike(const sp_tensor *a, const sp_tensor *b) {
  if (!sp_dtype_in(a->type.dtype, SP_FLOATS)) return sp_tensor_equal(a, b);
  if (!sp_same_type(&a->type, &b->type)) return false;
  for (int64_t i = 0; i < sp_type_elements(&a->type); i++) {
    double x = sp_tensor_real(a, i), y = sp_tensor_real(b, i);
    if (isnan(x) ? !isnan(y) : x != y || !signbit(x) != !signbit(y)) return false;
  }
  return true;
}

static void require_round_trip(const sv_named_tensor *input, sp_arena *arena) {
  sp_text text = {0};
  sv_call echo = {.method = SV_PREDICT, .output_count = 1, .outputs = input}, again = {0};
  REQUIRE_OK(sv_json_write_outcome(&text, &echo, SV_JSON_COLUMNS));
  const char renamed[] = "{ \"inputs\"";
  memcpy(text.data, renamed, sizeof renamed - 1); // It was {"outputs".
  sv_json_request request;
  REQUIRE_OK(sv_json_open_request((sp_bytes){text.data, text.size}, arena, &request));
  REQUIRE(read_inputs(&request, input->tensor->type.dtype, 1, NULL, arena, &again));
  REQUIRE(are_alike(input->tensor, again.inputs->tensor));
  sp_text_free(&text);
}

static void require_nearest(const sv_json_request *request) {
  if (!request->inputs || sv_json_kind_at(request->inputs) != SV_JSON_NUMBER) return;
  union {
    double wide;
    float narrow;
  } got;
  sv_json_cursor start = {request->inputs, request->body}, cursor = start;
  if (sv_json_take_number(&cursor, SP_F64, &got) == SV_JSON_FITS && !isnan(got.wide))
    REQUIRE(got.wide == strtod(start.at, NULL));
  cursor = start;
  if (sv_json_take_number(&cursor, SP_F32, &got) == SV_JSON_FITS && !isnan(got.narrow))
    REQUIRE(got.narrow == strtof(start.at, NULL));
}

static void read_examples(const sv_json_request *request, sp_arena *arena) {
  sv_call call = {0};
  if (!accepted(sv_json_read_examples(request, arena, &call))) return;
  sp_feature x;
  sp_map columns = {0};
  REQUIRE(sp_map_put_name(&columns, arena, "x", &x));
  REQUIRE(sp_example_scan(call.shared_example, &columns, 0));
  for (size_t i = 0; i < call.example_count; i++)
    REQUIRE(sp_example_scan(call.examples[i], &columns, 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static sp_tensor unused;
  sp_arena arena = {0};
  sp_bytes body = {(const char *)data, size};
  uint8_t bits = take_byte(&body);
  sv_json_request request;
  if (accepted(sv_json_open_request(body, &arena, &request))) {
    sv_call call = {0};
    sp_tensor *defaults[] = {NULL, bits & 32 ? &unused : NULL};
    if (read_inputs(&request, dtypes[(bits & 15) % SP_LENGTH(dtypes)], bits & 16 ? 2 : 1, defaults,
                    &arena, &call))
      for (size_t i = 0; i < call.input_count; i++) require_round_trip(&call.inputs[i], &arena);
    require_nearest(&request);
    read_examples(&request, &arena);
  }
  sp_arena_free(&arena);
  return 0;
}
