// Collectives and control flow.
#include <stdlib.h>

#include "eval/eval.h"
#include "support/programs.h"

enum { REPLICAS = 4 };

typedef const char *const by_replica[REPLICAS];

// The program takes one argument and has one result.
static sp_status *run(const char *text, by_replica arguments, sp_tensor **results) {
  sp_program *program = parse_program(text);
  sp_tensor *tensors[REPLICAS];
  for (int i = 0; i < REPLICAS; i++) tensors[i] = parse_tensor(arguments[i]);
  sp_status *status = sp_evaluate(program, tensors, results, NULL);
  sp_tensor_release_all(tensors, REPLICAS);
  sp_program_free(program);
  return status;
}

static void expect(const char *text, by_replica arguments, by_replica want) {
  sp_tensor *results[REPLICAS];
  assert_ok(run(text, arguments, results));
  for (int i = 0; i < REPLICAS; i++) assert_tensor_is(results[i], want[i]);
  sp_tensor_release_all(results, REPLICAS);
}

// Each sum reveals its members.
static by_replica scalars = {"i32[] 1", "i32[] 2", "i32[] 4", "i32[] 8"};
static by_replica squares = {"i32[2,2] [0,1, 2,3]", "i32[2,2] [10,11, 12,13]",
                             "i32[2,2] [20,21, 22,23]", "i32[2,2] [30,31, 32,33]"};

#define ON_SCALARS(instrs) "func main(%x: i32[]) replicas=4 {" instrs " return %y }"
#define ON_SQUARES(instr)                                                                          \
  "func main(%x: i32[2,2]) replicas=4 {" instr " groups=[[2,0],[1,3]] return %y }"

TEST(all_reduce_combines_within_each_group) {
  expect(ON_SCALARS("%y = all_reduce add %x groups=[[0,2],[1,3]]"), scalars,
         (by_replica){"i32[] 5", "i32[] 10", "i32[] 5", "i32[] 10"});
  expect(ON_SCALARS("%y = all_reduce max %x groups=[[0],[1],[2],[3]]"), scalars, scalars);
}

TEST(all_reduce_adds_in_the_order_of_the_group) {
  expect("func main(%x: f32[]) replicas=4 { %y = all_reduce add %x groups=[[0,2,1,3]] return %y }",
         (by_replica){"f32[] 1e10", "f32[] 1", "f32[] -1e10", "f32[] 2"},
         (by_replica){"f32[] 3", "f32[] 3", "f32[] 3", "f32[] 3"});
}

TEST(all_reduce_rounds_16_bit_sums_once) {
  expect("func main(%x: bf16[]) replicas=4 { %y = all_reduce add %x groups=[[0,1,2,3]] return %y }",
         (by_replica){"bf16[] 256", "bf16[] 1", "bf16[] 1", "bf16[] 0"},
         (by_replica){"bf16[] 258", "bf16[] 258", "bf16[] 258", "bf16[] 258"});
}

TEST(all_gather_joins_in_the_order_of_the_group) {
  const char *even = "i32[2,4] [20,21,0,1, 22,23,2,3]",
             *odd = "i32[2,4] [10,11,30,31, 12,13,32,33]";
  expect(ON_SQUARES("%y: i32[2,4] = all_gather %x axis=1"), squares,
         (by_replica){even, odd, even, odd});
}

TEST(reduce_scatter_gives_each_member_its_part) {
  expect(ON_SQUARES("%y: i32[2,1] = reduce_scatter add %x axis=1"), squares,
         (by_replica){"i32[2,1] [22, 26]", "i32[2,1] [40, 44]", "i32[2,1] [20, 24]",
                      "i32[2,1] [42, 46]"});
}

TEST(all_to_all_splits_one_axis_and_joins_another) {
  expect(ON_SQUARES("%y: i32[4,1] = all_to_all %x axis=1 concat_axis=0"), squares,
         (by_replica){"i32[4,1] [21,23,1,3]", "i32[4,1] [10,12,30,32]", "i32[4,1] [20,22,0,2]",
                      "i32[4,1] [11,13,31,33]"});
  expect(ON_SQUARES("%y = all_to_all %x axis=0 concat_axis=0"), squares,
         (by_replica){"i32[2,2] [22,23, 2,3]", "i32[2,2] [10,11, 30,31]", "i32[2,2] [20,21, 0,1]",
                      "i32[2,2] [12,13, 32,33]"});
}

TEST(permute_gives_zeros_to_replicas_that_are_no_target) {
  expect(ON_SCALARS("%y = permute %x pairs=[[0,1],[1,0],[3,2]]"), scalars,
         (by_replica){"i32[] 2", "i32[] 1", "i32[] 8", "i32[] 0"});
}

TEST(loops_run_their_own_number_of_times_and_swap_carried_values) {
  // The x-th Fibonacci number.
  expect(ON_SCALARS("%zero: i32[] = constant 0 %one: i32[] = constant 1"
                    "%w = while %x, %zero, %one (%n: i32[], %a: i32[], %b: i32[]) {"
                    "  %more = lt %zero, %n yield %more"
                    "} do (%n: i32[], %a: i32[], %b: i32[]) {"
                    "  %left = sub %n, %one %sum = add %a, %b yield %left, %b, %sum"
                    "} %y = result %w index=1"),
         (by_replica){"i32[] 0", "i32[] 2", "i32[] 5", "i32[] 10"},
         (by_replica){"i32[] 0", "i32[] 1", "i32[] 5", "i32[] 55"});
}

TEST(a_case_out_of_range_takes_the_last_branch) {
  expect(ON_SCALARS("%c = case %x { %id = replica_id yield %id } or { %m = neg %x yield %m }"
                    "%y = result %c index=0"),
         (by_replica){"i32[] 1", "i32[] -5", "i32[] 0", "i32[] 2"},
         (by_replica){"i32[] -1", "i32[] 5", "i32[] 2", "i32[] -2"});
}

// Replicas whose x is 0 add up their ids with their neighbours; the others do `other`.
#define DIVERGING(other)                                                                           \
  ON_SCALARS("%id = replica_id %c = case %x {"                                                     \
             "  %sum = all_reduce add %id groups=[[0,1],[2,3]] from \"total\" yield %sum"          \
             "} or {" other "} %y = result %c index=0")
#define MAXIMUM "%most = all_reduce max %id groups=[[0,1],[2,3]] yield %most"

TEST(groups_may_take_different_paths) {
  expect(DIVERGING(MAXIMUM), (by_replica){"i32[] 1", "i32[] 1", "i32[] 0", "i32[] 0"},
         (by_replica){"i32[] 1", "i32[] 1", "i32[] 5", "i32[] 5"});
}

TEST(a_group_that_cannot_meet_is_reported) {
  by_replica split = {"i32[] 0", "i32[] 0", "i32[] 0", "i32[] 1"};
  sp_tensor *results[REPLICAS];
  assert_fails(run(DIVERGING(MAXIMUM), split, results), SP_FAILED_PRECONDITION,
               "node 'total': replica 2 waits at all_reduce for replica 3, which waits at a "
               "different all_reduce");
  assert_fails(run(DIVERGING("yield %x"), split, results), SP_FAILED_PRECONDITION,
               "for replica 3, which has finished");
}

TEST(arguments_must_have_the_parameters_types) {
  sp_tensor *results[REPLICAS];
  assert_fails(run(ON_SCALARS("%y = neg %x"),
                   (by_replica){"i32[] 0", "i32[] 0", "i32[1] 0", "i32[] 0"}, results),
               SP_INVALID_ARGUMENT, "argument 0 is int32[1], but the program takes int32[]");
}

static void *request_cancellation(void *cancel) {
  sp_cancel_request(cancel);
  return NULL;
}

TEST(cancelling_ends_an_endless_loop) {
  sp_program *program = parse_program(
      "func main() { %t: bool[] = constant true %w = while { yield %t } do { yield } return }");
  sp_cancel cancel;
  sp_cancel_init(&cancel, NULL);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, request_cancellation, &cancel), 0);
  assert_fails(sp_evaluate(program, NULL, NULL, &cancel), SP_CANCELLED, "");
  pthread_join(thread, NULL);
  sp_cancel_destroy(&cancel);
  sp_program_free(program);
}

// ---- Collectives that span many tiles ----

enum { ROWS = 44, COLUMNS = 1004 };

static int32_t element_of(int64_t replica, int64_t row, int64_t column) {
  return (int32_t)(replica * 1000000 + row * COLUMNS + column);
}

static int32_t sum_of(int64_t row, int64_t column) {
  return 6000000 + REPLICAS * element_of(0, row, column);
}

static int32_t expected(sp_opcode op, int replica, int64_t row, int64_t column) {
  int64_t first_column = (int64_t)replica * (COLUMNS / REPLICAS);
  switch (op) {
  case SP_OP_ALL_REDUCE: return sum_of(row, column);
  case SP_OP_REDUCE_SCATTER: return sum_of(row, first_column + column);
  case SP_OP_ALL_GATHER: return element_of(column / COLUMNS, row, column % COLUMNS);
  case SP_OP_ALL_TO_ALL: return element_of(row / ROWS, row % ROWS, first_column + column);
  default: return replica ? element_of(replica - 1, row, column) : 0;
  }
}

// Replica i writes to buffer[i] of the results.
static void check_large(const sp_instr *instr, const int *buffer, sp_pool *pool) {
  int32_t *operands[REPLICAS], *buffers[REPLICAS];
  void *results[REPLICAS];
  for (int r = 0; r < REPLICAS; r++) {
    operands[r] = malloc(sp_type_bytes(&instr->operands[0]->type));
    buffers[r] = malloc(sp_type_bytes(&instr->type));
    for (int i = 0; i < ROWS * COLUMNS; i++) operands[r][i] = element_of(r, 0, i);
    results[r] = buffers[buffer[r]];
  }
  assert_ok(sp_eval_collective(instr, REPLICAS, 0, (const void *const *)operands, results, pool));
  int64_t width = instr->type.dims[1], count = sp_type_elements(&instr->type);
  for (int r = 0; r < REPLICAS; r++)
    for (int64_t i = 0; i < count; i++)
      assert_int_equal(((int32_t *)results[r])[i], expected(instr->op, r, i / width, i % width));
  for (int r = 0; r < REPLICAS; r++) free(operands[r]), free(buffers[r]);
}

TEST(large_collectives_are_right_on_a_pool_with_shared_or_private_results) {
  sp_program *program =
      parse_program("func main(%x: i32[44,1004]) replicas=4 {"
                    "%0 = all_reduce add %x groups=[[0,1,2,3]]"
                    "%1: i32[44,4016] = all_gather %x axis=1 groups=[[0,1,2,3]]"
                    "%2: i32[44,251] = reduce_scatter add %x axis=1 groups=[[0,1,2,3]]"
                    "%3: i32[176,251] = all_to_all %x axis=1 concat_axis=0 groups=[[0,1,2,3]]"
                    "%4 = permute %x pairs=[[0,1],[1,2],[2,3]] return }");
  sp_pool *pool;
  assert_ok(sp_pool_create(3, &pool));
  for (int i = 0; i < program->body.instrs.count; i++) {
    const sp_instr *instr = program->body.instrs.items[i];
    check_large(instr, (int[]){0, 1, 2, 3}, pool);
    if (instr->op != SP_OP_ALL_REDUCE && instr->op != SP_OP_ALL_GATHER) continue;
    check_large(instr, (int[]){0, 0, 0, 0}, pool);
    check_large(instr, (int[]){0, 1, 0, 1}, NULL);
  }
  sp_pool_free(pool);
  sp_program_free(program);
}

// ---- Random programs ----

static void widen(sp_dtype *dtype) {
  if (sp_dtype_in(*dtype, SP_FLOATS)) *dtype = SP_F64;
}

static sp_tensor *widened(const sp_tensor *tensor) {
  sp_type type = tensor->type;
  widen(&type.dtype);
  if (type.dtype != SP_F64) return sp_tensor_retain((sp_tensor *)tensor);
  sp_tensor *wide = NULL;
  assert_ok(sp_tensor_create(&type, &wide));
  for (int64_t i = sp_type_elements(&type); i-- > 0;)
    ((double *)wide->data)[i] = sp_tensor_real(tensor, i);
  return wide;
}

static void widen_all(sp_tensor **tensors, int count) {
  for (int i = 0; i < count; i++) {
    sp_tensor *narrow = tensors[i];
    tensors[i] = widened(narrow);
    sp_tensor_release(narrow);
  }
}

static void widen_block(sp_program *program, const sp_block *block) {
  for (int i = 0; i < block->parameters.count; i++) widen(&block->parameters.items[i]->type.dtype);
  for (int i = 0; i < block->instrs.count; i++) {
    sp_instr *instr = block->instrs.items[i];
    widen(&instr->type.dtype);
    if (instr->op == SP_OP_CONSTANT) {
      instr->value = widened(instr->value);
      assert_true(sp_arena_hold_tensor(&program->arena, instr->value));
    }
    for (int j = 0; j < instr->block_count; j++) widen_block(program, &instr->blocks[j]);
  }
}

// So nothing in them rounds, and tests of passes and engines may compare them exactly.
TEST(random_programs_give_the_same_results_in_float64) {
  for (uint64_t seed = 0; seed < 400; seed++) {
    test_program test = random_program(seed);
    sp_tensor **narrow = reference_results(&test);
    widen_all(narrow, test.result_count);
    widen_all(test.arguments, test.argument_count);
    widen_block(test.program, &test.program->body);
    sp_tensor **wide = reference_results(&test);
    assert_same_results(&test, narrow, wide);
    free_tensors(narrow, test.result_count);
    free_tensors(wide, test.result_count);
    free_test_program(&test);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(all_reduce_combines_within_each_group),
      cmocka_unit_test(all_reduce_adds_in_the_order_of_the_group),
      cmocka_unit_test(all_reduce_rounds_16_bit_sums_once),
      cmocka_unit_test(all_gather_joins_in_the_order_of_the_group),
      cmocka_unit_test(reduce_scatter_gives_each_member_its_part),
      cmocka_unit_test(all_to_all_splits_one_axis_and_joins_another),
      cmocka_unit_test(permute_gives_zeros_to_replicas_that_are_no_target),
      cmocka_unit_test(loops_run_their_own_number_of_times_and_swap_carried_values),
      cmocka_unit_test(a_case_out_of_range_takes_the_last_branch),
      cmocka_unit_test(groups_may_take_different_paths),
      cmocka_unit_test(a_group_that_cannot_meet_is_reported),
      cmocka_unit_test(arguments_must_have_the_parameters_types),
      cmocka_unit_test(cancelling_ends_an_endless_loop),
      cmocka_unit_test(large_collectives_are_right_on_a_pool_with_shared_or_private_results),
      cmocka_unit_test(random_programs_give_the_same_results_in_float64),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
