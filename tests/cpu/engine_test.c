#include <stdlib.h>

#include "base/text.h"
#include "base/thread.h"
#include "passes/passes.h"
#include "support/engine.h"
#include "support/files.h"
#include "support/recurrence.h"

TEST(random_programs_agree_with_the_evaluator) {
  int gangs = 0;
  for (int seed = 0; seed < fuzz_rounds(200); seed++) {
    test_program test = random_program((uint64_t)seed);
    if (seed % 2) assert_ok(sp_optimise(test.program, (sp_settings){0}));
    gangs += check_against_reference(&test, (setting){1 + seed % 3, seed % 7 == 0}).lanes > 1;
    free_test_program(&test);
  }
  assert_in_range(gangs, 20, fuzz_rounds(200) - 20); // Both ways of running are well covered.
}

TEST(random_recurrences_agree_with_the_evaluator) {
  for (int seed = 0; seed < fuzz_rounds(300); seed++) {
    test_program test = random_recurrence((uint64_t)seed);
    if (seed % 2) assert_ok(sp_optimise(test.program, (sp_settings){0}));
    check_against_reference(&test, (setting){1, seed % 7 == 0});
    free_test_program(&test);
  }
}

TEST(random_programs_agree_with_any_optimisation_switched_off) {
  for (int seed = 0; seed < fuzz_rounds(20 * (SP_OPTIMISATION_COUNT + 1)); seed++) {
    int which = seed % (SP_OPTIMISATION_COUNT + 1);
    sp_settings settings = {which < SP_OPTIMISATION_COUNT ? 1u << which : ~0u};
    test_program test = random_program((uint64_t)seed + (1u << 20));
    sp_tensor **want = reference_results(&test), **got;
    assert_ok(sp_optimise(test.program, settings));
    assert_ok(run_on_engine(&test, &(setting){1, .settings = settings}, &got));
    assert_same_results(&test, got, want);
    free_tensors(got, test.result_count);
    free_tensors(want, test.result_count);
    free_test_program(&test);
  }
}

// One step of training a dense layer.
static test_program training_step(int replicas, bool fractions) {
  sp_text everyone = {0}, text = {0};
  for (int replica = 0; replica < replicas; replica++)
    sp_text_format(&everyone, "%s%d", replica ? "," : "", replica);
  sp_text_format(&text,
                 "func main(%%w: f32[48,40], %%x: f32[24,48]) replicas=%d {\n"
                 "  %%y: f32[24,40] = dot %%x, %%w\n"
                 "  %%a = abs %%y  %%dy = min %%a, %%y\n"
                 "  %%loss: f32[] = reduce add %%dy axes=[0,1]\n"
                 "  %%g: f32[48,40] = dot %%x, %%dy transpose_a\n"
                 "  %%sum = all_reduce max %%loss groups=[[%s]]\n"
                 "  %%total = all_reduce add %%g groups=[[%s]]\n"
                 "  %%next = sub %%w, %%total\n"
                 "  return %%next, %%loss, %%sum\n"
                 "}",
                 replicas, everyone.data, everyone.data);
  test_program test = with_arguments(text.data, 1, fractions);
  sp_text_free(&text);
  sp_text_free(&everyone);
  return test;
}

TEST(replicas_share_the_weights_work_and_merge_their_products) {
  test_program test = training_step(8, false);
  sp_cpu_summary summary = check_against_reference(&test, (setting){2});
  assert_int_equal(summary.product_calls, 2);
  assert_int_equal(summary.loops, 1);
  assert_int_equal(summary.copies, 0);

  sp_tensor **results;
  assert_ok(run_on_engine(&test, &(setting){2}, &results));
  assert_ptr_equal(results[0], results[7 * 3]);
  free_tensors(results, test.result_count);
  free_test_program(&test);
}

TEST(results_of_256_replicas_have_the_same_bits_with_any_number_of_threads) {
  test_program test = training_step(256, true);
  sp_tensor **reference = reference_results(&test);
  for (int separately = 0; separately < 2; separately++) {
    sp_tensor **first, **other;
    assert_ok(run_on_engine(&test, &(setting){1, separately}, &first));
    for (int i = 0; i < test.result_count; i++) assert_tensor_near(first[i], reference[i], 2e-3);
    for (int threads = 2; threads <= 5; threads += 3) {
      assert_ok(run_on_engine(&test, &(setting){threads, separately}, &other));
      for (int i = 0; i < test.result_count; i++) assert_true(sp_tensor_equal(first[i], other[i]));
      free_tensors(other, test.result_count);
    }
    free_tensors(first, test.result_count);
  }
  free_tensors(reference, test.result_count);
  free_test_program(&test);
}

TEST(a_long_chain_reuses_its_memory) {
  sp_text text = {0};
  sp_text_format(&text, "func main(%%v0: f32[1024]) {\n");
  for (int i = 0; i < 100; i++)
    sp_text_format(&text, "  %%v%d = scan max %%v%d axis=0\n", i + 1, i);
  sp_text_format(&text, "  return %%v100\n}");
  test_program test = with_arguments(text.data, 0, false);
  assert_int_equal(check_against_reference(&test, (setting){1}).arena_bytes,
                   2 * 1024 * sizeof(float));
  sp_text_free(&text);
  free_test_program(&test);
}

TEST(a_loop_fills_its_buffer_in_place) {
  test_program test = with_arguments(
      "func main(%start: f32[50], %x: f32[1]) replicas=2 {\n"
      "  %zero: i32[] = constant 0  %one: i32[] = constant 1  %n: i32[] = constant 50\n"
      "  %loop = while %zero, %start (%i: i32[], %list: f32[50]) {\n"
      "    %more = lt %i, %n\n"
      "    yield %more\n"
      "  } do (%i: i32[], %list: f32[50]) {\n"
      "    %at: i32[1] = reshape %i\n"
      "    %old: f32[1] = dynamic_slice %list, %at\n"
      "    %new = add %old, %x\n"
      "    %longer = dynamic_update_slice %list, %new, %at\n"
      "    %next = add %i, %one\n"
      "    yield %next, %longer\n"
      "  }\n"
      "  %list = result %loop index=1\n"
      "  return %list\n"
      "}",
      0, false);
  // Two copies start the loop, and one carries the counter.
  assert_int_equal(check_against_reference(&test, (setting){1}).copies, 3);
  free_test_program(&test);
}

TEST(a_loop_of_training_steps_copies_its_table_only_on_entry) {
  test_program test = with_arguments(
      "func main(%start: f32[4000,8], %rows: i32[6,1]) replicas=2 {\n"
      "  %zero: i32[] = constant 0  %one: i32[] = constant 1  %n: i32[] = constant 3\n"
      "  %nothing: f32[] = constant 0\n"
      "  %loop = while %zero, %start (%i: i32[], %table: f32[4000,8]) {\n"
      "    %more = lt %i, %n\n"
      "    yield %more\n"
      "  } do (%i: i32[], %table: f32[4000,8]) {\n"
      "    %found: f32[6,8] = gather %table, %rows axis=0\n"
      "    %zeros: f32[4000,8] = broadcast %nothing map=[]\n"
      "    %own = scatter add %zeros, %rows, %found\n"
      "    %sum = all_reduce add %own groups=[[0,1]]\n"
      "    %changed = sub %table, %sum  %next = add %i, %one\n"
      "    yield %next, %changed\n"
      "  }\n"
      "  %table = result %loop index=1\n"
      "  return %table\n"
      "}",
      1, false);
  assert_ok(sp_optimise(test.program, (sp_settings){0}));
  assert_true(check_against_reference(&test, (setting){1}).arena_bytes < sizeof(float[4000][8]));
  free_test_program(&test);
}

TEST(a_list_that_a_loop_overwrites_is_not_cleared_first) {
  test_program test = random_recurrence(0);
  int copies = check_against_reference(&test, (setting){1}).copies;
  assert_true(copies <
              check_against_reference(&test, (setting){1, .settings = {SP_OPT_LISTS}}).copies);
  free_test_program(&test);
}

static void check_fails(const char *text, sp_cancel *cancel, sp_code code, const char *mention) {
  test_program test = with_arguments(text, 0, false);
  sp_tensor **results;
  assert_fails(run_on_engine(&test, &(setting){2, .cancel = cancel}, &results), code, mention);
  free_tensors(results, test.result_count);
  free_test_program(&test);
}

TEST(replicas_at_different_collectives_are_reported) {
  check_fails("func main(%x: f32[]) replicas=2 {\n"
              "  %id = replica_id\n"
              "  %choice = case %id {\n"
              "    %a = all_reduce add %x groups=[[0,1]] from \"left\"\n"
              "    yield %a\n"
              "  } or {\n"
              "    %b = all_reduce add %x groups=[[0,1]] from \"right\"\n"
              "    yield %b\n"
              "  }\n"
              "  %y = result %choice index=0\n"
              "  return %y\n"
              "}",
              NULL, SP_FAILED_PRECONDITION,
              "node 'left' with float32[], but replica 1 waits at node 'right'");
}

static void *request(void *cancel) {
  sp_cancel_request(cancel);
  return NULL;
}

TEST(cancellation_ends_an_endless_loop) {
  sp_cancel cancel;
  pthread_t other;
  sp_cancel_init(&cancel, NULL);
  assert_ok(sp_thread_start("cancel", request, &cancel, &other));
  check_fails(
      "func main(%x: f32[]) replicas=3 {\n"
      "  %yes: bool[] = constant true\n"
      "  %loop = while %x (%v: f32[]) { yield %yes } do (%v: f32[]) { %w = neg %v  yield %w }\n"
      "  %y = result %loop index=0\n"
      "  return %y\n"
      "}",
      &cancel, SP_CANCELLED, "");
  pthread_join(other, NULL);
  sp_cancel_destroy(&cancel);
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_programs_agree_with_the_evaluator),
      cmocka_unit_test(random_programs_agree_with_any_optimisation_switched_off),
      cmocka_unit_test(random_recurrences_agree_with_the_evaluator),
      cmocka_unit_test(replicas_share_the_weights_work_and_merge_their_products),
      cmocka_unit_test(results_of_256_replicas_have_the_same_bits_with_any_number_of_threads),
      cmocka_unit_test(a_long_chain_reuses_its_memory),
      cmocka_unit_test(a_loop_fills_its_buffer_in_place),
      cmocka_unit_test(a_loop_of_training_steps_copies_its_table_only_on_entry),
      cmocka_unit_test(a_list_that_a_loop_overwrites_is_not_cleared_first),
      cmocka_unit_test(replicas_at_different_collectives_are_reported),
      cmocka_unit_test(cancellation_ends_an_endless_loop),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
