#include "fold/fold.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "eval/eval.h"
#include "ir/builder.h"
#include "support/programs.h"

// ---- Running a folded program ----

static sp_folded fold(const test_program *test, int devices) {
  int count = test->program->body.parameters.count;
  bool *shared = calloc((size_t)count + 1, sizeof(bool));
  assert_non_null(shared);
  for (int i = 0; i < count; i++) {
    shared[i] = true;
    for (int at = i; at < test->argument_count; at += count)
      shared[i] &= test->arguments[at] == test->arguments[i];
  }
  sp_folded folded;
  assert_ok(sp_fold_replicas(test->program, shared, devices, (sp_settings){0}, &folded));
  free(shared);
  return folded;
}

// Where value `index` of a replica is, in [device][place] with `width` places.
static int place_of(const sp_folded *folded, const sp_folded_place *place, int width, int replica) {
  return replica / folded->lanes * width + place->first +
         (place->is_shared ? 0 : replica % folded->lanes);
}

static void check_folded(const test_program *test, const sp_folded *folded, sp_tensor **want) {
  const sp_block *original = &test->program->body, *body = &folded->program->body;
  int devices = folded->program->replica_count;
  int takes = original->parameters.count, gives = original->results.count;
  sp_tensor **arguments =
      calloc((size_t)devices * (size_t)body->parameters.count + 1, sizeof(sp_tensor *));
  sp_tensor **results =
      calloc((size_t)devices * (size_t)body->results.count + 1, sizeof(sp_tensor *));
  sp_tensor **got = calloc((size_t)test->result_count + 1, sizeof(sp_tensor *));
  assert_true(arguments && results && got);
  for (int i = 0; i < test->argument_count; i++)
    arguments[place_of(folded, &folded->parameters[i % takes], body->parameters.count, i / takes)] =
        test->arguments[i];
  assert_ok(sp_evaluate(folded->program, arguments, results, NULL));
  for (int i = 0; i < test->result_count; i++) {
    const sp_folded_place *place = &folded->results[i % gives];
    got[i] = results[place_of(folded, place, body->results.count, i / gives)];
    if (place->is_shared) assert_tensor_near(want[i], want[i % gives], 0);
  }
  assert_same_results(test, got, want);
  free(got);
  free(arguments);
  free_tensors(results, devices * body->results.count);
}

// Returns whether the replicas can run together.
static bool check_every_divisor(const test_program *test) {
  sp_tensor **want = reference_results(test);
  bool folds = true;
  for (int devices = 1; folds && devices <= test->program->replica_count; devices++) {
    if (test->program->replica_count % devices) continue;
    sp_folded folded = fold(test, devices);
    folds = folded.program;
    if (folds) check_folded(test, &folded, want);
    sp_program_free(folded.program);
  }
  free_tensors(want, test->result_count);
  return folds;
}

// ---- Written programs ----

// In `body`, ALL stands for one group of every replica. Letter i of `sharing` is 's' if parameter i
// is the same on all replicas.
static test_program written(const char *parameters, const char *sharing, int replicas,
                            const char *body) {
  sp_text text = {0};
  sp_text_format(&text, "func main(%s) replicas=%d {", parameters, replicas);
  for (const char *all; (all = strstr(body, "ALL")); body = all + 3) {
    sp_text_format(&text, "%.*sgroups=[[0", (int)(all - body), body);
    for (int i = 1; i < replicas; i++) sp_text_format(&text, ",%d", i);
    sp_text_format(&text, "]]");
  }
  sp_text_format(&text, "%s }", body);
  sp_program *program = parse_program(sp_text_string(&text));
  sp_text_free(&text);

  int count = program->body.parameters.count;
  test_program test = {0, program,
                       calloc((size_t)count * (size_t)replicas + 1, sizeof(sp_tensor *)),
                       count * replicas, program->body.results.count * replicas};
  assert_non_null(test.arguments);
  test_random random = {7};
  for (int i = 0; i < test.argument_count; i++)
    test.arguments[i] =
        i >= count && sharing[i % count] == 's'
            ? sp_tensor_retain(test.arguments[i % count])
            : random_tensor(&random, &program->body.parameters.items[i % count]->type, 3);
  return test;
}

typedef struct {
  sp_opcode op;
  int count;
} tally;

#define TALLIES(...)                                                                               \
  (const tally[]) {                                                                                \
    __VA_ARGS__, { SP_OPCODE_COUNT, 0 }                                                            \
  }

// Checks the results, and the instructions on that many devices. Frees the test.
static void check_shape(test_program test, int devices, const tally *tallies) {
  assert_true(check_every_divisor(&test));
  sp_folded folded = fold(&test, devices);
  for (; tallies->op != SP_OPCODE_COUNT; tallies++)
    if (count_opcode(folded.program, tallies->op) != tallies->count)
      fail_msg("expected %d of %s in\n%s", tallies->count, sp_opcode_name(tallies->op),
               print_program(folded.program));
  sp_program_free(folded.program);
  free_test_program(&test);
}

// ---- Random programs ----

// Adds a large weight for each replica, and calls all parameters weights, so that they stay apart.
static void add_large_weight(test_program *test) {
  sp_builder b = {test->program};
  int replicas = b.program->replica_count, count = b.program->body.parameters.count + 1;
  sp_type type = SP_TYPE(SP_F32, 1 << 16);
  sp_parameter(&b, &type);
  bool *steady = SP_SCRATCH(&b, bool, count);
  sp_tensor **arguments = calloc((size_t)replicas * (size_t)count, sizeof(sp_tensor *));
  assert_true(steady && arguments);
  for (int i = 0; i < count; i++) steady[i] = i == count - 1 || (test->seed + (uint64_t)i) % 3;
  for (int i = 0; i < replicas * count; i++)
    if (i % count < count - 1) arguments[i] = test->arguments[i - i / count];
    else assert_ok(sp_tensor_create(&type, &arguments[i])); // Nothing reads it.
  free(test->arguments);
  b.program->steady_parameters = steady;
  test->arguments = arguments;
  test->argument_count += replicas;
}

static void check_random_programs(uint64_t first, bool with_weights) {
  int count = 500, folded = 0;
  for (int i = 0; i < count; i++) {
    test_program test = random_program(first + (uint64_t)i);
    if (with_weights) add_large_weight(&test);
    folded += check_every_divisor(&test);
    free_test_program(&test);
  }
  assert_true(folded > count * 3 / 4);
}

TEST(stacked_lanes_give_the_replicas_results) { check_random_programs(0, false); }
TEST(separate_lanes_give_the_replicas_results) { check_random_programs(1000000, true); }

// ---- What merges ----

static test_program dense_step(int replicas) {
  return written("%x: f32[4,6], %y: f32[4,3], %w: f32[6,3], %b: f32[3]", "--ss", replicas,
                 "%p: f32[4,3] = dot %x, %w  %bias: f32[4,3] = broadcast %b map=[1]"
                 "%z = add %p, %bias  %dz = sub %z, %y"
                 "%dw: f32[6,3] = dot %x, %dz transpose_a  %db: f32[3] = reduce add %dz axes=[0]"
                 "%decayed = add %dw, %w"
                 "%gw = all_reduce add %decayed ALL  %gb = all_reduce add %db ALL"
                 "%w2 = sub %w, %gw  %b2 = sub %b, %gb  return %w2, %b2");
}

TEST(a_data_parallel_step_becomes_the_step_for_the_whole_batch) {
  check_shape(dense_step(8), 1,
              TALLIES({SP_OP_DOT, 2}, {SP_OP_REDUCE, 1}, {SP_OP_CONCAT, 2}, {SP_OP_RESHAPE, 0},
                      {SP_OP_TRANSPOSE, 0}, {SP_OP_SLICE, 0}, {SP_OP_ALL_REDUCE, 0}));
  check_shape(
      dense_step(8), 2,
      TALLIES({SP_OP_DOT, 2}, {SP_OP_REDUCE, 1}, {SP_OP_ALL_REDUCE, 2}, {SP_OP_ALL_GATHER, 0}));
}

TEST(convolutions_and_their_gradients_take_the_whole_batch) {
  check_shape(written("%x: f32[2,6,2], %w: f32[3,2,4]", "-s", 4,
                      "%y: f32[2,4,4] = conv %x, %w window=[3]"
                      "%p: f32[2,2,4] = pool max %y window=[2] stride=[2]"
                      "%dy: f32[2,4,4] = pool_grad max %p, %y window=[2] stride=[2]"
                      "%dx: f32[2,6,2] = conv_input_grad %dy, %w window=[3]"
                      "%dw: f32[3,2,4] = conv_filter_grad %dx, %dy window=[3]"
                      "%g = all_reduce add %dw ALL  return %g"),
              1,
              TALLIES({SP_OP_CONV, 1}, {SP_OP_POOL, 1}, {SP_OP_POOL_GRAD, 1},
                      {SP_OP_CONV_INPUT_GRAD, 1}, {SP_OP_CONV_FILTER_GRAD, 1}, {SP_OP_REDUCE, 0},
                      {SP_OP_RESHAPE, 0}));
}

TEST(no_lane_has_a_gradient_of_its_own_for_a_table_or_in_mixed_precision) {
  check_shape(
      written("%ids: i32[5,1], %rows: f32[5,2], %x: bf16[3,4], %dy: bf16[2,3]", "----", 4,
              "%zeros: f32[4,2] = constant 0  %dense = scatter add %zeros, %ids, %rows"
              "%g = all_reduce add %dense ALL"
              "%half: bf16[4,2] = dot %x, %dy transpose_a transpose_b"
              "%full: f32[4,2] = convert %half  %h = all_reduce add %full ALL return %g, %h"),
      1, TALLIES({SP_OP_SCATTER, 1}, {SP_OP_DOT, 1}, {SP_OP_REDUCE, 0}));
}

// As in the gradient of a batch norm whose statistics are the whole pod's.
TEST(a_value_that_only_reaches_sums_is_summed_once) {
  check_shape(written("%x: f32[4,3], %y: f32[3], %gain: f32[3]", "--s", 4,
                      "%s: f32[3] = reduce add %x axes=[0]  %scaled = mul %s, %gain"
                      "%a = all_reduce add %scaled ALL  %again = all_reduce add %a ALL"
                      "%mixed = mul %a, %scaled  %more = add %mixed, %a  %own = sub %more, %y"
                      "%b = all_reduce add %own ALL  %c = all_reduce add %s ALL"
                      "return %again, %b, %c"),
              2, TALLIES({SP_OP_REDUCE, 3}, {SP_OP_ALL_REDUCE, 3}));
  check_shape(written("%x: f32[4,3], %gain: f32[3]", "-s", 4,
                      "%s: f32[3] = reduce add %x axes=[0]  %scaled = mul %s, %gain"
                      "%a = all_reduce add %scaled ALL  %square = mul %s, %s"
                      "%b = all_reduce add %square ALL  return %a, %b"),
              1, TALLIES({SP_OP_REDUCE, 3}));
}

TEST(a_loop_carries_a_list_in_the_shape_in_which_it_writes_it) {
  test_program test = written(
      "%list: f32[3,2], %row: f32[1,2]", "--", 4,
      "%zero: i32[] = constant 0  %one: i32[] = constant 1  %three: i32[] = constant 3"
      "%loop = while %zero, %list (%i: i32[], %l: f32[3,2]) { %go = lt %i, %three  yield %go }"
      "do (%i: i32[], %l: f32[3,2]) { %at: i32[2] = broadcast %i map=[]  %next = add %i, %one"
      "%written = dynamic_update_slice %l, %row, %at  yield %next, %written }"
      "%r = result %loop index=1  return %r");
  sp_folded folded = fold(&test, 1);
  sp_instr **loop = folded.program->body.instrs.items;
  while ((*loop)->op != SP_OP_WHILE) loop++;
  const sp_instr *write = sp_yields_of(*loop)->items[1];
  assert_int_equal(write->op, SP_OP_DYNAMIC_UPDATE_SLICE);
  assert_int_equal(write->operands[0]->op, SP_OP_PARAMETER);
  sp_program_free(folded.program);
  check_shape(test, 1, TALLIES({SP_OP_WHILE, 1}, {SP_OP_DYNAMIC_UPDATE_SLICE, 1}));
}

// `returned` is a result besides the summed gradient.
static test_program accumulating(const char *trips, const char *returned) {
  sp_text body = {0};
  sp_text_format(
      &body,
      "%%zero: i32[] = constant 0  %%one: i32[] = constant 1  %%three: i32[] = constant 3  %%id = "
      "replica_id"
      "%%loop = while %%zero, %%start (%%i: i32[], %%s: f32[3,3]) { %%go = lt %%i, %s  yield %%go }"
      "do (%%i: i32[], %%s: f32[3,3]) { %%next = add %%i, %%one  %%p: f32[3,3] = dot %%x, %%x "
      "transpose_a"
      "%%partly = add %%p, %%s  %%more = add %%partly, %%w  yield %%next, %%more }"
      "%%r = result %%loop index=1  %%twin = result %%loop index=%s  %%scaled = mul %%r, %%w"
      "%%g = all_reduce add %%scaled ALL  return %%g, %%twin",
      trips, returned);
  test_program test =
      written("%x: f32[2,3], %w: f32[3,3], %start: f32[3,3]", "-s-", 4, sp_text_string(&body));
  sp_text_free(&body);
  return test;
}

static int64_t elements_carried(test_program test, int devices) {
  assert_true(check_every_divisor(&test));
  sp_folded folded = fold(&test, devices);
  sp_instr **loop = folded.program->body.instrs.items;
  while ((*loop)->op != SP_OP_WHILE) loop++;
  int64_t elements = sp_type_elements(&(*loop)->operands[1]->type);
  sp_program_free(folded.program);
  free_test_program(&test);
  return elements;
}

TEST(on_one_device_a_loop_accumulates_one_gradient_for_all_lanes) {
  assert_int_equal(elements_carried(accumulating("%three", "0"), 1), 9);
  assert_int_equal(elements_carried(accumulating("%three", "0"), 2), 2 * 9);
  assert_int_equal(elements_carried(accumulating("%three", "1"), 1), 4 * 9);
  check_shape(accumulating("%id", "0"), 1, TALLIES({SP_OP_WHILE, 4}));
}

TEST(large_tiles_and_their_updates_are_never_joined) {
  check_shape(
      written("%x: f32[2,256], %w: f32[256,256], %b: f32[256], %m: f32[256,256]", "s---", 2,
              "%p: f32[2,256] = dot %x, %w  %bias: f32[2,256] = broadcast %b map=[1]"
              "%h = add %p, %bias  %y = all_reduce add %h ALL"
              "%g: f32[256,256] = dot %h, %y transpose_a  %db: f32[256] = reduce add %h axes=[0]"
              "%m2 = add %m, %g  %w2 = sub %w, %m2  %b2 = sub %b, %db  return %w2, %b2, %m2"),
      1, TALLIES({SP_OP_DOT, 4}, {SP_OP_CONCAT, 0}, {SP_OP_SLICE, 0}));
}

TEST(large_examples_are_joined_even_if_they_pass_through) {
  check_shape(written("%x: f32[8192,8], %w: f32[8,8]", "-s", 2,
                      "%p: f32[8192,8] = dot %x, %w  %y = add %x, %p  return %y"),
              1, TALLIES({SP_OP_DOT, 1}, {SP_OP_APPLY, 1}));
}

// The instructions that stack only with many lanes, or that random programs seldom vary.
static test_program awkward_step(int replicas) {
  return written("%x: f32[2,6,2], %w: f32[3,1,4], %key: u64[], %counter: u64[2], %at: u64[3]",
                 "-----", replicas,
                 "%y: f32[2,4,4] = conv %x, %w window=[3] feature_groups=2"
                 "%dx: f32[2,6,2] = conv_input_grad %y, %w window=[3] feature_groups=2"
                 "%dw: f32[3,1,4] = conv_filter_grad %dx, %y window=[3] feature_groups=2"
                 "%near_end = not %counter  %wide_key = not %key"
                 "%bits: u32[5,4] = philox %wide_key, %near_end"
                 "%id = replica_id  %starts: i32[3] = broadcast %id map=[]"
                 "%part: f32[1,2,2] = dynamic_slice %dx, %starts"
                 "%far = neg %at  %patched = dynamic_update_slice %y, %part, %far"
                 "%a = all_reduce max %dw ALL  %b = all_reduce xor %bits ALL"
                 "%c: f32[2,4,4] = all_reduce min %patched ALL  return %a, %b, %c");
}

static int size_on_one_device(test_program test) {
  sp_folded folded = fold(&test, 1);
  int size = folded.program->body.instrs.count - count_opcode(folded.program, SP_OP_RESHAPE);
  sp_program_free(folded.program);
  free_test_program(&test);
  return size;
}

TEST(the_program_does_not_grow_with_the_lanes) {
  check_shape(awkward_step(36), 1, TALLIES({SP_OP_CONV, 1}, {SP_OP_CONV_FILTER_GRAD, 1}));
  assert_int_equal(size_on_one_device(awkward_step(256)), size_on_one_device(awkward_step(36)));
  assert_int_equal(size_on_one_device(dense_step(256)), size_on_one_device(dense_step(2)));
}

TEST(the_highest_rank_needs_no_room_for_lanes) {
  check_shape(written("%x: f32[2,1,1,1,1,1,1,1,1,1,3,4], %w: f32[2,1,1,1,1,1,1,1,1,1,3,4]", "-s", 4,
                      "%y = reverse %x axes=[0,11]  %sum = all_reduce add %y ALL"
                      "%twice = all_reduce add %w groups=[[0,3],[1,2]]"
                      "%z: f32[8,1,1,1,1,1,1,1,1,1,3,1] = all_to_all %y axis=11 concat_axis=0 ALL"
                      "return %sum, %twice, %z"),
              1, TALLIES({SP_OP_REVERSE, 4}));
}

// ---- Collectives, divergence and the host ----

static test_program collectives(const char *groups) {
  sp_text body = {0};
  sp_text_format(&body,
                 "%%a = all_reduce add %%x groups=%s"
                 "%%b: bf16[3,8,4] = reduce_scatter add %%wide axis=1 groups=%s"
                 "%%c: bf16[12,2,4] = all_to_all %%x axis=1 concat_axis=0 groups=%s"
                 "%%d: bf16[3,8,16] = all_gather %%x axis=2 groups=%s  return %%a, %%b, %%c, %%d",
                 groups, groups, groups, groups);
  test_program test =
      written("%x: bf16[3,8,4], %wide: bf16[3,32,4]", "--", 8, sp_text_string(&body));
  sp_text_free(&body);
  return test;
}

TEST(groups_with_a_pattern_send_only_what_must_cross_devices) {
  check_shape(collectives("[[0,1,2,3],[4,5,6,7]]"), 2,
              TALLIES({SP_OP_ALL_REDUCE, 0}, {SP_OP_ALL_GATHER, 0}, {SP_OP_ALL_TO_ALL, 0}));
  const char *crossing[] = {"[[0,2,4,6],[1,3,5,7]]", "[[7,4,3,0],[5,6,1,2]]"};
  for (int i = 0; i < SP_LENGTH(crossing); i++)
    check_shape(collectives(crossing[i]), 2,
                TALLIES({SP_OP_ALL_REDUCE, 1}, {SP_OP_REDUCE_SCATTER, 1}, {SP_OP_ALL_TO_ALL, 1},
                        {SP_OP_ALL_GATHER, 1}));
  check_shape(collectives("[[0,1,2,7],[4,5,6,3]]"), 2, TALLIES({SP_OP_ALL_GATHER, 4}));
}

static test_program branching(const char *choice, const char *inside) {
  char body[256];
  snprintf(body, sizeof body,
           "%%id = replica_id  %%c = case %s { %%y: f32[2] = %s  yield %%y } or { yield %%x }"
           "%%r = result %%c index=0  return %%r",
           choice, inside);
  return written("%x: f32[2], %n: i32[]", "-s", 4, body);
}

TEST(replicas_that_may_part_fold_unless_they_must_meet) {
  check_shape(branching("%id", "neg %x"), 1, TALLIES({SP_OP_CASE, 4}));
  check_shape(branching("%n", "all_reduce add %x ALL"), 1, TALLIES({SP_OP_CASE, 1}));
  const char *meetings[] = {"all_reduce add %x ALL", "host_call %x index=0"};
  for (int i = 0; i < SP_LENGTH(meetings); i++) {
    test_program test = branching("%id", meetings[i]);
    for (int devices = 1; devices <= 4; devices *= 2) assert_null(fold(&test, devices).program);
    free_test_program(&test);
  }
}

TEST(each_lane_makes_its_own_host_calls_in_order) {
  test_program test = written("%x: f32[2]", "-", 6,
                              "%a: f32[2] = host_call %x index=4 has_effect"
                              "%b: f32[2] = host_call %a index=5 has_effect  return %b");
  sp_folded folded = fold(&test, 2);
  const sp_block *body = &folded.program->body;
  assert_int_equal(body->instrs.count, 6);
  for (int i = 0; i < 6; i++) {
    const sp_instr *call = body->instrs.items[i];
    assert_int_equal(call->attrs.index, 4 + i / 3);
    assert_int_equal(call->attrs.axis, i % 3);
    assert_ptr_equal(call->operands[0], (i < 3 ? body->parameters : body->instrs).items[i % 3]);
  }
  sp_program_free(folded.program);
  free_test_program(&test);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(stacked_lanes_give_the_replicas_results),
      cmocka_unit_test(separate_lanes_give_the_replicas_results),
      cmocka_unit_test(a_data_parallel_step_becomes_the_step_for_the_whole_batch),
      cmocka_unit_test(convolutions_and_their_gradients_take_the_whole_batch),
      cmocka_unit_test(no_lane_has_a_gradient_of_its_own_for_a_table_or_in_mixed_precision),
      cmocka_unit_test(a_value_that_only_reaches_sums_is_summed_once),
      cmocka_unit_test(a_loop_carries_a_list_in_the_shape_in_which_it_writes_it),
      cmocka_unit_test(on_one_device_a_loop_accumulates_one_gradient_for_all_lanes),
      cmocka_unit_test(large_tiles_and_their_updates_are_never_joined),
      cmocka_unit_test(large_examples_are_joined_even_if_they_pass_through),
      cmocka_unit_test(the_program_does_not_grow_with_the_lanes),
      cmocka_unit_test(the_highest_rank_needs_no_room_for_lanes),
      cmocka_unit_test(groups_with_a_pattern_send_only_what_must_cross_devices),
      cmocka_unit_test(replicas_that_may_part_fold_unless_they_must_meet),
      cmocka_unit_test(each_lane_makes_its_own_host_calls_in_order),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
