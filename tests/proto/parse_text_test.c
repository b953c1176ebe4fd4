#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/text.h"
#include "proto/reflect.h"
#include "proto/saved_model.pb-c.h"
#include "support/files.h"
#include "tensor/tensor.h"

static sp_status *try_parse(const ProtobufCMessageDescriptor *descriptor, const char *text,
                            void *out) {
  return sp_proto_parse_text(descriptor, sp_bytes_of(text), test_arena(), out);
}

static Sp__TensorProto *tensor_of(const char *text) {
  Sp__TensorProto *tensor;
  assert_ok(try_parse(&sp__tensor_proto__descriptor, text, &tensor));
  return tensor;
}

static sp_bytes encoded(const void *message) {
  sp_bytes bytes;
  assert_ok(sp_proto_encode(message, test_arena(), &bytes));
  return bytes;
}

TEST(every_spelling_of_a_message_means_the_same) {
  static const char *const spellings[] = {
      "dtype: DT_INT32 tensor_shape { dim { size: 1 } dim { size: 2 } } int_val: 8 int_val: -9",
      "dtype:3;tensor_shape:<dim<size:1>,dim:{size:2};>,int_val:[8,-9]",
      "int_val: [] int_val: 010 dtype: 0x3 int_val: [- 0X9] tensor_shape { dim [{size:1}, "
      "<size:2>] }",
      "\xef\xbb\xbf# \"\r\ndtype\t:\vDT_INT32 #}\rtensor_shape{dim:[{size:1},{size:2}]}\f"
      "int_val:8\nint_val:-9 # no line end",
      "a: -inf b: 'x' \"}\" c { d: [1, 2.5e-3f] e <> } dtype: DT_INT32 f: [{}, {g: H}] [ext.name]: "
      "1 "
      "[x.com/a.B] { c: 1 } tensor_shape { dim { name: 'n' size: 1 } dim { size: 2 } } "
      "int_val: [8, -9]",
  };
  sp_bytes want = BYTES("\x08\x03\x12\x08\x12\x02\x08\x01\x12\x02\x08\x02"
                        "\x3a\x0b\x08\xf7\xff\xff\xff\xff\xff\xff\xff\xff\x01");
  for (int i = 0; i < SP_LENGTH(spellings); i++)
    assert_bytes_equal(encoded(tensor_of(spellings[i])), want);
}

TEST(strings_resolve_every_escape_and_join) {
  Sp__TensorProto *tensor = tensor_of(
      "string_val: ['\\a\\b\\f\\n\\r\\t\\v\\\\\\?\\'\\\"', \"\\0\\18\\1011\\377\", '\\xf\\X414', "
      "'\\u0041\\u00e9\\u20ac\\U0001F600\\ud83d\\ude00', 'a\"#' # gap\n \"\" \"'\xc3\xa9\", '']");
  const sp_bytes want[] = {
      BYTES("\a\b\f\n\r\t\v\\?'\""),
      BYTES("\000\0018A1\377"),
      BYTES("\017A4"),
      BYTES("A\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\xf0\x9f\x98\x80"),
      BYTES("a\"#'\xc3\xa9"),
      BYTES(""),
  };
  assert_int_equal(tensor->n_string_val, SP_LENGTH(want));
  for (int i = 0; i < SP_LENGTH(want); i++)
    assert_bytes_equal(sp_proto_bytes(tensor->string_val[i]), want[i]);
}

TEST(numbers_reach_the_ends_of_their_types) {
  Sp__TensorProto *tensor = tensor_of(
      "int_val: [-2147483648, 2147483647] int64_val: [-9223372036854775808, 0x7fffffffffffffff] "
      "uint32_val: 4294967295 uint64_val: 18446744073709551615 bool_val: [t, True, 1, f, false, 0] "
      "float_val: [1, 1., .5, 2.5F, 1e+2f, 1E-45, -0.0, 1e39, -Infinity, inf, NaN] "
      "double_val: [0.1, 5e-324, 36893488147419103232]");
  assert_true(tensor->int_val[0] == INT32_MIN && tensor->int_val[1] == INT32_MAX);
  assert_true(tensor->int64_val[0] == INT64_MIN && tensor->int64_val[1] == INT64_MAX);
  assert_true(tensor->uint32_val[0] == UINT32_MAX && tensor->uint64_val[0] == UINT64_MAX);
  assert_memory_equal(tensor->bool_val, ((int[]){1, 1, 1, 0, 0, 0}), sizeof(int[6]));
  const float floats[] = {1, 1, .5f, 2.5f, 100, 0x1p-149f, -0.f, INFINITY, -INFINITY, INFINITY};
  assert_memory_equal(tensor->float_val, floats, sizeof floats);
  assert_true(isnan(tensor->float_val[SP_LENGTH(floats)]));
  assert_memory_equal(tensor->double_val, ((double[]){0.1, 0x1p-1074, 0x1p65}), sizeof(double[3]));
}

TEST(mistakes_are_refused_with_their_line_and_column) {
  static const char *const cases[][2] = {
      {"i: 1\r\n\r\n  }", "line 3, column 3: expected a field's name, but found '}'"},
      {"s: '\xc3\xa9' ?", "line 1, column 8"},
      {"list {\n i: 1\n", "line 3, column 1: expected a field's name or '}', but the text ends"},
      {"list < }", "'>'"},
      {"list: 1", "expected '{'"},
      {"i 1", "expected ':'"},
      {"i: [1]", "expected an integer"},
      {"i: 1.5", "expected an integer, but found '1.5'"},
      {"i: 08", "expected an integer"},
      {"i: 0x", "expected an integer"},
      {"i: 9223372036854775808", "must be from -9223372036854775808 to 9223372036854775807"},
      {"tensor { int_val: -2147483649 }", "must be from -2147483648"},
      {"tensor { uint64_val: 18446744073709551616 }", "must be from 0"},
      {"tensor { uint32_val: -1 }", "must be from 0"},
      {"f: 1,5", "found '5'"},
      {"f: 1.2.3", "expected a number"},
      {"f: 0x1p3", "decimal"},
      {"b: 2", "from 0 to 1"},
      {"b: yes", "true or false"},
      {"type: DT_FLAOT", "a value of DataType, but found 'DT_FLAOT'"},
      {"s: x", "quoted string"},
      {"s: \xe2\x80\x9cx\xe2\x80\x9d", "use only ASCII"},
      {"s: 'x\n'", "no closing quote"},
      {"s: 'x\\", "no closing quote"},
      {"s: 'C:\\data'", "column 7: invalid escape"},
      {"s: '\\400'", "invalid escape"},
      {"s: '\\u12'", "invalid escape"},
      {"s: '\\ud83d'", "invalid escape"},
      {"s: '\\U00110000'", "invalid escape"},
      {"placeholder: 'a\\0b'", "zero byte"},
      {"list { i: [1 2] }", "',' or ']'"},
      {"list { i: [1,] }", "expected an integer"},
      {"i: 1 i: 2", "AttrValue.i appears twice"},
      {"i: 1 tensor {}", "both 'i' and 'tensor'"},
      {"unknown: }", "expected a value"},
      {"[a.b {", "then ']'"},
  };
  Sp__AttrValue *value;
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_fails(try_parse(&sp__attr_value__descriptor, cases[i][0], &value), SP_DATA_LOSS,
                 cases[i][1]);
}

TEST(a_map_entry_without_a_value_gets_an_empty_one) {
  Sp__NodeDef *node;
  assert_ok(try_parse(&sp__node_def__descriptor, "attr { key: 'a' }", &node));
  assert_int_equal(node->attr[0]->value->value_case, SP__ATTR_VALUE__VALUE__NOT_SET);
}

TEST(an_asset_written_out_inside_an_any_is_serialised) {
  Sp__Any *any;
  assert_ok(try_parse(&sp__any__descriptor,
                      "[type.googleapis.com/tensorflow.AssetFileDef] { filename: 'v' }", &any));
  assert_string_equal(any->type_url, "type.googleapis.com/tensorflow.AssetFileDef");
  assert_bytes_equal(sp_proto_bytes(any->value), BYTES("\x12\x01v"));
}

static const char *repeated(const char *first, const char *second, int count) {
  sp_text text = {0};
  for (int i = 0; i < 2 * count; i++) sp_text_format(&text, "%s", i < count ? first : second);
  const char *copy = sp_arena_string(test_arena(), text.data, text.size);
  sp_text_free(&text);
  return copy;
}

TEST(nesting_is_allowed_up_to_the_limit_and_no_further) {
  const ProtobufCMessageDescriptor *descriptor = &sp__tensor_proto__descriptor;
  Sp__TensorProto *tensor;
  assert_ok(try_parse(descriptor, repeated("a {", "}", 100), &tensor));
  assert_fails(try_parse(descriptor, repeated("a {", "}", 101), &tensor), SP_DATA_LOSS, "of 100");
  assert_fails(try_parse(descriptor, repeated("a:[{", "", 50000), &tensor), SP_DATA_LOSS, "of 100");
}

TEST(long_lists_keep_every_item) {
  enum { COUNT = 50000 };
  Sp__TensorProto *tensor = tensor_of(repeated("int64_val: 1 ", "int64_val: [2] ", COUNT));
  assert_int_equal(tensor->n_int64_val, 2 * COUNT);
  for (int i = 0; i < 2 * COUNT; i++) assert_int_equal(tensor->int64_val[i], 1 + i / COUNT);
}

static int compare_entries(const void *a, const void *b) {
  sp_bytes x = encoded(*(void *const *)a), y = encoded(*(void *const *)b);
  return x.size == y.size ? __builtin_memcmp(x.data, y.data, x.size) : x.size < y.size ? -1 : 1;
}

// Drops unknown fields and sorts maps, in which the two formats may differ.
static void normalise(ProtobufCMessage *message) {
  message->n_unknown_fields = 0;
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    void *member = sp_field_member(message, field),
         *quantifier = sp_field_quantifier(message, field);
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    if (sp_field_is_list(field)) {
      ProtobufCMessage **items = *(ProtobufCMessage ***)member;
      size_t count = *(size_t *)quantifier;
      for (size_t k = 0; k < count; k++) normalise(items[k]);
      if (count && sp_field_named(field->descriptor, sp_bytes_of("key")))
        qsort(items, count, sizeof *items, compare_entries);
    } else if (sp_field_in_oneof(field) ? *(uint32_t *)quantifier == field->id
                                        : !!*(void **)member) {
      normalise(*(ProtobufCMessage **)member);
    }
  }
}

TEST(a_graph_from_tensorflow_reads_alike_as_text_and_as_binary) {
  ProtobufCMessage *text, *binary;
  assert_ok(sp_proto_parse_text(&sp__graph_def__descriptor,
                                file_content(FIXTURE("models/graph.pbtxt")), test_arena(), &text));
  assert_ok(sp_proto_decode(&sp__graph_def__descriptor, file_content(FIXTURE("models/graph.pb")),
                            test_arena(), &binary));
  assert_int_equal(((Sp__GraphDef *)text)->library->n_function, 3);
  normalise(text);
  normalise(binary);
  assert_bytes_equal(encoded(text), encoded(binary));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_spelling_of_a_message_means_the_same),
      cmocka_unit_test(strings_resolve_every_escape_and_join),
      cmocka_unit_test(numbers_reach_the_ends_of_their_types),
      cmocka_unit_test(mistakes_are_refused_with_their_line_and_column),
      cmocka_unit_test(a_map_entry_without_a_value_gets_an_empty_one),
      cmocka_unit_test(an_asset_written_out_inside_an_any_is_serialised),
      cmocka_unit_test(nesting_is_allowed_up_to_the_limit_and_no_further),
      cmocka_unit_test(long_lists_keep_every_item),
      cmocka_unit_test(a_graph_from_tensorflow_reads_alike_as_text_and_as_binary),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
