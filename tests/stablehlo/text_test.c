// What the text must say, where running it on a CPU would not show the difference.
#include <stdlib.h>
#include <string.h>

#include "stablehlo/stablehlo.h"
#include "support/programs.h"

static char *printed(const char *source, const sp_stablehlo_options *options) {
  sp_program *program = parse_program(source);
  sp_text text = {0};
  assert_ok(sp_print_stablehlo(program, options, &text));
  sp_program_free(program);
  return text.data;
}

// `unwanted` may be NULL.
static void assert_says(const char *source, const char *wanted, const char *unwanted) {
  char *text = printed(source, NULL);
  if (!strstr(text, wanted) || (unwanted && strstr(text, unwanted))) fail_msg("%s", text);
  free(text);
}

TEST(a_module_names_its_replicas_donations_and_nodes) {
  char *text = printed("func main(%x: f32[2], %n: u8[]) replicas=3 {\n"
                       "  %unread = exp %x\n"
                       "  %y = neg %x from \"a\\\"\\x0a\\xc3\\xa9\"\n"
                       "  return %n, %y\n"
                       "}",
                       &(sp_stablehlo_options){"my \"step\"", (int[]){1, -1}, true});
  assert_string_equal(text,
                      "module @\"my \\22step\\22\" attributes {mhlo.num_partitions = 1 : i32, "
                      "mhlo.num_replicas = 3 : i32} {\n"
                      "  func.func public @main(%0: tensor<2xf32> {tf.aliasing_output = 1 : i32}, "
                      "%1: tensor<ui8>) -> (tensor<ui8>, tensor<2xf32>) {\n"
                      "    %2 = stablehlo.negate %0 : tensor<2xf32> loc(\"a\\22\\0A\\C3\\A9\")\n"
                      "    func.return %1, %2 : tensor<ui8>, tensor<2xf32>\n"
                      "  }\n"
                      "}\n");
  free(text);
}

TEST(float32_products_are_exact_unless_they_round) {
  assert_says("func main(%a: f32[2,2]) { %y = dot %a, %a  return %y }", "HIGHEST", NULL);
  assert_says("func main(%a: f32[1,1,1]) { %y = conv %a, %a window=[1]  return %y }", "HIGHEST",
              NULL);
  assert_says("func main(%a: f32[2,2]) { %y = dot %a, %a rounds  return %y }",
              "(tensor<2x2xbf16>, tensor<2x2xbf16>) -> tensor<2x2xf32>", "HIGHEST");
}

TEST(a_convolution_suits_cudnn_or_is_none) {
  assert_says("func main(%x: f32[1,8,1], %f: f32[3,1,1]) {\n"
              "  %y: f32[1,4,1] = conv %x, %f window=[3] stride=[2] pad=[1]  return %y }",
              "padding = dense<[[1, 1]]>", NULL);
  assert_says("func main(%a: i32[1,1,1]) { %y = conv %a, %a window=[1]  return %y }", "dot_general",
              "convolution");
}

TEST(the_largest_few_need_no_sort) {
  assert_says("func main(%x: f32[2,99]) { %order: i32[2,99] = argsort %x backwards\n"
              "  %top: i32[2,3] = slice %order start=[0,0]  return %top }",
              "chlo.top_k", "stablehlo.sort");
  assert_says("func main(%x: f32[2,99]) { %order: i32[2,99] = argsort %x backwards\n"
              "  %next: i32[2,3] = slice %order start=[0,1]  return %next }",
              "stablehlo.sort", "chlo.top_k");
}

TEST(integer_division_is_guarded_unless_the_divisor_is_known) {
  assert_says("func main(%x: i32[2]) { %y = div %x, %x  return %y }", "select", NULL);
  assert_says("func main(%x: i32[2]) { %d: i32[2] = constant [3, 0]  %y = div %x, %d  return %y }",
              "select", NULL);
  assert_says("func main(%x: i32[2]) { %d: i32[2] = constant [3, 1]  %y = div %x, %d  return %y }",
              "divide", "select");
}

TEST(a_host_call_is_a_custom_call) {
  assert_says("func main(%x: f32[2]) { %y: f32[0] = host_call %x index=7 has_effect  return %x }",
              "\"softpod.host_call\", backend_config = \"7\", has_side_effect = true", NULL);
}

TEST(strings_are_refused_by_node) {
  sp_program *program =
      parse_program("func main() { %s: string[] = constant \"a\" from \"label\"  return %s }");
  sp_text text = {0};
  assert_fails(sp_print_stablehlo(program, NULL, &text), SP_UNIMPLEMENTED, "node 'label'");
  sp_text_free(&text);
  sp_program_free(program);
}

// The text is the key of the cache on disk.
TEST(the_text_does_not_depend_on_the_ids_of_instructions) {
  for (uint64_t seed = 1; seed <= 100; seed++) {
    test_program test = random_program(seed);
    sp_text direct = {0};
    assert_ok(sp_print_stablehlo(test.program, NULL, &direct));
    char *source = print_program(test.program), *renumbered = printed(source, NULL);
    assert_string_equal(direct.data, renumbered);
    free(source);
    free(renumbered);
    sp_text_free(&direct);
    free_test_program(&test);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_module_names_its_replicas_donations_and_nodes),
      cmocka_unit_test(float32_products_are_exact_unless_they_round),
      cmocka_unit_test(a_convolution_suits_cudnn_or_is_none),
      cmocka_unit_test(the_largest_few_need_no_sort),
      cmocka_unit_test(integer_division_is_guarded_unless_the_divisor_is_known),
      cmocka_unit_test(a_host_call_is_a_custom_call),
      cmocka_unit_test(strings_are_refused_by_node),
      cmocka_unit_test(the_text_does_not_depend_on_the_ids_of_instructions),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
