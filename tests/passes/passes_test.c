#include "passes/passes.h"

#include "ir/verify.h"
#include "support/files.h"
#include "support/programs.h"
#include "support/recurrence.h"

static sp_status *optimise(sp_program *program) { return sp_optimise(program, (sp_settings){0}); }

TEST(each_pass_keeps_the_results_of_random_programs) {
  sp_status *(*const passes[])(sp_program *) = {sp_merge_equal_values, sp_remove_dead_values,
                                                optimise};
  for (int seed = 0; seed < fuzz_rounds(150); seed++) {
    test_program test = random_program((uint64_t)seed);
    sp_tensor **before = reference_results(&test);
    assert_ok(passes[seed % 3](test.program));
    assert_ok(sp_verify(test.program));
    sp_tensor **after = reference_results(&test);
    assert_same_results(&test, after, before);
    free_tensors(before, test.result_count);
    free_tensors(after, test.result_count);
    free_test_program(&test);
  }
}

TEST(twins_merge_and_dead_values_go_but_collectives_stay) {
  sp_program *program = parse_program("func main(%x: f32[2]) replicas=2 {\n"
                                      "  %a = exp %x  %b = exp %x  %dead = log %x\n"
                                      "  %unused = all_reduce add %x groups=[[0,1]]\n"
                                      "  %again = all_reduce add %x groups=[[0,1]]\n"
                                      "  %y = add %a, %b\n"
                                      "  return %y\n"
                                      "}");
  assert_ok(optimise(program));
  assert_int_equal(count_opcode(program, SP_OP_APPLY), 2);
  assert_int_equal(count_opcode(program, SP_OP_ALL_REDUCE), 2);
  sp_program_free(program);
}

static const char LOOP[] =
    "func main(%n: i32[], %w: f32[2], %x: f32[2]) replicas=2 {\n"
    "  %zero: i32[] = constant 0  %one: i32[] = constant 1\n"
    "  %loop = while %zero, %w, %w, %w (%i: i32[], %fixed: f32[2], %idle: f32[2], %v: f32[2]) {\n"
    "    %more = lt %i, %n\n"
    "    yield %more\n"
    "  } do (%i: i32[], %fixed: f32[2], %idle: f32[2], %v: f32[2]) {\n"
    "    %next = add %i, %one  %spun = neg %idle\n"
    "    %scaled = mul %v, %fixed  %moved = add %scaled, %x\n"
    "    yield %next, %fixed, %spun, %moved\n"
    "  }\n"
    "  %count = result %loop index=0  %y = result %loop index=3\n"
    "  %total = all_reduce add %y groups=[[0,1]]\n"
    "  return %count, %y, %total\n"
    "}";

TEST(a_loop_carries_only_what_changes_and_is_needed) {
  sp_program *program = parse_program(LOOP);
  assert_ok(optimise(program));
  const sp_instr *loop = program->body.results.items[0]->operands[0];
  assert_int_equal(loop->operand_count, 2);
  assert_int_equal(program->body.results.items[1]->attrs.index, 1);
  sp_program_free(program);
}

TEST(variation_spreads_round_a_loop_and_ends_at_an_all_reduce) {
  sp_program *program = parse_program(LOOP);
  sp_instr *const *results = program->body.results.items;
  bool varying[64];
  assert_false(sp_find_varying(program, (bool[]){true, true, false}, varying));
  assert_true(!varying[results[0]->id] && varying[results[1]->id] && !varying[results[2]->id]);
  assert_false(sp_find_varying(program, (bool[]){true, true, true}, varying));
  assert_false(varying[results[1]->id]);
  assert_true(sp_find_varying(program, (bool[]){false, true, true}, varying));
  sp_program_free(program);
}

TEST(recurrences_keep_their_results) {
  for (int seed = 0; seed < fuzz_rounds(400); seed++) {
    test_program test = random_recurrence((uint64_t)seed);
    sp_tensor **before = reference_results(&test);
    assert_ok(sp_optimise(test.program, (sp_settings){seed % 8 ? 0 : SP_OPT_MERGE | SP_OPT_PRUNE}));
    sp_tensor **after = reference_results(&test);
    assert_same_results(&test, after, before);
    free_tensors(before, test.result_count);
    free_tensors(after, test.result_count);
    free_test_program(&test);
  }
}

TEST(summed_products_leave_their_loop_and_share_one_new_list) {
  test_program test = random_recurrence(0);
  assert_ok(optimise(test.program));
  const sp_instrs *sums = &test.program->body.results;
  const sp_instr *first = sums->items[0]->operands[0], *second = sums->items[1]->operands[0];
  assert_true(first->op == SP_OP_DOT && second->op == SP_OP_DOT);
  assert_ptr_equal(first->operands[1], second->operands[1]);
  assert_int_equal(count_opcode(test.program, SP_OP_DOT), 2);
  assert_int_equal(count_opcode(test.program, SP_OP_DYNAMIC_UPDATE_SLICE), 2);
  free_test_program(&test);
}

TEST(counters_that_move_together_become_one) {
  test_program test = random_recurrence(0);
  assert_ok(optimise(test.program));
  sp_instr *const *instr = test.program->body.instrs.items;
  while ((*instr)->op != SP_OP_WHILE) instr++;
  assert_int_equal((*instr)->operand_count, 3);
  free_test_program(&test);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_pass_keeps_the_results_of_random_programs),
      cmocka_unit_test(twins_merge_and_dead_values_go_but_collectives_stay),
      cmocka_unit_test(a_loop_carries_only_what_changes_and_is_needed),
      cmocka_unit_test(variation_spreads_round_a_loop_and_ends_at_an_all_reduce),
      cmocka_unit_test(recurrences_keep_their_results),
      cmocka_unit_test(summed_products_leave_their_loop_and_share_one_new_list),
      cmocka_unit_test(counters_that_move_together_become_one),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
