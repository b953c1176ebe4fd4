// Products with everything that the engine folds into them.
#include <stdlib.h>

#include "base/numbers.h"
#include "ir/builder.h"
#include "support/engine.h"
#include "support/files.h"

enum { MOST_PARAMETERS = 24 };

typedef struct {
  test_random random;
  sp_builder b;
  bool shared[MOST_PARAMETERS];
} draft;

static int64_t pick(draft *d, int64_t low, int64_t high) {
  return random_between(&d->random, low, high);
}

static sp_value input(draft *d, sp_type type, bool shared) {
  d->shared[d->b.program->body.parameters.count] = shared;
  return sp_parameter(&d->b, &type);
}

// A parameter as it is, or seen through a view or a conversion.
static sp_value factor(draft *d, sp_type type, bool shared) {
  sp_builder *b = &d->b;
  int axis = (int)pick(d, 0, type.rank - 1), other = (int)pick(d, 0, type.rank - 1);
  sp_type stored = type;
  switch (pick(d, 0, 7)) {
  case 0: {
    int order[SP_MAX_RANK] = {0, 1, 2, 3};
    order[axis] = other;
    order[other] = axis;
    stored.dims[axis] = type.dims[other];
    stored.dims[other] = type.dims[axis];
    return sp_transpose(b, input(d, stored, shared), order);
  }
  case 1:
    stored.dims[axis] += 2;
    return sp_slice_axis(b, input(d, stored, shared), axis, pick(d, 0, 2), type.dims[axis]);
  case 2: stored.dims[axis] = 1; return sp_broadcast_to(b, input(d, stored, shared), &type);
  case 3: return sp_reverse(b, input(d, type, shared), 1u << axis);
  case 4: stored.dtype = SP_F32; return sp_convert(b, input(d, stored, shared), type.dtype);
  default: return input(d, type, shared);
  }
}

static sp_value random_dot(draft *d, sp_dtype dtype) {
  int rank = (int)sp_max_i64(2, pick(d, 0, 4));
  bool flip_a = pick(d, 0, 1), flip_b = pick(d, 0, 1);
  int64_t m = pick(d, 1, 20), n = pick(d, 1, 40), k = pick(d, 0, 20);
  sp_type a = {dtype, rank, {pick(d, 1, 3), pick(d, 1, 3)}}, b = a;
  a.dims[rank - 2 + flip_a] = m;
  b.dims[rank - 1 - flip_b] = n;
  a.dims[rank - 1 - flip_a] = b.dims[rank - 2 + flip_b] = k;
  sp_value left = factor(d, a, !pick(d, 0, 5));
  return sp_dot(&d->b, left, factor(d, b, pick(d, 0, 1)), flip_a, flip_b);
}

static sp_value random_conv(draft *d, sp_dtype dtype) {
  int64_t size = pick(d, 1, 3), side = pick(d, 1, 6), in = pick(d, 1, 5), out = pick(d, 1, 20);
  sp_window window = {{size, size}, {1, 1}, {1, 1}, {size / 2, size / 2}};
  sp_type x = SP_TYPE(dtype, 2, side, side, in), y = SP_TYPE(dtype, 2, side, side, out);
  sp_type filter = SP_TYPE(dtype, size, size, in, out);
  int64_t pass = pick(d, 0, 2);
  sp_value first = factor(d, pass == 1 ? y : x, !pick(d, 0, 5));
  sp_value second = factor(d, pass == 2 ? y : filter, pick(d, 0, 3) > pass);
  if (pass == 0) return sp_conv(&d->b, first, second, &window, 1, (int64_t[]){side, side});
  if (pass == 1) return sp_conv_input_grad(&d->b, first, second, &window, 1, &x);
  return sp_conv_filter_grad(&d->b, first, second, &window, 1, &filter);
}

// One number, a row, a column or a whole tensor, to combine with `x`.
static sp_value partner(draft *d, sp_value x) {
  sp_type type = x->type;
  int64_t kind = pick(d, 0, 5);
  if (kind == 0) return sp_full_like(&d->b, x, (double)pick(d, -1, 2));
  if (kind == 1) type.rank = 0;
  if (kind == 2) type = SP_TYPE(type.dtype, type.dims[type.rank - 1]);
  if (kind == 3) type.dims[type.rank - 1] = 1;
  return input(d, type, kind < 4 ? pick(d, 0, 7) : !pick(d, 0, 2));
}

static sp_value random_link(draft *d, sp_value x) {
  static const sp_function functions[] = {SP_FN_MUL, SP_FN_ADD, SP_FN_ADD,
                                          SP_FN_SUB, SP_FN_MAX, SP_FN_MIN};
  sp_builder *b = &d->b;
  int64_t kind = pick(d, 0, SP_LENGTH(functions) + 2) - SP_LENGTH(functions);
  sp_value zero = sp_full_like(b, x, 0);
  if (kind == 0) return sp_select(b, sp_less(b, zero, partner(d, x)), x, zero);
  if (kind == 1) {
    int64_t columns = pick(d, 0, 1) ? x->type.dims[x->type.rank - 1] : 1;
    return sp_reshape(b, x, &SP_TYPE(0, sp_type_elements(&x->type) / columns, columns));
  }
  if (kind == 2)
    return sp_transpose(b, x, x->type.rank == 4 ? (int[]){0, 2, 1, 3} : (int[]){1, 0, 2});
  sp_function function = functions[kind + SP_LENGTH(functions)];
  bool clamps = function == SP_FN_MAX || function == SP_FN_MIN;
  sp_value other =
      clamps && pick(d, 0, 3) ? sp_full_like(b, x, (double)pick(d, 0, 1)) : partner(d, x);
  return pick(d, 0, 1) ? sp_binary(b, function, x, other) : sp_binary(b, function, other, x);
}

static test_program with_random_arguments(draft *d, uint64_t seed) {
  assert_ok(d->b.status);
  sp_program *program = d->b.program;
  int replicas = program->replica_count;
  const sp_instrs *parameters = &program->body.parameters;
  program->steady_parameters = sp_arena_copy(&program->arena, d->shared, MOST_PARAMETERS, 1);
  test_program test = {seed, program, NULL, replicas * parameters->count,
                       replicas * program->body.results.count};
  test.arguments = calloc((size_t)test.argument_count, sizeof(sp_tensor *));
  for (int i = 0; i < test.argument_count; i++) {
    int parameter = i % parameters->count;
    test.arguments[i] = i != parameter && d->shared[parameter]
                            ? sp_tensor_retain(test.arguments[parameter])
                            : random_tensor(&d->random, &parameters->items[parameter]->type, 2);
  }
  return test;
}

static test_program random_product(uint64_t seed) {
  static const int32_t everyone[] = {0, 1, 2};
  draft d = {{seed}};
  int replicas = (int)pick(&d, 1, 3);
  assert_ok(sp_program_create(replicas, &d.b.program));
  d.b.rounds_products = !pick(&d, 0, 4);
  sp_dtype dtype = pick(&d, 0, 7) ? SP_F32 : pick(&d, 0, 2) ? SP_BF16 : SP_I32;
  sp_value x = pick(&d, 0, 2) ? random_dot(&d, dtype) : random_conv(&d, dtype);
  // Sums of bfloat16 would be exact, or rounded, depending on their order.
  if (dtype != SP_BF16 && !pick(&d, 0, 2))
    x = sp_all_reduce(&d.b, SP_FN_ADD, x, (sp_groups){1, replicas, everyone});
  for (int64_t links = pick(&d, 0, 5); links; links--) {
    x = random_link(&d, x);
    if (!pick(&d, 0, 9)) sp_yield(&d.b, x);
  }
  sp_yield(&d.b, x);
  return with_random_arguments(&d, seed);
}

TEST(random_products_agree_with_the_evaluator) {
  int rounds = fuzz_rounds(1500), epilogues = 0, prepared = 0;
  for (int seed = 0; seed < rounds; seed++) {
    test_program test = random_product((uint64_t)seed);
    setting how = {1 + (seed % 16 == 0), seed % 11 == 0, .repeats = 2};
    sp_cpu_summary summary = check_against_reference(&test, how);
    epilogues += summary.epilogues;
    prepared += summary.prepared;
    free_test_program(&test);
  }
  assert_true(epilogues > rounds / 8 && prepared > rounds / 16);
}

static sp_value weight_gradient(draft *d) {
  sp_type rows = SP_TYPE(SP_F32, 3, 4);
  sp_value x = input(d, rows, !pick(d, 0, 9));
  return sp_dot(&d->b, x, input(d, rows, !pick(d, 0, 9)), true, false);
}

// Most of these are linear in `x`.
static sp_value random_term(draft *d, sp_value x, sp_groups everyone) {
  sp_builder *b = &d->b;
  sp_type square = SP_TYPE(SP_F32, 4, 4);
  switch (pick(d, 0, 9)) {
  case 0: return sp_transpose(b, sp_unary(b, SP_FN_NEG, x), (int[]){1, 0});
  case 1: return sp_div(b, x, sp_full_like(b, x, 2));
  case 2: return sp_mul(b, partner(d, x), x);
  case 3: return sp_sub(b, partner(d, x), x);
  case 4: return sp_max(b, x, partner(d, x));
  case 5: return sp_add(b, weight_gradient(d), sp_all_reduce(b, SP_FN_ADD, x, everyone));
  case 6:
    return sp_pad(b, x, input(d, SP_SCALAR(SP_F32), pick(d, 0, 1)), (int64_t[]){1, 0},
                  (int64_t[]){-1, 0}, NULL);
  case 7: {
    sp_value both =
        sp_concat(b, (sp_value[]){x, weight_gradient(d), input(d, square, pick(d, 0, 1))}, 3, 0);
    both = sp_all_reduce(b, SP_FN_ADD, sp_reshape(b, both, &SP_TYPE(0, 4, 12)), everyone);
    return sp_slice_axis(b, both, 1, pick(d, 0, 8), 4);
  }
  default: return sp_add(b, x, weight_gradient(d));
  }
}

TEST(random_sums_of_gradients_agree_with_the_evaluator) {
  for (int seed = 0; seed < fuzz_rounds(600); seed++) {
    draft d = {{(uint64_t)seed}};
    sp_groups everyone = {1, 2 + seed % 2, (int32_t[]){0, 1, 2}};
    assert_ok(sp_program_create(everyone.size, &d.b.program));
    sp_value x = weight_gradient(&d);
    for (int64_t terms = pick(&d, 1, 5); terms; terms--) {
      x = random_term(&d, x, everyone);
      if (!pick(&d, 0, 9)) sp_yield(&d.b, x);
    }
    sp_yield(&d.b, sp_all_reduce(&d.b, pick(&d, 0, 9) ? SP_FN_ADD : SP_FN_MAX, x, everyone));
    test_program test = with_random_arguments(&d, (uint64_t)seed);
    check_against_reference(&test, (setting){1});
    free_test_program(&test);
  }
}

TEST(a_shared_and_regularised_weight_has_no_gradient_for_each_replica) {
  test_program test =
      with_arguments("func main(%w: f32[32,32], %x: f32[2,32], %y: f32[2,32]) replicas=4 {\n"
                     "  %first: f32[32,32] = dot %x, %y transpose_a\n"
                     "  %second: f32[32,32] = dot %y, %y transpose_a\n"
                     "  %both = add %first, %second  %decayed = add %both, %w\n"
                     "  %sum = all_reduce add %decayed groups=[[0,1,2,3]]\n"
                     "  return %sum\n"
                     "}",
                     1, false);
  size_t one_for_each = sizeof(float[4][32][32]);
  assert_true(check_against_reference(&test, (setting){1}).arena_bytes < one_for_each);
  setting off = {1, .settings = {SP_OPT_DISTRIBUTE}};
  assert_true(check_against_reference(&test, off).arena_bytes >= one_for_each);
  free_test_program(&test);
}

static const char attention[] =
    "func main(%x: f32[40,32], %w: f32[32,32], %bias: f32[32]) replicas=2 {\n"
    "  %p: f32[40,32] = dot %x, %w transpose_b\n"
    "  %row: f32[40,32] = broadcast %bias map=[1]\n"
    "  %q = add %p, %row\n"
    "  %split: f32[2,20,4,8] = reshape %q\n"
    "  %heads: f32[2,4,20,8] = transpose %split map=[0,2,1,3]\n"
    "  %scores: f32[2,4,20,20] = dot %heads, %heads transpose_b\n"
    "  %mixed: f32[2,4,20,8] = dot %scores, %heads\n"
    "  %joined: f32[2,20,4,8] = transpose %mixed map=[0,2,1,3]\n"
    "  %y: f32[40,32] = reshape %joined\n"
    "  return %y\n"
    "}";

TEST(attention_needs_neither_a_loop_nor_a_copy) {
  test_program test = with_arguments(attention, 6, false);
  sp_cpu_summary summary = check_against_reference(&test, (setting){2});
  assert_int_equal(summary.loops + summary.copies, 0);
  summary = check_against_reference(&test, (setting){2, .settings = {SP_OPT_EPILOGUE}});
  assert_int_equal(summary.epilogues, 0);
  assert_int_equal(summary.copies, 2);
  free_test_program(&test);
}

TEST(packed_weights_follow_the_tensor_and_not_the_program) {
  test_program test = with_arguments(attention, 6, false);
  test.program->steady_parameters = (const bool[]){false, true, true};
  setting how = {1, .repeats = 2};
  assert_int_equal(check_against_reference(&test, how).prepared, 1);
  assert_non_null(test.arguments[1]->forms);

  sp_tensor *other = random_tensor(&(test_random){9}, &test.arguments[1]->type, 2);
  for (int i = 1; i < test.argument_count; i += 3) {
    sp_tensor_release(test.arguments[i]);
    test.arguments[i] = sp_tensor_retain(other);
  }
  how.settings.disabled = SP_OPT_PREPARE;
  assert_int_equal(check_against_reference(&test, how).prepared, 0);
  assert_null(other->forms);
  how.settings.disabled = 0;
  check_against_reference(&test, how);
  sp_tensor_release(other);
  free_test_program(&test);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_products_agree_with_the_evaluator),
      cmocka_unit_test(random_sums_of_gradients_agree_with_the_evaluator),
      cmocka_unit_test(a_shared_and_regularised_weight_has_no_gradient_for_each_replica),
      cmocka_unit_test(attention_needs_neither_a_loop_nor_a_copy),
      cmocka_unit_test(packed_weights_follow_the_tensor_and_not_the_program),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
