// Manual regions, host calls, the report and mistakes.
#include <stdlib.h>
#include <string.h>

#include "ir/text.h"
#include "support/engine.h"
#include "support/sharded.h"

#define HALVES "parts=[2] holders=[[1],[0]] "

// The program has no parameters and one result, which both cores must have whole.
static void assert_two_cores_give(const char *text, const char *result) {
  test_program test = with_arguments(text, 0, false);
  sp_tensor *want = parse_tensor(result);
  sp_tiles whole = {0};
  check_sharded(&test, &(sp_partitioning){2, &whole, &whole}, (sharded_check){&want, true});
  sp_tensor_release(want);
}

TEST(a_manual_region_works_on_each_zero_padded_tile) {
  assert_two_cores_give("func main() { %x: i32[5] = constant [1, 2, 3, 4, 5]"
                        "  %own: i32[3] = enter_manual %x " HALVES
                        "  %sums = scan add %own axis=0 backwards"
                        "  %y: i32[5] = leave_manual %sums " HALVES " return %y }",
                        "i32[5] [6, 5, 3, 9, 5]");
}

TEST(a_collective_in_a_manual_region_may_name_cores) {
  assert_two_cores_give("func main() { %x: i32[4] = constant [1, 2, 30, 40]"
                        "  %own: i32[2] = enter_manual %x " HALVES
                        "  %sum = all_reduce add %own groups=[[0,1]] of_cores"
                        "  %other = permute %own pairs=[[0,1]] of_cores  %both = add %sum, %other"
                        "  %y: i32[4] = leave_manual %both " HALVES " return %y }",
                        "i32[4] [61, 82, 31, 42]");
}

TEST(cores_may_take_different_paths_in_a_manual_region) {
  assert_two_cores_give("func main() { %x: i32[2] = constant [0, 1]  %v: i32[2] = constant [5, 7]"
                        "  %cut = shard %v " HALVES " %own: i32[1] = enter_manual %x " HALVES
                        "  %k: i32[] = reshape %own  %pick = case %k {"
                        "    %sum: i32[] = reduce add %cut axes=[0]  yield %sum } or {"
                        "    %product: i32[] = reduce mul %cut axes=[0]  yield %product }"
                        "  %r = result %pick index=0  %tile: i32[1] = reshape %r"
                        "  %y: i32[2] = leave_manual %tile " HALVES " return %y }",
                        "i32[2] [12, 35]");
}

TEST(only_the_first_cores_host_call_counts) {
  sp_program *program = parse_program("func main() { %x: i32[] = host_call index=0 return %x }");
  assert_ok(sp_partition(program, &(sp_partitioning){3}, NULL));
  // The evaluator has no host, so each core is answered with 7 plus its number.
  char *text = print_program(program), *call = strstr(text, "host_call index=0");
  assert_non_null(call);
  *call = 0;
  sp_text patched = {0};
  sp_text_format(&patched,
                 "func main() replicas=3 { %%id = replica_id %%k: i32[] = constant 7 %s"
                 "add %%id, %%k %s",
                 strchr(text, '{') + 1, call + strlen("host_call index=0"));
  test_program test = with_arguments(sp_text_string(&patched), 0, false);
  sp_tensor **results = reference_results(&test);
  for (int core = 0; core < 3; core++) assert_tensor_is(results[core], "i32[] 7");
  free_tensors(results, 3);
  free_test_program(&test);
  sp_text_free(&patched);
  free(text);
  sp_program_free(program);
}

TEST(the_report_names_the_nodes_behind_values_collectives_and_fallbacks) {
  sp_program *program = parse_program("func main(%x: f32[6]) { %y = neg %x from \"flip\""
                                      "  %sum: f32[] = reduce add %y axes=[0] from \"total\""
                                      "  %order: i32[6] = argsort %y from \"sort\""
                                      "  %z = neg %sum from \"user\"  return %z, %order }");
  sp_tiles halves = parse_tiles(HALVES, 1);
  sp_partition_report report;
  assert_ok(sp_partition(program, &(sp_partitioning){2, &halves, .least_bytes = 24}, &report));

  assert_int_equal(report.values.count, 3);
  assert_int_equal(report.values.items[0].parameter, 0);
  const sp_sharded_value *flip = &report.values.items[1];
  assert_string_equal(flip->origin, "flip");
  assert_int_equal(flip->tiles.parts[0], 2);
  assert_memory_equal(flip->tiles.holders.members, ((int32_t[]){1, 0}), 2 * sizeof(int32_t));

  assert_int_equal(report.exchanges.count, 2);
  const sp_exchange *gather = &report.exchanges.items[0], *sum = &report.exchanges.items[1];
  assert_true(gather->op == SP_OP_ALL_GATHER && gather->bytes == 24);
  assert_string_equal(gather->origin, "sort");
  assert_true(sum->op == SP_OP_ALL_REDUCE && sum->bytes == 4);
  assert_string_equal(sum->origin, "total");

  assert_int_equal(report.fallbacks.count, 1);
  assert_string_equal(report.fallbacks.items[0].origin, "sort");
  sp_program_free(program);
}

TEST(shardings_that_do_not_fit_are_refused) {
  static const struct {
    const char *line, *message;
  } mistakes[] = {
      {"= shard %x parts=[2]", "there are 2 tiles, but holders for 0"},
      {"= shard %x parts=[-2]", "cannot have -2 tiles"},
      {"= shard %x parts=[2] holders=[[1],[1]]", "more than once"},
      {"= shard %x open=[1]", "has no axis 1"},
      {": f32[2] = enter_manual %x " HALVES, "a tile of float32[5] is float32[3]"},
      {"= shard %x " HALVES, "is for 2 cores, but a replica has 4"},
      {"= all_reduce add %x groups=[[0,1]] of_cores", "leave out replica 2"},
  };
  for (int i = 0; i < SP_LENGTH(mistakes); i++) {
    sp_text text = {0};
    sp_text_format(&text, "func main(%%x: f32[5]) { %%y%s return %%y }", mistakes[i].line);
    sp_program *program = NULL;
    sp_status *status = sp_parse_program(sp_bytes_of(sp_text_string(&text)), &program);
    if (!status) status = sp_partition(program, &(sp_partitioning){4}, NULL);
    assert_fails(status, SP_INVALID_ARGUMENT, mistakes[i].message);
    sp_program_free(program);
    sp_text_free(&text);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_manual_region_works_on_each_zero_padded_tile),
      cmocka_unit_test(a_collective_in_a_manual_region_may_name_cores),
      cmocka_unit_test(cores_may_take_different_paths_in_a_manual_region),
      cmocka_unit_test(only_the_first_cores_host_call_counts),
      cmocka_unit_test(the_report_names_the_nodes_behind_values_collectives_and_fallbacks),
      cmocka_unit_test(shardings_that_do_not_fit_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
