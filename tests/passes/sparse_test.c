#include <stdlib.h>

#include "ir/builder.h"
#include "passes/passes.h"
#include "support/files.h"
#include "support/programs.h"

enum { ROWS = 3000, WIDTH = 8, TOUCHED = 12 };

static const sp_type TABLE = {SP_F32, 2, {ROWS, WIDTH}};
static const int32_t EVERYONE[] = {0, 1, 2, 3};

// Parameters: two tables, a rate, and then indices and updates for each gradient.
typedef struct {
  sp_builder b;
  sp_value weights, slots, rate;
} training;

static training begin(int replicas) {
  training t = {0};
  assert_ok(sp_program_create(replicas, &t.b.program));
  t.weights = sp_parameter(&t.b, &TABLE);
  t.slots = sp_parameter(&t.b, &TABLE);
  t.rate = sp_parameter(&t.b, &SP_SCALAR(SP_F32));
  return t;
}

static sp_value gradient(sp_builder *b, sp_dtype index, int group_size, double scale) {
  sp_value indices = sp_parameter(b, &SP_TYPE(index, 2, TOUCHED / 2, 1));
  sp_value updates = sp_parameter(b, &SP_TYPE(SP_F32, 2, TOUCHED / 2, WIDTH));
  sp_value own = sp_scatter(b, SP_FN_ADD, sp_full(b, &TABLE, 0), indices, updates);
  return sp_all_reduce(b, SP_FN_ADD, sp_mul(b, sp_scalar(b, SP_F32, scale), own),
                       (sp_groups){b->program->replica_count / group_size, group_size, EVERYONE});
}

// Indices repeat, and some lie beyond either end of the table. The slots and the rate are positive.
static sp_tensor *random_argument(test_random *random, const sp_instr *parameter) {
  const sp_type *type = &parameter->type;
  sp_tensor *tensor = random_tensor(random, type, 3);
  bool is_positive = parameter->attrs.index == 1 || parameter->attrs.index == 2;
  for (int64_t i = 0; i < sp_type_elements(type); i++) {
    void *element = (char *)tensor->data + (size_t)i * sp_dtype_size(type->dtype);
    if (is_positive) sp_store_int(SP_F32, 1 << random_between(random, 0, 2), element);
    else if (type->dtype != SP_F32)
      sp_store_int(type->dtype, sp_tensor_int(tensor, i) + ROWS * random_between(random, 0, 1),
                   element);
  }
  return tensor;
}

// Returns the optimised program, once it has given the original's results.
static sp_program *check(training *t, uint64_t seed, unsigned disabled) {
  assert_ok(t->b.status);
  sp_program *program = t->b.program;
  const sp_instrs *parameters = &program->body.parameters;
  test_program test = {seed, program, NULL, program->replica_count * parameters->count,
                       program->replica_count * program->body.results.count};
  test.arguments = calloc((size_t)test.argument_count, sizeof(sp_tensor *));
  test_random random = {seed};
  for (int i = 0; i < test.argument_count; i++)
    test.arguments[i] = random_argument(&random, parameters->items[i % parameters->count]);
  sp_tensor **before = reference_results(&test);
  assert_ok(sp_optimise(program, (sp_settings){disabled}));
  sp_tensor **after = reference_results(&test);
  assert_same_results(&test, after, before);
  free_tensors(before, test.result_count);
  free_tensors(after, test.result_count);
  free_tensors(test.arguments, test.argument_count);
  return program;
}

// Those that compute a whole table, as opposed to changing some rows of one.
static int count_dense(const sp_program *program) {
  int count = 0;
  for (int i = 0; i < program->body.instrs.count; i++) {
    const sp_instr *instr = program->body.instrs.items[i];
    count += sp_same_dims(&instr->type, &TABLE) && instr->op != SP_OP_SCATTER;
  }
  return count;
}

static void adagrad(training *t, sp_value g) {
  sp_builder *b = &t->b;
  t->slots = sp_add(b, t->slots, sp_mul(b, g, g));
  sp_value step = sp_div(b, sp_mul(b, g, t->rate), sp_unary(b, SP_FN_SQRT, t->slots));
  t->weights = sp_sub(b, t->weights, step);
}

static void clipped_descent(training *t, sp_value g) {
  sp_builder *b = &t->b;
  sp_value norm = sp_unary(b, SP_FN_SQRT, sp_reduce(b, SP_FN_ADD, sp_mul(b, g, g), 3));
  g = sp_min(b, sp_max(b, g, sp_scalar(b, SP_F32, -2)), sp_scalar(b, SP_F32, 2));
  t->weights = sp_add(b, sp_unary(b, SP_FN_NEG, sp_div(b, g, norm)), t->weights);
}

static void momentum(training *t, sp_value g) {
  t->slots = sp_add(&t->b, sp_mul(&t->b, t->slots, t->rate), g);
  t->weights = sp_sub(&t->b, t->weights, t->slots);
}

static sp_program *train(void (*update)(training *, sp_value), unsigned disabled) {
  training t = begin(2);
  for (int step = 0; step < 2; step++) update(&t, gradient(&t.b, SP_I32, 2, 0.5));
  sp_yield(&t.b, t.weights);
  sp_yield(&t.b, t.slots);
  return check(&t, 1, disabled);
}

TEST(updates_that_spare_untouched_rows_compute_no_whole_table) {
  for (int i = 0; i < 4; i++) {
    bool off = i >= 2;
    sp_program *program = train(i % 2 ? adagrad : clipped_descent, off ? SP_OPT_SPARSE : 0);
    assert_int_equal(count_dense(program) > 0, off);
    sp_program_free(program);
  }
}

TEST(a_dense_update_still_exchanges_only_rows) {
  for (int off = 0; off < 2; off++) {
    sp_program *program = train(momentum, off ? SP_OPT_EXCHANGE : 0);
    assert_int_equal(count_opcode(program, SP_OP_ALL_REDUCE), 2 * off);
    assert_int_equal(count_opcode(program, SP_OP_ARGSORT), 0);
    sp_program_free(program);
  }
}

TEST(a_mean_over_no_rows_stays_nan) {
  training t = begin(1);
  sp_value sums = gradient(&t.b, SP_I32, 1, 1), counts = sp_unary(&t.b, SP_FN_ABS, sums);
  sp_yield(&t.b, sp_add(&t.b, t.weights, sp_div(&t.b, sums, counts)));
  sp_yield(&t.b, sp_add(&t.b, t.weights, sp_div(&t.b, sums, gradient(&t.b, SP_I32, 1, 1))));
  sp_program_free(check(&t, 1, 0));
}

// Values stay finite, and exact in any order of sums.
static sp_value random_step(sp_builder *b, test_random *random, sp_value x, sp_value y) {
  static const sp_function binary[] = {SP_FN_ADD, SP_FN_ADD, SP_FN_SUB, SP_FN_MIN, SP_FN_MAX};
  static const sp_function unary[] = {SP_FN_NEG, SP_FN_ABS, SP_FN_SIGN};
  sp_value constant = sp_scalar(b, SP_F32, (double)random_between(random, -1, 1));
  switch (random_between(random, 0, 7)) {
  case 0: return sp_unary(b, unary[random_between(random, 0, 2)], x);
  case 1: return sp_mul(b, x, sp_unary(b, SP_FN_SIGN, y));
  case 2: return sp_select(b, sp_less(b, x, constant), x, y);
  case 3: return sp_binary(b, binary[random_between(random, 0, 4)], constant, x);
  default: return sp_binary(b, binary[random_between(random, 0, 4)], x, y);
  }
}

TEST(random_formulas_keep_their_results) {
  enum { VALUES = 10 };
  int rounds = fuzz_rounds(80), rewritten = 0;
  for (int seed = 0; seed < rounds; seed++) {
    test_random random = {(uint64_t)seed};
    training t = begin(1 << seed % 3);
    sp_builder *b = &t.b;
    sp_dtype index = (sp_dtype[]){SP_I32, SP_I64, SP_U16, SP_U64}[seed % 4];
    sp_value values[VALUES] = {t.weights, gradient(b, index, seed % 3 ? 2 : 1, 1 + seed % 2)};
    values[2] = seed % 5 ? values[1] : gradient(b, SP_I32, b->program->replica_count, 1);
    for (int i = 3; i < VALUES; i++) {
      sp_value x = values[random_between(&random, 1, i - 1)];
      values[i] = random_step(b, &random, x, values[random_between(&random, 0, i - 1)]);
      if (i % 2) sp_yield(b, sp_binary(b, i % 4 == 1 ? SP_FN_ADD : SP_FN_SUB, t.slots, values[i]));
    }
    sp_yield(b, values[VALUES - 2]);
    sp_yield(b, sp_reduce(b, SP_FN_ADD, values[4], 1 + (unsigned)seed % 3));
    sp_program *program = check(&t, (uint64_t)seed, 0);
    rewritten += count_opcode(program, SP_OP_ARGSORT) > 0;
    sp_program_free(program);
  }
  assert_in_range(rewritten, rounds / 4, rounds);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(updates_that_spare_untouched_rows_compute_no_whole_table),
      cmocka_unit_test(a_dense_update_still_exchanges_only_rows),
      cmocka_unit_test(a_mean_over_no_rows_stays_nan),
      cmocka_unit_test(random_formulas_keep_their_results),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
