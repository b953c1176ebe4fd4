#include "ir/builder.h"

#include "eval/eval.h"
#include "support/programs.h"

static sp_builder new_builder(void) {
  sp_builder b = {.fold = sp_fold};
  assert_ok(sp_program_create(2, &b.program));
  return b;
}

TEST(small_constants_fold_and_large_fills_stay_recipes) {
  sp_builder b = new_builder();
  sp_value sum = sp_add(&b, sp_iota(&b, &SP_TYPE(SP_I32, 3), 0), sp_int_scalar(&b, SP_I32, 10));
  assert_int_equal(sum->op, SP_OP_CONSTANT);
  assert_tensor_is(sum->value, "i32[3] [10, 11, 12]");

  sp_type huge = SP_TYPE(SP_F32, 1 << 18, 1 << 18);
  sp_value sixes = sp_mul(&b, sp_full(&b, &huge, 2), sp_full(&b, &huge, 3));
  assert_int_equal(sixes->op, SP_OP_BROADCAST);
  assert_true(sp_tensor_real(sixes->operands[0]->value, 0) == 6);
  assert_ok(b.status);
  sp_program_free(b.program);
}

TEST(a_shape_pins_only_the_arguments_that_it_depends_on) {
  sp_tensor *arguments[] = {parse_tensor("i32[] 4"), parse_tensor("i32[] 5")};
  bool pinned[2] = {0};
  sp_builder b = new_builder();
  b.arguments = arguments;
  b.pinned = pinned;
  sp_value x = sp_parameter(&b, &SP_SCALAR(SP_I32)), y = sp_parameter(&b, &SP_SCALAR(SP_I32));
  sp_add(&b, x, y);
  assert_false(pinned[0] || pinned[1]);
  assert_tensor_is(sp_require_constant(&b, sp_mul(&b, y, y), "the size"), "i32[] 25");
  assert_true(!pinned[0] && pinned[1]);

  assert_null(sp_require_constant(&b, sp_add(&b, x, sp_replica_id(&b)), "the size"));
  assert_fails(b.status, SP_INVALID_ARGUMENT, "the size must be known");
  sp_program_free(b.program);
  sp_tensor_release_all(arguments, 2);
}

TEST(the_first_error_is_kept) {
  sp_builder b = new_builder();
  sp_value x = sp_parameter(&b, &SP_TYPE(SP_F32, 2, 3)), y = sp_parameter(&b, &SP_TYPE(SP_F32, 4));
  sp_value bad = sp_add(&b, x, y);
  sp_yield(&b, sp_dot(&b, sp_transpose(&b, bad, (int[]){1, 0}), bad, false, false));
  assert_fails(b.status, SP_INVALID_ARGUMENT, "float32[2,3] and float32[4]");
  sp_program_free(b.program);
}

TEST(transposes_cancel_and_fold_into_products) {
  sp_builder b = new_builder();
  const int swap[] = {1, 0}, rotate[] = {1, 2, 0};
  sp_value x = sp_parameter(&b, &SP_TYPE(SP_F32, 2, 3)),
           cube = sp_parameter(&b, &SP_TYPE(SP_F32, 2, 3, 4));
  assert_ptr_equal(
      sp_transpose(&b, sp_transpose(&b, sp_transpose(&b, cube, rotate), rotate), rotate), cube);
  sp_value gram = sp_dot(&b, sp_transpose(&b, x, swap), x, false, false);
  assert_true(gram->operands[0] == x && gram->attrs.transpose_a && !gram->attrs.transpose_b);
  assert_ok(b.status);
  sp_program_free(b.program);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(small_constants_fold_and_large_fills_stay_recipes),
      cmocka_unit_test(a_shape_pins_only_the_arguments_that_it_depends_on),
      cmocka_unit_test(the_first_error_is_kept),
      cmocka_unit_test(transposes_cancel_and_fold_into_products),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
