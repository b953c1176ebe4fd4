// Split programs run on a pretended device: the evaluator, with absent tensors for results.
#include "split/split.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "eval/eval.h"
#include "eval/reference.h"
#include "ir/verify.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "split/loops.h"
#include "support/programs.h"

enum { MOST_REPLICAS = 8, MOST_VALUES = 8 };

// ---- The host ----

// A call gives its first operand, or else the number of the call. It keeps a hash of all it sees.
typedef struct {
  uint64_t hash;
  int calls;
} host_log;

static void add_to_log(host_log *log, uint64_t number) {
  log->hash = (log->hash ^ number) * 0x100000001b3;
}

static void answer(host_log *log, int replica, const sp_instr *instr, const void *const *operands,
                   void *result) {
  add_to_log(log, (uint64_t)replica);
  add_to_log(log, (uint64_t)instr->attrs.index);
  for (int i = 0; i < instr->operand_count; i++)
    for (size_t at = 0; at < sp_type_bytes(&instr->operands[i]->type); at++)
      add_to_log(log, ((const uint8_t *)operands[i])[at]);
  log->calls++;
  size_t size = sp_dtype_size(instr->type.dtype), bytes = sp_type_bytes(&instr->type);
  if (instr->operand_count) memcpy(result, operands[0], bytes);
  for (size_t at = 0; !instr->operand_count && at < bytes; at += size)
    sp_store_int(instr->type.dtype, log->calls, (char *)result + at);
}

// ---- The device ----

typedef struct {
  const sp_stepped_replica *replicas;
  host_log log;
  int runs, fetches, donations;
  int cancels_at; // The run, from 1 on.
  sp_cancel cancel;
} device;

typedef struct {
  sp_absence absence;
  device *device;
  sp_tensor *value; // NULL once it is spent.
} buffer;

static sp_status *fetch_buffer(sp_tensor *tensor, bool remembers, sp_tensor **out) {
  (void)remembers;
  buffer *held = tensor->owner;
  assert_non_null(held->value);
  held->device->fetches++;
  *out = sp_tensor_retain(held->value);
  return NULL;
}

static void free_buffer(void *held) {
  sp_tensor_release(((buffer *)held)->value);
  free(held);
}

// Takes over the reference.
static sp_tensor *on_device(device *d, sp_tensor *value) {
  buffer *held = malloc(sizeof *held);
  assert_non_null(held);
  *held = (buffer){{fetch_buffer}, d, value};
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_create_absent(&value->type, &held->absence, free_buffer, &tensor));
  return tensor;
}

// A new reference. What is spent cannot be read again, not even by the same run.
static sp_tensor *take_argument(sp_tensor *tensor, bool is_spent) {
  if (!sp_tensor_is_absent(tensor)) return sp_tensor_retain(tensor);
  buffer *held = tensor->owner;
  assert_non_null(held->value);
  sp_tensor *value = sp_tensor_retain(held->value);
  if (is_spent) sp_tensor_release_all(&held->value, 1);
  return value;
}

static sp_status *run_segment(void *context, const sp_segment_run *run) {
  device *d = context;
  const sp_segment *segment = &d->replicas[run->first_replica].split->segments[run->segment];
  const sp_block *body = &segment->program->body;
  assert_int_equal(run->replica_count, segment->program->replica_count);
  int count = run->replica_count * body->parameters.count;
  sp_tensor **arguments = calloc((size_t)count + 1, sizeof(sp_tensor *));
  assert_non_null(arguments);
  for (int i = 0; i < count; i++) {
    arguments[i] = take_argument(run->arguments[i], run->is_spent[i]);
    d->donations += run->is_spent[i] && segment->successors[i % body->parameters.count] >= 0;
  }
  sp_status *status = sp_evaluate(segment->program, arguments, run->results, NULL);
  free_tensors(arguments, count);
  for (int i = 0; !status && i < run->replica_count * body->results.count; i++)
    run->results[i] = on_device(d, run->results[i]);
  if (++d->runs == d->cancels_at) sp_cancel_request(&d->cancel);
  return status;
}

static sp_status *call_host(void *context, int replica, const sp_instr *instr,
                            const void *const *operands, void *result) {
  answer(&((device *)context)->log, replica, instr, operands, result);
  return NULL;
}

static sp_split *split_of(const sp_program *program, sp_split_options options) {
  sp_split *split = NULL;
  assert_ok(sp_split_program(program, options, &split));
  for (int i = 0; i < split->segment_count; i++) {
    assert_ok(sp_verify(split->segments[i].program));
    assert_int_equal(count_opcode(split->segments[i].program, SP_OP_HOST_CALL), 0);
  }
  return split;
}

// Fetches the results, without counting that.
static sp_status *step(device *d, const sp_stepped_replica *replicas, int count, int result_count) {
  d->replicas = replicas;
  sp_cancel_init(&d->cancel, NULL);
  sp_status *status = sp_step_replicas(replicas, count,
                                       &(sp_stepping){run_segment, call_host, d, NULL, &d->cancel});
  sp_cancel_destroy(&d->cancel);
  for (int i = 0; !status && i < count * result_count; i++) {
    sp_tensor **result = &replicas[i / result_count].results[i % result_count];
    sp_tensor *present = take_argument(*result, false);
    sp_tensor_release(*result);
    *result = present;
  }
  return status;
}

// ---- Random programs ----

typedef struct {
  test_random random;
  const sp_block *only_block; // For host calls; NULL for any.
  int rarity, calls;
} meddler;

// Sends some values through the host, shows it others, and hides some loops' counters.
static sp_value meddle(sp_builder *b, sp_instr *x, void *context) {
  meddler *m = context;
  if (sp_applies(x, SP_FN_LT) && x->type.rank == 0 && random_between(&m->random, 0, 1) &&
      x->operands[0]->type.dtype == SP_I32)
    return sp_unary(b, SP_FN_NOT, sp_less_equal(b, x->operands[1], x->operands[0]));
  if (x->block_count || x->op == SP_OP_RESULT || !x->operand_count ||
      (m->only_block && b->block != m->only_block) || random_between(&m->random, 0, m->rarity))
    return NULL;
  sp_value *operand = &x->operands[random_between(&m->random, 0, x->operand_count - 1)];
  sp_value echo = sp_call_host(b, m->calls++, true, operand, 1, &(*operand)->type);
  if (random_between(&m->random, 0, 1)) *operand = echo;
  return NULL;
}

typedef struct {
  host_log *log;
  int replica;
} reference_host;

static sp_status *call_reference_host(void *context, const sp_instr *instr,
                                      const void *const *operands, void *result) {
  const reference_host *host = context;
  answer(host->log, host->replica, instr, operands, result);
  return NULL;
}

static host_log evaluate_whole(const test_program *test, sp_tensor **results) {
  const sp_block *body = &test->program->body;
  host_log log = {0};
  reference_host hosts[MOST_REPLICAS];
  sp_evaluated_replica replicas[MOST_REPLICAS];
  for (ptrdiff_t i = 0; i < test->program->replica_count; i++) {
    hosts[i] = (reference_host){&log, (int)i};
    replicas[i] =
        (sp_evaluated_replica){test->program, test->arguments + i * body->parameters.count,
                               results + i * body->results.count, call_reference_host, &hosts[i]};
  }
  assert_ok(sp_evaluate_replicas(replicas, test->program->replica_count, NULL, NULL));
  return log;
}

// Every argument is a tensor of its own on the device, and may be spent.
static device evaluate_split(const test_program *test, bool runs_apart, sp_tensor **results) {
  const sp_block *body = &test->program->body;
  sp_arena arena = {0};
  int *successors = SP_NEW(&arena, int, body->parameters.count);
  bool *may_spend = SP_NEW(&arena, bool, body->parameters.count);
  sp_tensor **arguments = SP_NEW(&arena, sp_tensor *, test->argument_count);
  assert_true(successors && may_spend && arguments);
  for (int i = 0; i < body->parameters.count; i++) {
    successors[i] = i % body->results.count;
    may_spend[i] = true;
  }
  device d = {0};
  for (int i = 0; i < test->argument_count; i++)
    arguments[i] = on_device(&d, sp_tensor_retain(test->arguments[i]));
  sp_split *split = split_of(test->program, (sp_split_options){runs_apart, successors});
  sp_stepped_replica replicas[MOST_REPLICAS];
  for (ptrdiff_t i = 0; i < test->program->replica_count; i++)
    replicas[i] = (sp_stepped_replica){split, arguments + i * body->parameters.count, may_spend,
                                       results + i * body->results.count};
  assert_ok(step(&d, replicas, test->program->replica_count, body->results.count));
  d.replicas = NULL;
  sp_split_free(split);
  sp_tensor_release_all(arguments, test->argument_count);
  sp_arena_free(&arena);
  return d;
}

static bool diverges(const test_program *test) {
  sp_arena arena = {0};
  int count = test->program->body.parameters.count;
  bool *shared = SP_NEW(&arena, bool, count);
  bool *varying = SP_NEW(&arena, bool, test->program->id_limit);
  assert_true(shared && varying);
  for (int i = 0; i < count; i++)
    shared[i] = test->arguments[i] == test->arguments[test->argument_count - count + i];
  bool found = sp_find_varying(test->program, shared, varying);
  sp_arena_free(&arena);
  return found;
}

static bool has_inner_collective(const sp_block *body) {
  for (int i = 0; i < body->instrs.count; i++)
    if (body->instrs.items[i]->block_count && sp_communicates(body->instrs.items[i])) return true;
  return false;
}

static void check_random_programs(bool runs_apart) {
  int runs = 0, donations = 0;
  for (uint64_t seed = 0; seed < 600; seed++) {
    test_program test = random_program(seed);
    meddler m = {{seed}, .rarity = 2 << seed % 6};
    if (!runs_apart && diverges(&test)) m.only_block = &test.program->body;
    if (!m.only_block || !has_inner_collective(m.only_block)) {
      assert_ok(sp_rewrite_program(test.program, meddle, &m));
      sp_tensor **got = calloc((size_t)test.result_count, sizeof(sp_tensor *));
      sp_tensor **want = calloc((size_t)test.result_count, sizeof(sp_tensor *));
      assert_true(got && want);
      host_log log = evaluate_whole(&test, want);
      device d = evaluate_split(&test, runs_apart, got);
      assert_same_results(&test, got, want);
      assert_int_equal(d.log.calls, log.calls);
      assert_int_equal(d.log.hash, log.hash);
      runs += d.runs, donations += d.donations;
      free_tensors(got, test.result_count);
      free_tensors(want, test.result_count);
    }
    free_test_program(&test);
  }
  assert_true(runs > 500 && donations > 10);
}

TEST(replicas_that_run_together_match_the_evaluator) { check_random_programs(false); }

TEST(replicas_that_run_apart_match_the_evaluator) { check_random_programs(true); }

// ---- Chosen programs ----

typedef struct {
  sp_split_options options;
  const char *arguments[MOST_VALUES]; // The same for each replica, and on the device.
  const bool *may_spend;
  int cancels_at;

  device device;
  sp_program *program;
  sp_split *split;
  sp_tensor *results[MOST_REPLICAS][MOST_VALUES];
} trial;

static sp_status *try_program(trial *t, const char *text) {
  t->program = parse_program(text);
  t->split = split_of(t->program, t->options);
  t->device.cancels_at = t->cancels_at;
  sp_tensor *arguments[MOST_VALUES] = {0};
  for (int i = 0; t->arguments[i]; i++)
    arguments[i] = on_device(&t->device, parse_tensor(t->arguments[i]));
  sp_stepped_replica replicas[MOST_REPLICAS];
  for (int i = 0; i < t->program->replica_count; i++)
    replicas[i] = (sp_stepped_replica){t->split, arguments, t->may_spend, t->results[i]};
  sp_status *status =
      step(&t->device, replicas, t->program->replica_count, t->program->body.results.count);
  t->device.replicas = NULL;
  sp_tensor_release_all(arguments, MOST_VALUES);
  return status;
}

static void end_trial(trial *t) {
  for (int i = 0; i < MOST_REPLICAS; i++) sp_tensor_release_all(t->results[i], MOST_VALUES);
  sp_split_free(t->split);
  sp_program_free(t->program);
}

TEST(the_host_runs_ahead_of_a_loop_that_it_feeds) {
  trial t = {.arguments = {"f32[2] [1, 2]"}};
  assert_ok(try_program(&t, "func main(%w0: f32[2]) {"
                            "  %zero: i32[] = constant 0  %one: i32[] = constant 1"
                            "  %n: i32[] = constant 10"
                            "  %loop = while %zero, %w0 (%i: i32[], %w: f32[2]) {"
                            "    %more = lt %i, %n  yield %more"
                            "  } do (%i: i32[], %w: f32[2]) {"
                            "    %same = abs %w"
                            "    %x: f32[2] = host_call index=0 has_effect"
                            "    %sum = add %same, %x"
                            "    %next = add %i, %one"
                            "    yield %next, %sum"
                            "  }"
                            "  %w = result %loop index=1  return %w }"));
  assert_tensor_is(t.results[0][0], "f32[2] [56, 57]");
  assert_int_equal(t.split->segment_count, 1);
  assert_int_equal(t.device.runs, 10);
  assert_int_equal(t.device.fetches, 0);
  assert_int_equal(t.device.donations, 9); // The first trip has the caller's tensor.
  end_trial(&t);
}

TEST(work_between_calls_that_do_not_feed_it_is_one_segment) {
  trial t = {.arguments = {"f32[2] [1, 2]"}};
  assert_ok(try_program(&t, "func main(%x: f32[2]) {"
                            "  %a = neg %x  %sent = host_call %a index=0 has_effect"
                            "  %b = add %a, %a  %sent_too = host_call %b index=1 has_effect"
                            "  %c = mul %b, %b  return %c }"));
  assert_tensor_is(t.results[0][0], "f32[2] [4, 16]");
  assert_int_equal(t.device.runs, 1);
  assert_int_equal(t.device.fetches, 2);
  end_trial(&t);
}

TEST(equal_segments_are_one_and_copy_their_broadcasts) {
  trial t = {.arguments = {"f32[2] [1, 2]"}};
  assert_ok(try_program(&t, "func main(%x: f32[2]) {"
                            "  %k: f32[] = constant 3  %ks: f32[2] = broadcast %k map=[]"
                            "  %a = mul %x, %ks from \"a\"  %b = host_call %a index=0"
                            "  %c = mul %b, %ks from \"c\"  %d = host_call %c index=1"
                            "  %e = mul %d, %ks from \"e\"  return %e }"));
  assert_tensor_is(t.results[0][0], "f32[2] [27, 54]");
  assert_int_equal(t.device.runs, 3);
  assert_int_equal(t.split->segment_count, 1);
  assert_int_equal(t.split->segments[0].program->body.parameters.count, 1);
  end_trial(&t);
}

TEST(large_constants_are_arguments) {
  sp_text text = {0};
  sp_text_format(&text, "func main() { %%filled: i32[2000] = constant 1"
                        "  %%k: i32[2000] = constant [0");
  for (int i = 1; i < 2000; i++) sp_text_format(&text, ", %d", i);
  sp_text_format(&text, "]  %%x = add %%k, %%filled"
                        "  %%sum: i32[] = reduce add %%x axes=[0]  return %%sum }");
  trial t = {0};
  assert_ok(try_program(&t, sp_text_string(&text)));
  assert_tensor_is(t.results[0][0], "i32[] 2001000");
  assert_int_equal(t.split->segments[0].program->body.parameters.count, 1);
  assert_int_equal(count_opcode(t.split->segments[0].program, SP_OP_CONSTANT), 1);
  end_trial(&t);
  sp_text_free(&text);
}

TEST(only_the_last_work_spends_an_argument) {
  const char *programs[] = {
      "func main(%w: f32[2]) {"
      "  %half = neg %w  %new = add %w, %w  %back = host_call %half index=0"
      "  %y = abs %back  return %new, %y }",
      ("func main(%w: f32[2]) {"
       "  %new = add %w, %w  %sent = host_call %new index=0 has_effect  return %new }"),
      "func main(%w: f32[2]) { %new = add %w, %w  return %new, %w }",
  };
  for (int i = 0; i < 3; i++) {
    trial t = {{.successors = (int[]){0}}, {"f32[2] [1, 2]"}, (bool[]){true}};
    assert_ok(try_program(&t, programs[i]));
    assert_tensor_is(t.results[0][0], "f32[2] [2, 4]");
    assert_int_equal(t.device.donations, i == 0);
    end_trial(&t);
  }
}

TEST(a_launch_that_has_spent_its_arguments_is_not_cancelled) {
  trial t = {{.successors = (int[]){0}}, {"f32[] 1"}, (bool[]){true}, .cancels_at = 1};
  assert_ok(try_program(&t, "func main(%w: f32[]) { %new = add %w, %w  return %new }"));
  assert_int_equal(t.device.donations, 1);
  end_trial(&t);
}

// Each replica adds `step` to i, from its own number, while the test of i and n holds.
static sp_status *try_loop(trial *t, const char *test, int step) {
  sp_text text = {0};
  sp_text_format(&text,
                 "func main(%%n: i32[]) replicas=2 {"
                 "  %%start = replica_id  %%step: i32[] = constant %d"
                 "  %%huge: i32[] = constant 2147483647"
                 "  %%loop = while %%start (%%i: i32[]) { %%more = %s  yield %%more }"
                 "  do (%%i: i32[]) { %%next = add %%i, %%step  yield %%next }"
                 "  %%end = result %%loop index=0"
                 "  %%sum = all_reduce add %%end groups=[[0,1]]  return %%sum }",
                 step, test);
  sp_status *status = try_program(t, sp_text_string(&text));
  sp_text_free(&text);
  return status;
}

TEST(counted_loops_stay_whole) {
  trial up = {.arguments = {"i32[] 3000"}}, down = {.arguments = {"i32[] -3000"}};
  assert_ok(try_loop(&up, "lt %i, %n", 1));
  assert_ok(try_loop(&down, "le %n, %i", -1));
  assert_tensor_is(up.results[1][0], "i32[] 6000");
  assert_tensor_is(down.results[1][0], "i32[] -6002");
  assert_int_equal(up.device.runs + down.device.runs, 2);
  end_trial(&up);
  end_trial(&down);
}

TEST(other_loops_pause_though_replicas_end_them_at_different_times) {
  trial t = {.arguments = {"i32[] 2048"}};
  assert_ok(try_loop(&t, "ne %i, %n", 1));
  assert_tensor_is(t.results[0][0], "i32[] 4096");
  assert_int_equal(t.device.runs, 3 + 2 + 1);
  end_trial(&t);
}

TEST(an_endless_loop_can_be_cancelled) {
  const char *tests[] = {"lt %i, %n", "lt %i, %huge", "le %n, %n"};
  for (int i = 0; i < 3; i++) {
    trial t = {.arguments = {"i32[] 5"}, .cancels_at = 4};
    assert_fails(try_loop(&t, tests[i], i), SP_CANCELLED, "");
    end_trial(&t);
  }
}

TEST(replicas_at_different_collectives_get_an_error) {
  trial t = {{.runs_apart = true}, {"f32[] 1"}};
  assert_fails(try_program(&t, "func main(%x: f32[]) replicas=2 {"
                               "  %id = replica_id  %y = neg %x"
                               "  %choice = case %id {"
                               "    %sum = all_reduce add %y groups=[[0,1]]  yield %sum"
                               "  } or { yield %y }"
                               "  %z = result %choice index=0  return %z }"),
               SP_FAILED_PRECONDITION, "replica 0 waits at all_reduce for replica 1");
  end_trial(&t);
}

TEST(replicas_with_different_programs_meet_on_the_host) {
  const char *texts[] = {
      "func main() replicas=2 { %x: i32[3] = iota axis=0  %own: i32[] = reduce add %x axes=[0]"
      "  %sum = all_reduce add %own groups=[[0,1]] from \"sum\"  %y = neg %sum  return %y }",
      "func main() replicas=2 { %x: i32[5] = iota axis=0  %own: i32[] = reduce add %x axes=[0]"
      "  %sum = all_reduce add %own groups=[[0,1]] from \"sum\"  return %sum }"};
  sp_program *programs[2];
  sp_split *splits[2];
  sp_tensor *results[2] = {0};
  sp_stepped_replica replicas[2];
  for (int i = 0; i < 2; i++) {
    programs[i] = parse_program(texts[i]);
    splits[i] = split_of(programs[i], (sp_split_options){.runs_apart = true});
    replicas[i] = (sp_stepped_replica){splits[i], .results = &results[i]};
  }
  device d = {0};
  assert_ok(step(&d, replicas, 2, 1));
  assert_tensor_is(results[0], "i32[] -13");
  assert_tensor_is(results[1], "i32[] 13");
  sp_tensor_release_all(results, 2);
  for (int i = 0; i < 2; i++) {
    sp_split_free(splits[i]);
    sp_program_free(programs[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(replicas_that_run_together_match_the_evaluator),
      cmocka_unit_test(replicas_that_run_apart_match_the_evaluator),
      cmocka_unit_test(the_host_runs_ahead_of_a_loop_that_it_feeds),
      cmocka_unit_test(work_between_calls_that_do_not_feed_it_is_one_segment),
      cmocka_unit_test(equal_segments_are_one_and_copy_their_broadcasts),
      cmocka_unit_test(large_constants_are_arguments),
      cmocka_unit_test(only_the_last_work_spends_an_argument),
      cmocka_unit_test(a_launch_that_has_spent_its_arguments_is_not_cancelled),
      cmocka_unit_test(counted_loops_stay_whole),
      cmocka_unit_test(other_loops_pause_though_replicas_end_them_at_different_times),
      cmocka_unit_test(an_endless_loop_can_be_cancelled),
      cmocka_unit_test(replicas_at_different_collectives_get_an_error),
      cmocka_unit_test(replicas_with_different_programs_meet_on_the_host),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
