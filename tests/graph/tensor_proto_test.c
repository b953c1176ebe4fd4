#include "graph/tensor_proto.h"

#include <string.h>

#include "base/numbers.h"
#include "proto/decode.h"
#include "proto/graph.pb-c.h"
#include "support/files.h"
#include "support/samples.h"

static sp_status *try_tensor(const char *text, sp_tensor **out) {
  Sp__TensorProto *proto;
  assert_ok(
      sp_proto_parse_text(&sp__tensor_proto__descriptor, sp_bytes_of(text), test_arena(), &proto));
  return sp_tensor_from_proto(proto, out);
}

static void assert_gives(const char *text, sp_type type, const void *data) {
  sp_tensor *got, *want;
  assert_ok(try_tensor(text, &got));
  assert_ok(sp_tensor_create_from(&type, data, &want));
  assert_true(sp_tensor_equal(got, want));
  sp_tensor_release(got);
  sp_tensor_release(want);
}

#define FIVE " tensor_shape { dim { size: 5 } } "

TEST(constants_of_every_type_from_tensorflow_have_their_values) {
  Sp__GraphDef *graph;
  assert_ok(sp_proto_decode(&sp__graph_def__descriptor, file_content(FIXTURE("models/graph.pb")),
                            test_arena(), &graph));
  int checked = 0;
  for (size_t i = 0; i < graph->n_node; i++) {
    const Sp__NodeDef *node = graph->node[i];
    sp_dtype dtype = sp_dtype_named(node->name, strcspn(node->name, "_"));
    for (size_t k = 0; dtype && k < node->n_attr; k++) {
      if (strcmp(node->attr[k]->key, "value") != 0) continue;
      sp_tensor *tensor;
      assert_ok(sp_tensor_from_proto(node->attr[k]->value->tensor, &tensor));
      assert_is_sample(tensor, dtype, strstr(node->name, "_splat") ? 2 : -1);
      sp_tensor_release(tensor);
      checked++;
    }
  }
  assert_int_equal(checked, 2 * 15);
}

TEST(a_short_list_repeats_its_last_value) {
  assert_gives("dtype: DT_INT8" FIVE "int_val: [1, -2]", SP_TYPE(SP_I8, 5),
               (int8_t[]){1, -2, -2, -2, -2});
  assert_gives("dtype: DT_COMPLEX64 tensor_shape { dim { size: 3 } } scomplex_val: [1, 2, 3, 4]",
               SP_TYPE(SP_C64, 3), (float[]){1, 2, 3, 4, 3, 4});
  assert_gives("dtype: DT_STRING tensor_shape { dim { size: 3 } } string_val: ['a', 'bc']",
               SP_TYPE(SP_STRING, 3), (sp_bytes[]){BYTES("a"), BYTES("bc"), BYTES("bc")});
}

TEST(an_empty_list_means_zeros) {
  assert_gives("dtype: DT_DOUBLE" FIVE, SP_TYPE(SP_F64, 5), (double[5]){0});
  assert_gives("dtype: DT_STRING", SP_SCALAR(SP_STRING), &BYTES(""));
}

TEST(values_beyond_the_shape_are_ignored_as_in_tensorflow) {
  assert_gives("dtype: DT_FLOAT float_val: [1, 2]", SP_SCALAR(SP_F32), &(float){1});
  assert_gives("dtype: DT_FLOAT tensor_shape { dim {} } float_val: 1", SP_TYPE(SP_F32, 0), "");
}

TEST(content_holds_strings_and_bools_too) {
  assert_gives("dtype: DT_STRING tensor_shape { dim { size: 2 } } tensor_content: '\\1\\2xyz'",
               SP_TYPE(SP_STRING, 2), (sp_bytes[]){BYTES("x"), BYTES("yz")});
  assert_gives("dtype: DT_BOOL" FIVE "tensor_content: '\\0\\1\\2\\377\\0'", SP_TYPE(SP_BOOL, 5),
               (uint8_t[]){0, 1, 1, 1, 0});
}

TEST(impossible_tensors_are_refused) {
  static const struct {
    const char *text;
    sp_code code;
    const char *mention;
  } cases[] = {
      {"", SP_INVALID_ARGUMENT, "missing"},
      {"dtype: DT_COMPLEX128", SP_UNIMPLEMENTED, "DT_COMPLEX128"},
      {"dtype: -7", SP_UNIMPLEMENTED, "-7"},
      {"dtype: DT_VARIANT", SP_UNIMPLEMENTED, "variant"},
      {"dtype: DT_FLOAT tensor_content: 'abc'", SP_INVALID_ARGUMENT, "3 bytes"},
      {"dtype: DT_STRING tensor_content: '\\5abc'", SP_INVALID_ARGUMENT, "strings"},
      {"dtype: DT_FLOAT tensor_shape { dim { size: 0x10000000000 } } tensor_content: 'a'",
       SP_INVALID_ARGUMENT, "1 bytes"},
      {"dtype: DT_STRING tensor_shape { dim { size: 0x10000000000 } } tensor_content: 'a'",
       SP_INVALID_ARGUMENT, "strings"},
      {"dtype: DT_COMPLEX64 scomplex_val: 1", SP_INVALID_ARGUMENT, "pairs"},
      {"dtype: DT_FLOAT tensor_shape { unknown_rank: true }", SP_INVALID_ARGUMENT, "rank"},
      {"dtype: DT_FLOAT tensor_shape { dim { size: -1 } }", SP_INVALID_ARGUMENT, "negative"},
      {"dtype: DT_FLOAT tensor_shape { dim [{},{},{},{},{},{},{},{},{},{},{},{},{}] }",
       SP_INVALID_ARGUMENT, "rank 13"},
      {"dtype: DT_FLOAT tensor_shape { dim [{size: 0x100000000}, {size: 0x100000000}] }",
       SP_RESOURCE_EXHAUSTED, "limit"},
  };
  sp_tensor *tensor;
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_fails(try_tensor(cases[i].text, &tensor), cases[i].code, cases[i].mention);
}

TEST(shapes_keep_what_is_unknown) {
  static const char *const cases[][2] = {
      {"", "[]"}, {"unknown_rank: true", "[...]"}, {"dim [{size: -1}, {}, {size: 3}]", "[?,0,3]"}};
  for (int i = 0; i < SP_LENGTH(cases); i++) {
    Sp__TensorShapeProto *proto;
    sp_shape shape;
    assert_ok(sp_proto_parse_text(&sp__tensor_shape_proto__descriptor, sp_bytes_of(cases[i][0]),
                                  test_arena(), &proto));
    assert_ok(sp_shape_from_proto(proto, &shape));
    sp_label label = sp_shape_text(&shape);
    assert_string_equal(label.text, cases[i][1]);
  }
}

TEST(a_reference_type_gives_its_element_type) {
  sp_dtype dtype;
  assert_ok(sp_dtype_from_proto(SP__DATA_TYPE__DT_INT64_REF, &dtype));
  assert_int_equal(dtype, SP_I64);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(constants_of_every_type_from_tensorflow_have_their_values),
      cmocka_unit_test(a_short_list_repeats_its_last_value),
      cmocka_unit_test(an_empty_list_means_zeros),
      cmocka_unit_test(values_beyond_the_shape_are_ignored_as_in_tensorflow),
      cmocka_unit_test(content_holds_strings_and_bools_too),
      cmocka_unit_test(impossible_tensors_are_refused),
      cmocka_unit_test(shapes_keep_what_is_unknown),
      cmocka_unit_test(a_reference_type_gives_its_element_type),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
