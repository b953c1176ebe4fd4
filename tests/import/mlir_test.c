// The MLIR reader, seen through the GraphDef that it makes. Conformance cases run such graphs.
#include "import/mlir/mlir.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "graph/tensor_proto.h"
#include "import/importer.h"
#include "proto/decode.h"
#include "support/files.h"

#define CASE(name) TESTS_FOLDER "/conformance/cases/mlir/" name "/program.mlir"
// The ops start at line 2, column 1.
#define MAIN(ops) "func.func @main(%x: tensor<2xf32>) {\n" ops "\nreturn\n}"
#define CONSTANT(value) MAIN("%c = arith.constant " value)

static void free_model(void *model) { sp_model_free(model); }

static sp_status *try_load(sp_bytes text, sp_model **out) {
  SP_TRY(sp_model_load(write_scratch("program.mlir", text), NULL, out));
  assert_true(sp_arena_defer(test_arena(), free_model, *out));
  return NULL;
}

static const sp_model *load(const char *text) {
  sp_model *model = NULL;
  assert_ok(try_load(sp_bytes_of(text), &model));
  return model;
}

// The first node with that op, or NULL.
static const Sp__NodeDef *find_op(const sp_model *model, const char *op) {
  for (size_t i = 0; i < model->graph->n_node; i++)
    if (!strcmp(model->graph->node[i]->op, op)) return model->graph->node[i];
  return NULL;
}

static const Sp__AttrValue *attr_of(const sp_model *model, const char *op, const char *name) {
  const Sp__NodeDef *node = find_op(model, op);
  assert_non_null(node);
  const Sp__AttrValue *value = sp_lookup_attr(node->attr, node->n_attr, sp_bytes_of(name), NULL);
  assert_non_null(value);
  return value;
}

static sp_bytes encoded(const sp_model *model) {
  sp_bytes bytes;
  assert_ok(sp_proto_encode(model->graph, test_arena(), &bytes));
  return bytes;
}

TEST(errors_give_their_line_and_column) {
  static const struct {
    const char *text, *mention;
  } cases[] = {
      {MAIN("\"tf.Neg\"(%y)"), "line 2, column 10: %y is not defined"},
      {MAIN("\"tf.Neg\"(%x#1)"), "line 2, column 10: %x has 1 values, so it has no #1"},
      {MAIN("%x = arith.constant 1"), "line 2, column 1: %x is defined twice"},
      {MAIN("%y:2 = arith.constant 1"), "line 2, column 8: this op has 1 results"},
      {MAIN("tf.Neg(%x)"), "line 2, column 1: write this op's name in quotes"},
      {MAIN("\"tf.Neg(%x)"), "line 2, column 1: this string does not end"},
      {MAIN("\"tf.N\\eg\"(%x)"), "line 2, column 6: an escape must be"},
      {MAIN("\"tf.Neg\"(%x) : () -> ()"), "line 2, column 1: this op has 1 operands"},
      {MAIN("\"tf.Neg\"(%x) : (tensor<2xi32>) -> ()"), "operand 0 was defined with another type"},
      {MAIN("\"tf.Neg\"(%x) : (tensor<2xf32>) -> ()"),
       "line 2, column 1: Neg cannot have 0 results"},
      {MAIN("\"tf.Neg\"(%x) : (tensor<2xfloat>)"), "column 26: expected a type, but found 'float'"},
      {MAIN("\"tf.Neg\"(%x) : (!t)"), "column 17: the type alias !t is not defined"},
      {MAIN("\"tf.NoOp\"() {a = #b}"), "column 18: the attribute alias #b is not defined"},
      {MAIN("\"tf.NoOp\"() {a = \"tfdtype$DT_X\"}"), "no data type 'DT_X'"},
      {MAIN("\"tf.Pack\"(%x) {axis = 1.5} : (tensor<2xf32>) -> tensor<*xf32>"),
       "line 2, column 23: the attribute 'axis' of Pack must be of kind int"},
      {MAIN("\"tf.IfRegion\"() ({}, {}) : () -> ()"), "must end with tf.Yield"},
      {CONSTANT("dense<[1, 2, 3]> : tensor<2xi32>"), "column 27: this list must have 2 items"},
      {CONSTANT("dense<[[1], [2]]> : tensor<2x2xi32>"), "column 28: this list must have 2 items"},
      {CONSTANT("dense<[1]> : tensor<99999999999xi32>"), "must have 99999999999 elements"},
      {CONSTANT("dense<256> : tensor<i8>"), "column 27: this number is not a value of type int8"},
      {CONSTANT("dense<-1> : tensor<ui8>"), "not a value of type uint8"},
      {CONSTANT("dense<1.5> : tensor<i32>"), "not a value of type int32"},
      {CONSTANT("dense<1> : tensor<?xi32>"), "must have a static shape"},
      {CONSTANT("dense<\"0x0102\"> : tensor<2xi32>"), "2 bytes, but their type takes 8"},
      {CONSTANT("18446744073709551616"), "does not fit in 64 bits"},
      {"module {\r\n\r\n  func.func @main(",
       "line 3, column 19: expected a type, but the text ends"},
      {"module {}\n// -----\n" MAIN("?"), "line 4, column 1: expected an op, but found '?'"},
      {MAIN("") "\n" MAIN(""), "line 5, column 1: two functions are named @main"},
      {"func.func private @declared(tensor<f32>)", "no function with a body"},
  };
  sp_model *model;
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_fails(try_load(sp_bytes_of(cases[i].text), &model), SP_DATA_LOSS, cases[i].mention);
}

TEST(what_a_graph_cannot_express_is_unimplemented) {
  sp_model *model;
  assert_fails(try_load(BYTES(MAIN("tf_device.replicate {n = 2} {}")), &model), SP_UNIMPLEMENTED,
               "line 2, column 1: the op tf_device.replicate is not supported");
  assert_fails(try_load(BYTES(MAIN("\"cf.br\"()[^next] : () -> ()")), &model), SP_UNIMPLEMENTED,
               "branches between blocks");
}

TEST(deep_nesting_is_refused) {
  static const char *const shapes[][2] = {{"module attributes {a = ", "["},
                                          {"module attributes ", "{a = "},
                                          {"!t = ", "tensor<"},
                                          {"!t = ", "("},
                                          {"", "module {"}};
  for (int i = 0; i < SP_LENGTH(shapes); i++) {
    sp_text text = {0};
    sp_text_format(&text, "%s", shapes[i][0]);
    for (int level = 0; level < 100000; level++) sp_text_format(&text, "%s", shapes[i][1]);
    sp_model *model;
    assert_fails(try_load((sp_bytes){text.data, text.size}, &model), SP_DATA_LOSS,
                 "more than 100 deep");
    sp_text_free(&text);
  }
}

TEST(what_is_written_once_cannot_multiply_without_limit) {
  static const struct {
    const char *before, *item, *after, *use;
  } cases[] = {
      {"!t = () -> (", "i1,", "i1)\nfunc @main() {\n", "\"a\"() : !t\n"},
      {"#a = [", "1,", "1]\nfunc @main() {\n", "\"a\"() {_a = #a} : () -> ()\n"},
      {"#a = \"", "name", "\"\nfunc @main() {\n", "\"a\"() {device = #a} : () -> ()\n"},
      {"#a = dense<\"0x", "0102", "\"> : tensor<20000xi16>\nfunc @main() {\n", "constant #a\n"},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++) {
    sp_text text = {0};
    sp_text_format(&text, "%s", cases[i].before);
    for (int n = 0; n < 20000; n++) sp_text_format(&text, "%s", cases[i].item);
    sp_text_format(&text, "%s", cases[i].after);
    for (int n = 0; n < 3000; n++) sp_text_format(&text, "%s", cases[i].use);
    sp_text_format(&text, "return }");
    sp_model *model;
    assert_fails(try_load((sp_bytes){text.data, text.size}, &model), SP_RESOURCE_EXHAUSTED,
                 "512 times its size");
    sp_text_free(&text);
  }
}

TEST(each_spelling_of_a_constant_gives_its_bytes) {
  const struct {
    const char *text;
    sp_bytes bytes;
  } cases[] = {
      {CONSTANT("dense<-2> : tensor<2xi8>"), BYTES("\xfe\xfe")},
      {CONSTANT("dense<\"0xFE\"> : tensor<2xi8>"), BYTES("\xfe\xfe")},
      {CONSTANT("dense<[255, -128]> : tensor<2xi8>"), BYTES("\xff\x80")},
      {CONSTANT("dense<[1.0, 0xFF80]> : tensor<2xbf16>"), BYTES("\x80\x3f\x80\xff")},
      {CONSTANT("dense<\"0x0501\"> : tensor<9xi1>"), BYTES("\1\0\1\0\0\0\0\0\1")},
      {CONSTANT("dense<\"0x010001\"> : tensor<3xi1>"), BYTES("\1\0\1")},
      {CONSTANT("dense<\"0xFF\"> : tensor<9xi1>"), BYTES("\1\1\1\1\1\1\1\1\1")},
      {CONSTANT("dense<> : tensor<0x3xf32>"), BYTES("")},
      {CONSTANT("-2.0e+0 : f32"), BYTES("\0\0\0\xc0")},
      {CONSTANT("\"tftensor$dtype: DT_INT16 int_val: 258\""), BYTES("\2\1")},
      // The digits spell "tftensor$dtype:4 int_val:7".
      {CONSTANT(
           "#tf_type<tensor_proto : \"0x746674656E736F722464747970653A3420696E745F76616C3A37\">"
           " : tensor<ui8>"),
       BYTES("\7")},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++) {
    sp_tensor *tensor;
    assert_ok(
        sp_tensor_from_proto(attr_of(load(cases[i].text), "Const", "value")->tensor, &tensor));
    assert_true(sp_arena_hold_tensor(test_arena(), tensor));
    sp_bytes got = {tensor->data, sp_type_bytes(&tensor->type)};
    assert_bytes_equal(got, cases[i].bytes);
  }
}

TEST(types_outrank_stale_attributes_and_segments_divide_lists) {
  const sp_model *model =
      load(MAIN("%i = \"tf.Cast\"(%x) {SrcT = i64} : (tensor<2xf32>) -> tensor<2xi32>\n"
                "\"tf.BatchFunction\"(%x, %i, %i) {operandSegmentSizes = array<i32: 1, 2>}"
                " : (tensor<2xf32>, tensor<2xi32>, tensor<2xi32>) -> ()\n"
                "\"tf.InfeedDequeueTuple\"() : () -> (tensor<?x5xf32>, tensor<*xi1>)"));
  assert_int_equal(attr_of(model, "Cast", "SrcT")->type, SP_F32);
  assert_int_equal(attr_of(model, "BatchFunction", "Tin")->list->n_type, 1);
  assert_int_equal(attr_of(model, "BatchFunction", "Tcaptured")->list->n_type, 2);
  const Sp__AttrValue__ListValue *shapes = attr_of(model, "InfeedDequeueTuple", "shapes")->list;
  assert_int_equal(shapes->n_shape, 2);
  assert_int_equal(shapes->shape[0]->dim[0]->size, -1);
  assert_int_equal(shapes->shape[0]->dim[1]->size, 5);
  assert_true(shapes->shape[1]->unknown_rank);
}

TEST(older_spellings_of_lists_are_read) {
  const sp_model *model = load(MAIN(
      "\"tf.BatchFunction\"(%x, %x, %x) {operand_segment_sizes = dense<[1, 2]> : vector<2xi32>,"
      " allowed_batch_sizes, _unused = vector<2x[4]xf32>}"
      " : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> ()"));
  assert_int_equal(attr_of(model, "BatchFunction", "Tin")->list->n_type, 1);
  assert_int_equal(attr_of(model, "BatchFunction", "Tcaptured")->list->n_type, 2);
  assert_int_equal(attr_of(model, "BatchFunction", "allowed_batch_sizes")->list->n_i, 0);
}

TEST(a_next_iteration_takes_the_operand_of_its_sink) {
  const sp_model *model = load(MAIN(
      "tf_executor.graph {\n"
      "%next, %token, %c0 = tf_executor.NextIteration.Source : tensor<2xf32>\n"
      "%in:2 = tf_executor.Enter %x frame \"f\" parallel_iterations 3 constant : tensor<2xf32>\n"
      "%merged:3 = tf_executor.Merge %in#0, %next : tensor<2xf32>\n"
      "%c1 = tf_executor.ControlTrigger %merged#2 {}\n"
      "tf_executor.NextIteration.Sink [%token] %merged#0, %c1 : tensor<2xf32>\n}"));
  const Sp__NodeDef *next = find_op(model, "NextIteration");
  assert_int_equal(next->n_input, 2);
  assert_string_equal(next->input[0], "line5/Merge:0");
  assert_string_equal(next->input[1], "^line6/ControlTrigger");
  assert_int_equal(attr_of(model, "Merge", "N")->i, 2);
  assert_int_equal(attr_of(model, "Enter", "parallel_iterations")->i, 3);
  assert_true(attr_of(model, "Enter", "is_constant")->b);
}

TEST(made_up_ops_and_elided_constants_load) {
  const sp_model *model = load(
      MAIN("%c = arith.constant dense_resource<__elided__> : tensor<9xf32>\n"
           "\"tf.opA\"() {a = #other.thing<(a) -> b>, b = [unit, {c}]} : () -> !other.type<1>"));
  assert_non_null(find_op(model, "opA"));
  assert_non_null(find_op(model, "ConstWithElidedValue"));
}

#define FUNCTION(head, op) "func.func " head "() {\n\"tf." op "\"() : () -> ()\nreturn\n}\n"

TEST(the_graph_is_main_or_else_the_first_public_function) {
  static const char *const texts[] = {
      FUNCTION("@f", "wrong") FUNCTION("@main", "right"),
      FUNCTION("private @f", "wrong") FUNCTION("@g", "right") FUNCTION("@h", "wrong"),
      FUNCTION("@f", "wrong") "// CHECK: @main(\n// -----\n" FUNCTION("@main", "right"),
      "// -----\n" FUNCTION("@f", "right") "// -----\n" FUNCTION("@f", "wrong"),
  };
  for (int i = 0; i < SP_LENGTH(texts); i++) assert_non_null(find_op(load(texts[i]), "right"));
}

TEST(line_ends_and_a_byte_order_mark_change_nothing) {
  sp_bytes original = file_content(CASE("selected_call"));
  sp_model *plain, *other;
  assert_ok(try_load(original, &plain));
  static const char *const line_ends[] = {"\r\n", "\r"};
  for (int i = 0; i < SP_LENGTH(line_ends); i++) {
    sp_text text = {0};
    sp_text_format(&text, "\xef\xbb\xbf");
    for (const char *c = original.data; c < original.data + original.size; c++)
      sp_text_append(&text, *c == '\n' ? line_ends[i] : c, *c == '\n' ? strlen(line_ends[i]) : 1);
    assert_ok(try_load((sp_bytes){text.data, text.size}, &other));
    assert_bytes_equal(encoded(other), encoded(plain));
    sp_text_free(&text);
  }
}

// Copies one token over another. Unlike damage to bytes, that often gets past the parser.
static sp_bytes with_swapped_token(sp_bytes text, test_random *random, sp_arena *arena) {
  static const char sigils[] = "%%%!\"@";
  char sigil = sigils[random_between(random, 0, sizeof sigils - 2)];
  sp_bytes tokens[2];
  for (int i = 0; i < 2; i++) {
    size_t first = (size_t)random_between(random, 0, (int64_t)text.size - 1), end;
    while (first + 1 < text.size && text.data[first] != sigil) first++;
    for (end = first + 1; end < text.size && !strchr(" ,()>\n", text.data[end]);) end++;
    tokens[i] = (sp_bytes){text.data + first, end - first};
  }
  const char *rest = tokens[0].data + tokens[0].size;
  return sp_bytes_of(sp_arena_format(arena, "%.*s%.*s%.*s", (int)(tokens[0].data - text.data),
                                     text.data, (int)tokens[1].size, tokens[1].data,
                                     (int)(text.data + text.size - rest), rest));
}

// Encoding follows every pointer.
static bool loads(sp_bytes text) {
  sp_model model = {0};
  sp_status *status = sp_import_mlir(&model, text);
  bool loaded = !status;
  if (loaded) {
    sp_bytes bytes;
    assert_ok(sp_proto_encode(model.graph, &model.arena, &bytes));
  } else {
    assert_non_null(strstr(sp_status_message(status), ", column "));
  }
  sp_status_free(status);
  sp_arena_free(&model.arena);
  return loaded;
}

TEST(mutated_programs_load_or_are_refused) {
  static const char *const paths[] = {CASE("generic_form"),
                                      CASE("interleaved_cluster"),
                                      CASE("device_regions"),
                                      CASE("effects_in_regions"),
                                      CASE("executor_islands"),
                                      CASE("constants"),
                                      CASE("segments"),
                                      CASE("variables"),
                                      CASE("nested_control_flow"),
                                      CASE("dataflow")};
  for (int i = 0; i < SP_LENGTH(paths); i++) {
    sp_bytes original = file_content(paths[i]);
    test_random random = {original.size};
    int rounds = fuzz_rounds(100), loaded = 0;
    for (int round = 0; round < rounds; round++) {
      sp_arena scratch = {0};
      loaded += loads((round % 2 ? mutated : with_swapped_token)(original, &random, &scratch));
      sp_arena_free(&scratch);
    }
    assert_in_range(loaded, 1, rounds - 1);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(errors_give_their_line_and_column),
      cmocka_unit_test(what_a_graph_cannot_express_is_unimplemented),
      cmocka_unit_test(deep_nesting_is_refused),
      cmocka_unit_test(what_is_written_once_cannot_multiply_without_limit),
      cmocka_unit_test(each_spelling_of_a_constant_gives_its_bytes),
      cmocka_unit_test(types_outrank_stale_attributes_and_segments_divide_lists),
      cmocka_unit_test(older_spellings_of_lists_are_read),
      cmocka_unit_test(a_next_iteration_takes_the_operand_of_its_sink),
      cmocka_unit_test(made_up_ops_and_elided_constants_load),
      cmocka_unit_test(the_graph_is_main_or_else_the_first_public_function),
      cmocka_unit_test(line_ends_and_a_byte_order_mark_change_nothing),
      cmocka_unit_test(mutated_programs_load_or_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
