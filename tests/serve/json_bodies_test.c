// Whole requests and responses. Each body is in a block of its exact size, which is freed before
// the result is used, so that AddressSanitizer sees any read beyond it.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "server/default_limits.h"
#include "server/json/responses.h"
#include "support/testing.h"
#include "tensor/tensor.h"

typedef struct {
  sp_arena arena;
  sv_call call;
  sv_json_form form;
} parsed;

// The inputs are x, and also y if it has a type. With no type for x, the body holds examples.
static sp_status *parse(sp_bytes text, sp_dtype x, sp_dtype y, parsed *out) {
  const sp_signature signature = {"s", y ? 2 : 1, (const char *[]){"x", "y"},
                                  .input_specs = (sp_tensor_spec[]){{x}, {y}}};
  char *body = memcpy(malloc(text.size + !text.size), text.data, text.size);
  *out = (parsed){0};
  sv_json_request request;
  sp_status *status = sv_json_open_request((sp_bytes){body, text.size}, &out->arena, &request);
  if (!status)
    status =
        x ? sv_json_read_inputs(&request, &signature, NULL, &out->arena, &out->call, &out->form)
          : sv_json_read_examples(&request, &out->arena, &out->call);
  out->call.signature_name = request.signature_name;
  free(body);
  if (status) sp_arena_free(&out->arena);
  return status;
}

static void release(parsed *p) {
  for (size_t i = 0; i < p->call.input_count; i++) sp_tensor_release(p->call.inputs[i].tensor);
  sp_arena_free(&p->arena);
}

static sp_status *try_to_parse(sp_bytes text, sp_dtype x, sp_dtype y) {
  parsed p;
  SP_TRY(parse(text, x, y, &p));
  release(&p);
  return NULL;
}

static sp_status *write_outputs(const sv_named_tensor *outputs, size_t count, sv_json_form form,
                                sp_text *out) {
  sv_call call = {.method = SV_PREDICT, .outputs = outputs, .output_count = count};
  return sv_json_write_outcome(out, &call, form);
}

// Cases are written with ' for ".
static sp_text requoted(const char *json) {
  sp_text text = {0};
  sp_text_format(&text, "%s", json);
  for (char *at = text.data; (at = strchr(at, '\'')); at++) *at = '"';
  return text;
}

static sp_bytes bytes_of(sp_text text) { return (sp_bytes){text.data, text.size}; }

typedef struct {
  const char *body, *want;
  sp_dtype x, y;
} row;

static void check_refusals(const row *rows, int count) {
  for (int i = 0; i < count; i++) {
    sp_text body = requoted(rows[i].body);
    assert_fails(try_to_parse(bytes_of(body), rows[i].x, rows[i].y), SP_INVALID_ARGUMENT,
                 rows[i].want);
    sp_text_free(&body);
  }
}

// ---- Predict ----

TEST(every_form_of_request_gives_its_tensors) {
  static const row rows[] = {
      {"{'instances':[1,2.5,-3e2]}", "[1.0,2.5,-300.0]", SP_F32},
      {"{'instances':[{'x':[1,2]},{'x':[3,4]}]}", "[[1,2],[3,4]]", SP_I8},
      {"{'instances':[{'x':1,'y':[true]},{'y':[false],'x':2}]}", "{'x':[1,2],'y':[[true],[false]]}",
       SP_U16, SP_BOOL},
      {"{'instances':[[],[]]}", "[[],[]]", SP_STRING},
      {"{'inputs':7}", "7", SP_I64},
      {"{'inputs':[]}", "[]", SP_F64},
      {"{'inputs':{'y':'a','z':[{'}':']\\\\'}],'x':[[1]]}}", "{'x':[[1]],'y':'a'}", SP_I32,
       SP_STRING},
      {"{'inputs':[NaN,-NaN,Inf,-Infinity]}", "[NaN,NaN,Infinity,-Infinity]", SP_F16},
      {"{'inputs':{'b64':'aGk='}}", "'hi'", SP_STRING},
      {"{'instances':[{'b64':'aGk'},{'b64':''},{'b64':'aG\\nk=\\n'}]}", "['hi','','hi']",
       SP_STRING},
      {"{'inputs':[{'b64':'+\\/8='},{'b64':'-_8'}]}", "[{'b64':'+/8='},{'b64':'+/8='}]", SP_STRING},
      {"{'inputs':'\\u00e9\\u20AC\\ud83d\\ude00\\u0000\\b\\/\\'\\\\'}",
       "'é€😀\\u0000\\u0008/\\'\\\\'", SP_STRING},
      {"{'\\u0069nputs':{'\\u0078':{'b\\u00364':'aGk='}}}", "'hi'", SP_STRING},
      {"\xef\xbb\xbf\r\n{ 'other' : null ,\r\n\t'inputs' : [ [ 1 , 2 ] ] }\r\n", "[[1,2]]", SP_U8},
  };
  for (int i = 0; i < SP_LENGTH(rows); i++) {
    sp_text body = requoted(rows[i].body), value = requoted(rows[i].want), want = {0}, got = {0};
    parsed p;
    assert_ok(parse(bytes_of(body), rows[i].x, rows[i].y, &p));
    assert_int_equal(p.form, strstr(rows[i].body, "instances") ? SV_JSON_ROWS : SV_JSON_COLUMNS);
    assert_ok(write_outputs(p.call.inputs, p.call.input_count, SV_JSON_COLUMNS, &got));
    sp_text_format(&want, "{\"outputs\":%s}", value.data);
    assert_string_equal(got.data, want.data);
    release(&p);
    sp_text *texts[] = {&body, &value, &want, &got};
    for (int t = 0; t < SP_LENGTH(texts); t++) sp_text_free(texts[t]);
  }
}

TEST(the_signature_name_may_come_last_and_hold_any_bytes) {
  parsed p;
  const char body[] = "{\"inputs\":1,\"signature_name\":\"a\\u0000b\"}";
  assert_ok(parse((sp_bytes){body, sizeof body}, SP_F32, 0, &p)); // With its terminator.
  assert_true(sp_bytes_equal(p.call.signature_name, (sp_bytes){"a\0b", 3}));
  release(&p);
}

TEST(a_syntax_error_gives_its_offset) {
  static const row rows[] = {
      {"", "JSON Parse error: The document is empty"},
      {" \n", "The document is empty. at offset: 2"},
      {"\xff\xfe{", "UTF-16"},
      {"{'a':[1,]}", "Invalid value. at offset: 8 (remove the last comma)"},
      {"// Note\n{}", "Invalid value. at offset: 0 (JSON has no comments)"},
      {"{'a':+1}", "Invalid value. at offset: 5"},
      {"{'a':01}", "Missing a comma or '}' after an object member. at offset: 6"},
      {"{'a':[1 2]}", "Missing a comma or ']' after an array element. at offset: 8"},
      {"{'a':1.}", "Miss fraction part in number. at offset: 7"},
      {"{'a':1e+}", "Miss exponent in number. at offset: 8"},
      {"{'a':1,}", "Missing a name for object member. at offset: 7"},
      {"{'a' 1}", "Missing a colon after a name of object member. at offset: 5"},
      {"{'a':'\\x'}", "Invalid escape character in string. at offset: 6"},
      {"{'a':'\\u12g4'}", "Incorrect hex digit"},
      {"{'a':'\\ud83d!'}", "surrogate pair"},
      {"{'a':'\\ude00\\ude00'}", "surrogate pair"},
      {"{'a':'a long line\nand another'}", "control characters. at offset: 17"},
      {"{'a':'b", "Missing a closing quotation mark in string. at offset: 7"},
      {"{}\n{}", "must not be followed by other values. at offset: 3"},
      {"12", "JSON Value: 12 Is not object"},
  };
  check_refusals(rows, SP_LENGTH(rows));
}

TEST(a_wrong_request_is_refused_with_its_cause) {
  static const row rows[] = {
      {"{}", "Missing 'inputs' or 'instances' key", SP_F32},
      {"{'inputs':1,'instances':[1]}", "expecting only one of", SP_F32},
      {"{'inputs':1,'input\\u0073':2}", "Duplicate key: 'inputs' at offset: 12", SP_F32},
      {"{'inputs':{'x':1,'x':2}}", "Duplicate key: 'x'", SP_F32},
      {"{'instances':[{'x':1,'x':2}]}", "Duplicate key: 'x'", SP_F32},
      {"{'signature_name':5,'inputs':1}", "'signature_name' key must be a string value", SP_F32},
      {"{'instances':1}", "Expecting 'instances' to be an list/array", SP_F32},
      {"{'instances':[]}", "No values in 'instances' array", SP_F32},
      {"{'instances':[[1,2],[3]]}",
       "Failed to process element: 1 of 'instances' list. Error: INVALID_ARGUMENT: Expecting "
       "tensor size: 2 but got: 1 at offset: 20 (input 'x')",
       SP_F32},
      {"{'instances':[1,[1]]}", "Expecting shape [] but got: [1]", SP_F32},
      {"{'inputs':[[1,2],[3]]}", "unexpected size: 1 at level: 1 expected size: 2", SP_F32},
      {"{'inputs':[[],[3]]}", "unexpected size: 1 at level: 1 expected size: 0", SP_F32},
      {"{'inputs':[1,[2]]}", "list at unexpected level: 1 expected < 1", SP_F32},
      {"{'inputs':[[1],2]}", "JSON Value: 2 found at incorrect level: 2", SP_F32},
      {"{'inputs':['1']}", "\"1\" Type: String is not of expected type: float at offset: 11",
       SP_F32},
      {"{'inputs':[null]}", "Type: Null is not of expected type: double", SP_F64},
      {"{'inputs':true}", "Type: True is not of expected type: int32", SP_I32},
      {"{'inputs':1}", "Type: Number is not of expected type: bool", SP_BOOL},
      {"{'inputs':1}", "Type: Number is not of expected type: string", SP_STRING},
      {"{'inputs':1.0}", "1.0 Type: Number is not of expected type: int64", SP_I64},
      {"{'inputs':1e2}", "digits alone", SP_I64},
      {"{'inputs':NaN}", "digits alone", SP_I64},
      {"{'inputs':256}", "uint8 (out of range) at offset: 10 (input 'x')", SP_U8},
      {"{'inputs':1e39}", "float (out of range)", SP_F32},
      {"{'inputs':[{'b64':'aGk=','z':1}]}", "not formatted correctly for base64", SP_STRING},
      {"{'inputs':{'b64':'a'}}", "Unable to base64 decode", SP_STRING},
      {"{'inputs':{'b64':'aGk=='}}", "Unable to base64 decode", SP_STRING},
      {"{'inputs':{'b64':'aA==aA=='}}", "Unable to base64 decode", SP_STRING},
      {"{'inputs':{'b64':'data:,aA'}}", "Unable to base64 decode", SP_STRING},
      {"{'instances':[1]}", "instances is a plain list", SP_F32, SP_F32},
      {"{'inputs':[1]}", "inputs is a plain value/list", SP_F32, SP_F32},
      {"{'inputs':{'x':1}}", "Missing named input: y", SP_F32, SP_F32},
      {"{'instances':[{'x':1,'y':1},{'x':1}]}", "equal to: x,y at offset: 28 (input 'y')", SP_F32,
       SP_F32},
      {"{'instances':[{'x\\u0000':1}]}", "does not have named input", SP_F32},
      {"{'instances':[{'x':1},2]}", "Expecting object but got list at item 1", SP_F32},
      {"{'instances':[1,{'x':2}]}", "Expecting value/list but got object at item 1", SP_F32},
  };
  check_refusals(rows, SP_LENGTH(rows));
  assert_fails(try_to_parse(sp_bytes_of("{\"inputs\":1}"), SP_C64, 0), SP_UNIMPLEMENTED,
               "complex64");
}

static sp_status *parse_nested(const char *start, int depth) {
  sp_text body = requoted(start);
  for (int i = 0; i < 2 * depth; i++) sp_text_append(&body, i < depth ? "[" : "]", 1);
  sp_text_append(&body, "}", 1);
  sp_status *status = try_to_parse(bytes_of(body), SP_F32, 0);
  sp_text_free(&body);
  return status;
}

TEST(nesting_and_rank_are_bounded) {
  for (int rows = 0; rows < 2; rows++) {
    const char *start = rows ? "{'instances':" : "{'inputs':";
    assert_ok(parse_nested(start, SP_MAX_RANK));
    assert_fails(parse_nested(start, SP_MAX_RANK + 1), SP_INVALID_ARGUMENT, "at most 12 dim");
  }
  assert_ok(parse_nested("{'inputs':1,'z':", SV_MAX_JSON_NESTING - 1));
  assert_fails(parse_nested("{'inputs':1,'z':", SV_MAX_JSON_NESTING), SP_INVALID_ARGUMENT,
               "Nested");
  assert_fails(parse_nested("{'inputs':", 500000), SP_INVALID_ARGUMENT, "Nested more than 64");
}

// ---- Examples ----

TEST(examples_are_serialised_as_tensorflow_does) {
  sp_text body = requoted("{'examples':[{'a':[1,true,300],'b':0.5},{},{'c':['hi',{'b64':'AA=='}]}],"
                          "'context':{'d':[]}}");
  const char first[] = "\n\x1e\n\r\n\x01"
                       "a\x12\x08\x1a\x06\n\x04\x01\x01\xac\x02\n\r\n\x01"
                       "b\x12\x08\x12\x06\n\x04\0\0\0?";
  const char third[] = "\n\x10\n\x0e\n\x01"
                       "c\x12\t\n\x07\n\x02hi\n\x01\0";
  const char context[] = "\n\x07\n\x05\n\x01"
                         "d\x12\0";
  parsed p;
  assert_ok(parse(bytes_of(body), 0, 0, &p));
  assert_int_equal(p.call.example_count, 3);
  assert_true(sp_bytes_equal(p.call.examples[0], (sp_bytes){first, sizeof first - 1}));
  assert_int_equal(p.call.examples[1].size, 0);
  assert_true(sp_bytes_equal(p.call.examples[2], (sp_bytes){third, sizeof third - 1}));
  assert_true(p.call.has_shared_example);
  assert_true(sp_bytes_equal(p.call.shared_example, (sp_bytes){context, sizeof context - 1}));
  release(&p);
  sp_text_free(&body);
}

TEST(wrong_examples_are_refused_with_the_feature) {
  static const row rows[] = {
      {"{}", "key 'examples' is expected and was not found"},
      {"{'examples':{}}", "list/array"},
      {"{'examples':[]}", "'examples' value is an empty array"},
      {"{'examples':[[]]}", "Example must be JSON object but got JSON Array"},
      {"{'examples':[{}],'context':null}", "Example must be JSON object but got JSON Null"},
      {"{'examples':[{'a':[1,null]}]}", "a has element with unexpected JSON type: Null"},
      {"{'examples':[{'a':[[1]]}]}", "a has element with unexpected JSON type: Array"},
      {"{'examples':[{'a':{'b':1}}]}", "a has element with unexpected JSON type: Object"},
      {"{'examples':[{'a':[1,1.0]}]}", "feature: a expecting type: int64 at offset: 21"},
      {"{'examples':[{'a':[NaN,'']}]}", "feature: a expecting type: float"},
      {"{'examples':[{'a':9223372036854775808}]}", "Only int64_t is supported"},
      {"{'examples':[{'a':-99999999999999999999}]}", "Only int64_t is supported"},
      {"{'examples':[{'a':1e39}]}", "out of the range of float"},
      {"{'examples':[{'a':{'b64':'!'}}]}", "Feature: a: Unable to base64 decode"},
  };
  check_refusals(rows, SP_LENGTH(rows));
}

// ---- Properties ----

static const row samples[] = {
    {"{'signature_name':'s','instances':[{'x':[[-1.25e-3,NaN],[0.12345678901,7]],'y':'"
     "\\ud83d\\ude00"
     "\\\\'}, {'y':{'b64':'aGk='},'x':[[1,2],[-Infinity,4]]}],'z':[null,true,{}]}",
     .x = SP_F32, .y = SP_STRING},
    {"{'inputs':{'z':{'':[]},'y':[true,false],'x':[[-12],[345678901234]]}}", .x = SP_I64,
     .y = SP_BOOL},
    {"{'context':{'c':[]},'examples':[{'a':[1,true],'b':[0.5,1E3]},{'s':['\\n',{'b64':'AA'}]}]}"},
};

TEST(a_body_cut_at_any_byte_is_a_syntax_error) {
  for (int i = 0; i < SP_LENGTH(samples); i++) {
    sp_text body = requoted(samples[i].body);
    assert_ok(try_to_parse(bytes_of(body), samples[i].x, samples[i].y));
    while (body.size--)
      assert_fails(try_to_parse(bytes_of(body), samples[i].x, samples[i].y), SP_INVALID_ARGUMENT,
                   "JSON Parse error");
    sp_text_free(&body);
  }
}

TEST(a_body_with_any_byte_changed_is_read_or_refused) {
  static const char replacements[] = "[]{},:\"\\ -.0eNu\x80";
  for (int i = 0; i < SP_LENGTH(samples); i++) {
    sp_text body = requoted(samples[i].body);
    for (char *at = body.data; *at; at++) {
      char original = *at;
      for (size_t r = 0; r < sizeof replacements; r++) {
        *at = replacements[r];
        sp_status *status = try_to_parse(bytes_of(body), samples[i].x, samples[i].y);
        if (status) assert_fails(status, SP_INVALID_ARGUMENT, "");
      }
      *at = original;
    }
    sp_text_free(&body);
  }
}

static sp_tensor *random_tensor(test_random *random, sp_dtype dtype) {
  sp_type type = {dtype, (int)random_between(random, 1, 4)};
  for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = random_between(random, 1, 5);
  sp_tensor *tensor;
  assert_ok(sp_tensor_create(&type, &tensor));
  for (int64_t i = 0; i < sp_type_elements(&type); i++) {
    char *element = (char *)tensor->data + (size_t)i * sp_dtype_size(dtype);
    uint64_t bits = random_bits(random);
    if (dtype == SP_BOOL) bits &= 1;
    if (dtype == SP_STRING)
      assert_ok(sp_tensor_set_string(tensor, i, (sp_bytes){(char *)&bits, bits % 9}));
    else memcpy(element, &bits, sp_dtype_size(dtype));
    if (sp_dtype_in(dtype, SP_FLOATS) && __builtin_isnan(sp_tensor_real(tensor, i)))
      sp_store_real(dtype, -0.0, element); // JSON has only one NaN.
  }
  return tensor;
}

TEST(random_tensors_of_every_type_come_back_bit_for_bit) {
  test_random random = {1};
  for (int trial = 0; trial < 40 * SP_DTYPE_LIMIT; trial++) {
    sp_dtype dtype = (sp_dtype)(trial % SP_DTYPE_LIMIT);
    if (!sp_dtype_in(dtype, SP_REALS | SP_BOOLS | SP_STRINGS)) continue;
    sv_json_form form = random_bits(&random) % 2 ? SV_JSON_ROWS : SV_JSON_COLUMNS;
    sv_named_tensor output = {sp_bytes_of("x"), random_tensor(&random, dtype)};
    sp_text response = {0}, request = {0};
    assert_ok(write_outputs(&output, 1, form, &response));
    sp_text_format(&request, "{\"%s\"%s", form == SV_JSON_ROWS ? "instances" : "inputs",
                   strchr(response.data, ':'));
    parsed p;
    assert_ok(parse(bytes_of(request), dtype, 0, &p));
    if (!sp_tensor_equal(p.call.inputs->tensor, output.tensor)) fail_msg("%s", request.data);
    release(&p);
    sp_tensor_release(output.tensor);
    sp_text_free(&response);
    sp_text_free(&request);
  }
}

// ---- Responses ----

static sp_status *write_shapes(sp_type a, sp_type b, sv_json_form form) {
  sv_named_tensor outputs[] = {{sp_bytes_of("a")}, {sp_bytes_of("b")}};
  static const int64_t zeros[8];
  assert_ok(sp_tensor_create_from(&a, zeros, &outputs[0].tensor));
  assert_ok(sp_tensor_create_from(&b, zeros, &outputs[1].tensor));
  sp_text text = {0};
  sp_status *status = write_outputs(outputs, 2, form, &text);
  sp_text_free(&text);
  for (int i = 0; i < 2; i++) sp_tensor_release(outputs[i].tensor);
  return status;
}

TEST(outputs_that_json_cannot_hold_are_refused) {
  sp_type pair = SP_TYPE(SP_I32, 2);
  assert_ok(write_shapes(pair, SP_SCALAR(SP_I32), SV_JSON_COLUMNS));
  assert_fails(write_shapes(pair, SP_SCALAR(SP_I32), SV_JSON_ROWS), SP_INVALID_ARGUMENT,
               "b has no shape information");
  assert_fails(write_shapes(pair, SP_TYPE(SP_I32, 3), SV_JSON_ROWS), SP_INVALID_ARGUMENT,
               "b has inconsistent batch size: 3 expecting: 2");
  assert_fails(write_shapes(pair, SP_TYPE(SP_C64, 2), SV_JSON_ROWS), SP_INVALID_ARGUMENT,
               "tensor type: complex64");
  assert_fails(write_shapes(pair, SP_TYPE(SP_I32, 1 << 30, 0), SV_JSON_COLUMNS),
               SP_INVALID_ARGUMENT, "empty lists");
}

TEST(a_classification_may_lack_labels_or_scores) {
  sp_tensor *labels, *scores;
  assert_ok(sp_tensor_create_from(&SP_TYPE(SP_STRING, 2, 1), (sp_bytes[]){{"a", 1}, {"\xff", 1}},
                                  &labels));
  assert_ok(sp_tensor_create_from(&SP_TYPE(SP_F32, 1, 2), (float[]){0.1f, 2}, &scores));
  sp_text got = {0}, want = requoted("{'results':[[['a',0.0]],[[{'b64':'/w=='},0.0]]]}"
                                     "{'results':[[['',0.1],['',2.0]]]}");
  assert_ok(sv_json_write_outcome(&got, &(sv_call){.method = SV_CLASSIFY, .classes = labels}, 0));
  assert_ok(sv_json_write_outcome(&got, &(sv_call){.method = SV_CLASSIFY, .scores = scores}, 0));
  assert_string_equal(got.data, want.data);
  sp_text_free(&got);
  sp_text_free(&want);
  sp_tensor_release(labels);
  sp_tensor_release(scores);
}

TEST(an_error_message_stays_text) {
  sp_text text = {0};
  sv_json_write_error(&text, "\"}\\\n\x1b é \xed\xa0\x80 \xc3");
  assert_string_equal(text.data,
                      "{\"error\":\"\\\"}\\\\\\n\\u001b é \\ufffd\\ufffd\\ufffd \\ufffd\"}");
  sp_text_free(&text);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_form_of_request_gives_its_tensors),
      cmocka_unit_test(the_signature_name_may_come_last_and_hold_any_bytes),
      cmocka_unit_test(a_syntax_error_gives_its_offset),
      cmocka_unit_test(a_wrong_request_is_refused_with_its_cause),
      cmocka_unit_test(nesting_and_rank_are_bounded),
      cmocka_unit_test(examples_are_serialised_as_tensorflow_does),
      cmocka_unit_test(wrong_examples_are_refused_with_the_feature),
      cmocka_unit_test(a_body_cut_at_any_byte_is_a_syntax_error),
      cmocka_unit_test(a_body_with_any_byte_changed_is_read_or_refused),
      cmocka_unit_test(random_tensors_of_every_type_come_back_bit_for_bit),
      cmocka_unit_test(outputs_that_json_cannot_hold_are_refused),
      cmocka_unit_test(a_classification_may_lack_labels_or_scores),
      cmocka_unit_test(an_error_message_stays_text),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
