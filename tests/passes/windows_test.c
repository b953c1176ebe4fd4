// Padding, cropping and gates around windows, against the evaluator's answer for the original.
#include "base/text.h"
#include "passes/passes.h"
#include "support/engine.h"

// Returns the simplified program, which gave the same results.
static test_program simplified(const char *text) {
  test_program test = with_arguments(text, 0, false);
  sp_tensor **want = reference_results(&test);
  assert_ok(sp_optimise(test.program, (sp_settings){0}));
  sp_tensor **got = reference_results(&test);
  assert_same_results(&test, got, want);
  free_tensors(got, test.result_count);
  free_tensors(want, test.result_count);
  return test;
}

TEST(only_a_margin_of_zeros_moves_into_a_convolution) {
  static const struct {
    const char *fill, *lattice;
    int channels, pads, slices; // The last two remain.
  } cases[] = {
      {"0", "start=[0,0,0,0]", 3, 0, 0}, {"0", "start=[0,4,1,0]", 3, 0, 0},
      {"1", "start=[0,1,1,0]", 3, 1, 0}, {"0", "start=[0,0,0,0] step=[1,2,1,1]", 3, 1, 1},
      {"0", "start=[0,1,1,1]", 4, 1, 1},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    sp_text text = {0};
    int c = cases[i].channels;
    sp_text_format(
        &text,
        "func main(%%x: f32[2,5,6,3], %%w: f32[3,3,%d,4]) {\n"
        "  %%fill: f32[] = constant %s\n"
        "  %%wide: f32[2,9,8,%d] = pad %%x, %%fill %s\n"
        "  %%y: f32[2,5,4,4] = conv %%wide, %%w window=[3,3] stride=[2,2] pad=[1,0]\n"
        "  %%dw: f32[3,3,%d,4] = conv_filter_grad %%wide, %%y window=[3,3] stride=[2,2]\n"
        "  %%g: f32[2,9,8,%d] = conv_input_grad %%y, %%w window=[3,3] stride=[2,2]\n"
        "  %%dx: f32[2,5,6,3] = slice %%g %s\n"
        "  return %%y, %%dw, %%dx\n"
        "}",
        c, cases[i].fill, c, cases[i].lattice, c, c, cases[i].lattice);
    test_program test = simplified(text.data);
    assert_int_equal(count_opcode(test.program, SP_OP_PAD), cases[i].pads);
    assert_int_equal(count_opcode(test.program, SP_OP_SLICE), cases[i].slices);
    free_test_program(&test);
    sp_text_free(&text);
  }
}

TEST(only_the_pooled_value_gates_a_gradient_before_it_is_spread) {
  static const struct {
    const char *forward, *backward, *test;
    sp_opcode last;
  } cases[] = {
      {"window=[2,2] stride=[2,2]", "window=[2,2] stride=[2,2]", "%zeros, %x", SP_OP_POOL_GRAD},
      {"window=[3,3] pad=[3,1]", "window=[3,3] pad=[3,1]", "%zeros, %x", SP_OP_POOL_GRAD},
      {"window=[1,1]", "window=[2,2] stride=[2,2]", "%zeros, %x", SP_OP_APPLY},
      {"window=[2,2]", "window=[2,2]", "%x, %zeros", SP_OP_APPLY},
      {"window=[2,2]", "window=[2,2]", "%zeros, %other", SP_OP_APPLY},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    sp_text text = {0};
    sp_text_format(&text,
                   "func main(%%x: f32[2,6,6,9], %%other: f32[2,6,6,9], %%dy: f32[2,3,3,9]) {\n"
                   "  %%zero: f32[] = constant 0  %%zeros: f32[2,6,6,9] = broadcast %%zero map=[]\n"
                   "  %%y: f32[2,3,3,9] = pool max %%x %s\n"
                   "  %%g: f32[2,6,6,9] = pool_grad max %%dy, %%x %s\n"
                   "  %%open = lt %s  %%dx = select %%open, %%g, %%zeros\n"
                   "  return %%dx, %%y\n"
                   "}",
                   cases[i].forward, cases[i].backward, cases[i].test);
    test_program test = simplified(text.data);
    assert_int_equal(test.program->body.results.items[0]->op, cases[i].last);
    free_test_program(&test);
    sp_text_free(&text);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_a_margin_of_zeros_moves_into_a_convolution),
      cmocka_unit_test(only_the_pooled_value_gates_a_gradient_before_it_is_spread),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
