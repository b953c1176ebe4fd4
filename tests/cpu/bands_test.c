// Programs on values large enough to be recomputed, overwritten and run band by band.
#include <stdlib.h>

#include "base/numbers.h"
#include "ir/builder.h"
#include "passes/passes.h"
#include "support/engine.h"
#include "support/files.h"

enum { MOST_VALUES = 64, BOUND = 6 };

// Every value has the type `grid`, and holds whole numbers so small that any order of sums is
// exact.
typedef struct {
  sp_builder b;
  test_random random;
  sp_type grid;
  sp_value values[MOST_VALUES];
  int count;
} maker;

static int pick(maker *m, int count) { return (int)random_between(&m->random, 0, count - 1); }

static sp_value any(maker *m) {
  return m->values[pick(m, 3) ? m->count - 1 - pick(m, m->count > 1 ? 2 : 1) : pick(m, m->count)];
}

static sp_value number(maker *m, double value) { return sp_scalar(&m->b, m->grid.dtype, value); }

static sp_value bounded(maker *m, sp_value x) {
  return sp_min(&m->b, sp_max(&m->b, x, number(m, -BOUND)), number(m, BOUND));
}

static sp_value arithmetic(maker *m, sp_value x, sp_value y) {
  static const sp_function functions[] = {SP_FN_ADD, SP_FN_SUB, SP_FN_MUL};
  if (!pick(m, 4)) return sp_select(&m->b, sp_less(&m->b, x, y), y, sp_unary(&m->b, SP_FN_NEG, x));
  return bounded(m, sp_binary(&m->b, functions[pick(m, 3)], x, y));
}

// A reduction of `x`, spread over the grid again.
static sp_value statistic(maker *m, sp_value x, sp_axes axes) {
  sp_builder *b = &m->b;
  sp_value sum = sp_reduce(b, pick(m, 4) ? SP_FN_ADD : SP_FN_MAX, x, axes);
  if (!pick(m, 3) && !b->block) sp_yield(b, sum);
  sp_type kept = m->grid;
  for (int axis = 0; axis < kept.rank; axis++)
    if (axes >> axis & 1) kept.dims[axis] = 1;
  return sp_reshape(b, sp_binary(b, SP_FN_REM, sum, number(m, 3)), &kept);
}

static sp_value pooled_and_back(maker *m, sp_value x) {
  int64_t size = 2 + !pick(m, 4), stride = pick(m, 4) ? size : 1, pad = !pick(m, 6), out[2];
  sp_window window = {{size, size}, {stride, stride}, {1, 1}, {pad, pad}};
  for (int i = 0; i < 2; i++) out[i] = (m->grid.dims[1 + i] + pad - size) / stride + 1;
  sp_value y = sp_pool_windows(&m->b, SP_FN_MAX, x, &window, out);
  return bounded(m, pick(m, 3) ? sp_max_pool_grad(&m->b, y, pick(m, 3) ? x : any(m), &window)
                               : sp_sum_pool_grad(&m->b, y, &window, &m->grid));
}

static sp_value in_another_shape(maker *m, sp_value x, sp_value y) {
  const int64_t *dims = m->grid.dims;
  sp_type flat = SP_TYPE(0, dims[0] * dims[1], dims[2] * dims[3]);
  sp_value z = arithmetic(m, sp_reshape(&m->b, x, &flat), sp_reshape(&m->b, y, &flat));
  if (!pick(m, 3)) z = sp_transpose(&m->b, z, (int[]){1, 0});
  return sp_reshape(&m->b, z, &m->grid);
}

static sp_value next_value(maker *m) {
  sp_builder *b = &m->b;
  sp_value x = any(m), y = any(m);
  switch (pick(m, 12)) {
  case 0:
  case 1:
  case 2: return arithmetic(m, x, statistic(m, pick(m, 2) ? x : y, 0xfu << (1 + pick(m, 3)) & 0xf));
  case 3: return arithmetic(m, x, statistic(m, y, pick(m, 2) ? 7 : 1 + (sp_axes)pick(m, 15)));
  case 4: return pooled_and_back(m, x);
  case 5: return in_another_shape(m, x, y);
  case 6: return arithmetic(m, x, sp_reverse(b, y, 1u << pick(m, 4)));
  case 7: return arithmetic(m, x, sp_slice_axis(b, y, pick(m, 4), 0, 1));
  case 8: return sp_scan(b, SP_FN_MAX, x, 3, false);
  case 9: return sp_min(b, sp_unary(b, SP_FN_NEG, x), number(m, 2));
  default: return arithmetic(m, x, y);
  }
}

static void add_values(maker *m, int count) {
  for (int i = 0; i < count; i++) {
    sp_value value = next_value(m);
    m->values[m->count++] = value;
  }
}

// Two trips, so that a buffer which the first spoils is seen by the second.
static void add_loop(maker *m) {
  sp_builder *b = &m->b;
  sp_value initial[] = {number(m, 0), any(m)};
  sp_block *blocks = SP_SCRATCH(b, sp_block, 2), *outer = sp_enter_block(b, &blocks[0]);
  sp_yield(b, sp_less(b, sp_parameter(b, &initial[0]->type), number(m, 2)));
  sp_parameter(b, &m->grid);
  sp_leave_block(b, outer);
  sp_enter_block(b, &blocks[1]);
  int outside = m->count;
  sp_yield(b, sp_add(b, sp_parameter(b, &initial[0]->type), number(m, 1)));
  m->values[m->count++] = sp_parameter(b, &m->grid);
  add_values(m, 3);
  sp_yield(b, m->values[m->count - 1]);
  sp_leave_block(b, outer);
  m->count = outside;
  m->values[m->count++] = sp_result(b, sp_while(b, initial, 2, blocks), 1);
}

static test_program random_rows(uint64_t seed) {
  static const int64_t grids[][4] = {{4, 6, 4, 128}, {7, 4, 10, 33}, {1, 38, 4, 64},
                                     {3, 9, 3, 130}, {2, 4, 4, 96},  {37, 4, 8, 8}};
  maker m = {.random = {seed}};
  const int64_t *dims = grids[pick(&m, SP_LENGTH(grids))];
  m.grid = SP_TYPE(pick(&m, 5) ? SP_F32 : SP_I32, dims[0], dims[1], dims[2], dims[3]);
  int replicas = 1 + pick(&m, 2), each = 2;
  assert_ok(sp_program_create(replicas, &m.b.program));
  while (m.count < each) m.values[m.count++] = sp_parameter(&m.b, &m.grid);
  add_values(&m, 2 + pick(&m, 5));
  if (!pick(&m, 5)) add_loop(&m);
  add_values(&m, 1 + pick(&m, 5));
  sp_yield(&m.b, m.values[m.count - 1]);
  sp_yield(&m.b, any(&m));
  assert_ok(m.b.status);

  test_program test = {seed, m.b.program, NULL, replicas * each,
                       replicas * m.b.program->body.results.count};
  test.arguments = calloc((size_t)test.argument_count, sizeof(sp_tensor *));
  assert_non_null(test.arguments);
  for (int i = 0; i < test.argument_count; i++)
    test.arguments[i] = i >= each && !pick(&m, 4) ? sp_tensor_retain(test.arguments[i - each])
                                                  : random_tensor(&m.random, &m.grid, BOUND);
  return test;
}

TEST(random_programs_on_rows_agree_with_the_evaluator) {
  int rounds = fuzz_rounds(150), banded = 0, recomputed = 0, overwritten = 0;
  for (int seed = 0; seed < rounds; seed++) {
    test_program test = random_rows((uint64_t)seed);
    sp_tensor **want = reference_results(&test), **got;
    assert_ok(sp_optimise(test.program, (sp_settings){SP_OPT_RECOMPUTE}));
    int before = count_opcode(test.program, SP_OP_APPLY);
    assert_ok(sp_optimise(test.program, (sp_settings){0}));
    recomputed += count_opcode(test.program, SP_OP_APPLY) > before;
    setting how = {1 + seed % 3};
    assert_ok(run_on_engine(&test, &how, &got));
    assert_same_results(&test, got, want);
    banded += how.summary.bands > 0;
    overwritten += how.summary.overwrites > 0;
    free_tensors(got, test.result_count);
    free_tensors(want, test.result_count);
    free_test_program(&test);
  }
  assert_true(banded > rounds / 3 && overwritten > rounds / 3 && recomputed > rounds / 20);
}

static int count_bands(const char *text) {
  test_program test = with_arguments(text, 0, false);
  int bands = check_against_reference(&test, (setting){1}).bands;
  free_test_program(&test);
  return bands;
}

TEST(a_band_never_reads_rows_that_another_writes) {
  for (int axis = 0; axis < 2; axis++) {
    const char *before_written =
        sp_arena_format(test_arena(),
                        "func main(%%x: f32[512,128]) {\n"
                        "  %%a = mul %%x, %%x  %%sum: f32[512] = reduce add %%a axes=[1]\n"
                        "  %%sums: f32[512,128] = broadcast %%sum map=[0]\n"
                        "  %%other = reverse %%a axes=[%d]  %%y = add %%other, %%sums\n"
                        "  return %%y\n"
                        "}",
                        axis);
    const char *after_overwritten =
        sp_arena_format(test_arena(),
                        "func main(%%x: f32[512,128]) {\n"
                        "  %%a = scan max %%x axis=1  %%other = reverse %%a axes=[%d]\n"
                        "  %%b = add %%other, %%x  %%sum: f32[512] = reduce add %%b axes=[1]\n"
                        "  %%sums: f32[512,128] = broadcast %%sum map=[0]  %%y = add %%a, %%sums\n"
                        "  return %%y\n"
                        "}",
                        axis);
    assert_int_equal(count_bands(before_written), axis);
    assert_int_equal(count_bands(after_overwritten), axis);
  }
}

TEST(a_late_step_of_a_band_does_not_take_the_space_of_an_early_one) {
  assert_int_equal(
      count_bands("func main(%x: f32[512,128], %w: f32[512,256]) {\n"
                  "  %a = scan max %x axis=1  %sum: f32[512] = reduce add %a axes=[1]\n"
                  "  %sums: f32[512,256] = broadcast %sum map=[0]\n"
                  "  %wide = add %sums, %w  %y = scan max %wide axis=1\n"
                  "  return %y\n"
                  "}"),
      1);
}

TEST(a_band_does_not_reach_into_a_loop) {
  assert_int_equal(count_bands("func main(%x: f32[512,128]) {\n"
                               "  %limit: f32[] = constant 100  %a = mul %x, %x\n"
                               "  %loop = while %a (%v: f32[512,128]) {\n"
                               "    %top: f32[] = reduce max %v axes=[0,1]\n"
                               "    %more = lt %top, %limit\n"
                               "    yield %more\n"
                               "  } do (%v: f32[512,128]) { %w = add %v, %v  yield %w }\n"
                               "  %y = result %loop index=0\n"
                               "  return %y\n"
                               "}"),
                   0);
}

// A softmax, and the sum of its rows.
static const char softmax[] = "func main(%x: f32[150,320]) replicas=2 {\n"
                              "  %top: f32[150] = reduce max %x axes=[1]\n"
                              "  %tops: f32[150,320] = broadcast %top map=[0]\n"
                              "  %shifted = sub %x, %tops  %weights = exp %shifted\n"
                              "  %total: f32[150] = reduce add %weights axes=[1]\n"
                              "  %totals: f32[150,320] = broadcast %total map=[0]\n"
                              "  %p = div %weights, %totals\n"
                              "  %sum: f32[320] = reduce add %p axes=[0]\n"
                              "  return %sum\n"
                              "}";

TEST(values_within_a_band_take_no_room_in_the_arena) {
  test_program test = with_arguments(softmax, 0, true);
  size_t argument_bytes = sizeof(float[2][150][320]);
  sp_tensor **want = reference_results(&test), **got;
  for (int banded = 0; banded < 2; banded++) {
    setting how = {2, .settings = {banded ? 0 : SP_OPT_BAND}};
    assert_ok(run_on_engine(&test, &how, &got));
    for (int i = 0; i < test.result_count; i++) assert_tensor_near(got[i], want[i], 1e-6);
    assert_int_equal(how.summary.bands, banded);
    assert_int_equal(how.summary.arena_bytes / argument_bytes, banded ? 1 : 2);
    free_tensors(got, test.result_count);
  }
  free_tensors(want, test.result_count);
  free_test_program(&test);
}

TEST(sums_over_bands_have_the_same_bits_with_any_number_of_threads) {
  test_program test = with_arguments(softmax, 0, true);
  sp_tensor **first, **other;
  assert_ok(run_on_engine(&test, &(setting){1}, &first));
  for (int threads = 2; threads <= 5; threads += 3) {
    assert_ok(run_on_engine(&test, &(setting){threads, .repeats = 2}, &other));
    for (int i = 0; i < test.result_count; i++) assert_true(sp_tensor_equal(first[i], other[i]));
    free_tensors(other, test.result_count);
  }
  free_tensors(first, test.result_count);
  free_test_program(&test);
}

TEST(only_a_cheap_value_with_one_source_is_computed_again) {
  sp_program *program = parse_program("func main(%x: f32[64,64], %y: f32[64,64]) {\n"
                                      "  %cheap = neg %x  %costly = exp %x  %both = sub %x, %y\n"
                                      "  %a = add %cheap, %costly  %b = add %a, %both\n"
                                      "  %c: f32[64,64] = dot %b, %y\n"
                                      "  %d = mul %c, %cheap  %e = mul %d, %costly\n"
                                      "  %f = mul %e, %both\n"
                                      "  return %f\n"
                                      "}");
  assert_ok(sp_recompute_cheap_values(program));
  const sp_instrs *instrs = &program->body.instrs;
  assert_int_equal(instrs->count, 10);
  assert_int_equal(instrs->items[6]->attrs.function, SP_FN_NEG);
  assert_ptr_equal(instrs->items[7]->operands[1], instrs->items[6]);
  sp_program_free(program);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_programs_on_rows_agree_with_the_evaluator),
      cmocka_unit_test(a_band_never_reads_rows_that_another_writes),
      cmocka_unit_test(a_late_step_of_a_band_does_not_take_the_space_of_an_early_one),
      cmocka_unit_test(a_band_does_not_reach_into_a_loop),
      cmocka_unit_test(values_within_a_band_take_no_room_in_the_arena),
      cmocka_unit_test(sums_over_bands_have_the_same_bits_with_any_number_of_threads),
      cmocka_unit_test(only_a_cheap_value_with_one_source_is_computed_again),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
