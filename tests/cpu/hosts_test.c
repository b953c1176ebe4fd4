// The CPU engine on hosts that are threads.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "passes/passes.h"
#include "support/engine.h"
#include "support/files.h"
#include "support/thread_hosts.h"

enum { MOST_HOSTS = 3, MOST_REPLICAS = 8, MOST_PARAMETERS = 64 };
enum { ANSWER_BYTES = 32 }; // What each replica says in a roll call.

typedef struct {
  int host_count;
  int32_t hosts[MOST_REPLICAS];
  sp_settings settings;
  unsigned separately;                    // Hosts whose replicas do not run in lockstep.
  const test_program *others[MOST_HOSTS]; // For hosts with a program and arguments of their own.
  sp_recorder *recorder;                  // For host 0.
  bool fails_host_calls;

  const test_program *test;
  sp_cancel cancel;
  sp_tensor **results;
  sp_traffic traffic[MOST_HOSTS];
  sp_cpu_summary summaries[MOST_HOSTS];
  sp_status *statuses[MOST_HOSTS];
} pod;

static sp_status *call_host(void *host, const sp_instr *instr, const void *const *operands,
                            void *result) {
  (void)host, (void)instr, (void)operands, (void)result;
  return sp_error(SP_OUT_OF_RANGE, "no more input");
}

static int list_runs(pod *p, int host, const test_program *test, sp_replica_run *runs,
                     bool *shared) {
  const sp_block *body = &test->program->body;
  int count = 0;
  for (ptrdiff_t r = 0; r < test->program->replica_count; r++)
    if (p->hosts[r] == host)
      runs[count++] = (sp_replica_run){NULL,
                                       test->arguments + r * body->parameters.count,
                                       p->results + r * body->results.count,
                                       call_host,
                                       .id = (int)r,
                                       .epoch = 1};
  for (int i = 0; i < body->parameters.count; i++) {
    shared[i] = true;
    for (int j = 1; j < count; j++) shared[i] &= runs[j].arguments[i] == runs[0].arguments[i];
  }
  return count;
}

static sp_status *run_host(sp_transport *transport, void *context) {
  pod *p = context;
  int host = transport->host;
  const test_program *test = p->others[host] ? p->others[host] : p->test;
  sp_replica_run runs[MOST_REPLICAS];
  bool shared[MOST_PARAMETERS];
  int count = list_runs(p, host, test, runs, shared);
  if (!count) return NULL;
  sp_engine *engine;
  sp_executable *executable;
  SP_TRY(sp_cpu_engine_create(NULL, p->settings, &engine));
  SP_TRY(engine->compile(engine, test->program, p->separately >> host & 1 ? NULL : shared,
                         &(sp_host_map){transport, p->hosts}, &executable));
  p->summaries[host] = sp_cpu_summarise(executable);
  sp_replica_recording recording = {p->recorder, "cluster", 1};
  for (int i = 0; i < count; i++) {
    runs[i].executable = executable;
    runs[i].recording = p->recorder && !host ? &recording : NULL;
  }
  p->statuses[host] = engine->run(engine, runs, count, &p->cancel);
  // Hosts find a mismatch each for itself; anything else is for the runtime to pass on.
  if (p->statuses[host] && p->fails_host_calls) sp_cancel_request(&p->cancel);
  p->traffic[host] = transport->traffic(transport);
  engine->free_executable(executable);
  engine->destroy(engine);
  return NULL;
}

static void run_pod(const test_program *test, pod *p) {
  assert_in_range(test->program->body.parameters.count, 0, MOST_PARAMETERS);
  p->test = test;
  p->results = calloc((size_t)test->result_count + 1, sizeof(sp_tensor *));
  sp_cancel_init(&p->cancel, NULL);
  thread_hosts *hosts = thread_hosts_create(p->host_count);
  assert_ok(thread_hosts_run(hosts, run_host, p));
  thread_hosts_free(hosts);
  sp_cancel_destroy(&p->cancel);
}

static void check_pod(const test_program *test, pod *p) {
  run_pod(test, p);
  for (int host = 0; host < p->host_count; host++) assert_ok(p->statuses[host]);
  sp_tensor **want = reference_results(test);
  assert_same_results(test, p->results, want);
  free_tensors(want, test->result_count);
  free_tensors(p->results, test->result_count);
}

static void check_text(const char *text, unsigned shared, pod *p) {
  test_program test = with_arguments(text, shared, false);
  check_pod(&test, p);
  free_test_program(&test);
}

// ---- Results ----

TEST(random_programs_agree_with_the_evaluator_on_any_spread) {
  static const unsigned disabled[] = {0, 0, SP_OPT_BUCKET, SP_OPT_OVERLAP, SP_OPT_DISTRIBUTE};
  int crossed = 0;
  for (int seed = 0; seed < fuzz_rounds(150); seed++) {
    test_program test = random_program((uint64_t)seed);
    if (seed % 2) assert_ok(sp_optimise(test.program, (sp_settings){0}));
    test_random random = {(uint64_t)seed};
    pod p = {2 + seed % 3 % 2, .settings = {disabled[seed % 5], .fixed_sum_order = seed % 7 == 0},
             .separately = seed % 4 ? 0 : (unsigned)random_bits(&random)};
    for (int i = 0; i < MOST_REPLICAS; i++)
      p.hosts[i] = (int32_t)random_between(&random, 0, p.host_count - 1);
    check_pod(&test, &p);
    crossed += p.traffic[0].collectives > 1;
    free_test_program(&test);
  }
  assert_true(crossed >= 20);
}

TEST(every_dtype_and_function_reduces_across_hosts) {
  static const char *const cases[][2] = {
      {"f32", "add"}, {"f32", "max"}, {"f64", "mul"}, {"f16", "add"}, {"bf16", "min"},
      {"c64", "add"}, {"i8", "add"},  {"i32", "min"}, {"u64", "max"}, {"i64", "xor"},
      {"u16", "mul"}, {"u32", "add"}, {"bool", "or"}, {"bool", "and"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    sp_text text = {0};
    sp_text_format(&text,
                   "func main(%%x: %s[3,8]) replicas=4 {\n"
                   "  %%a = all_reduce %s %%x groups=[[3,0,1,2]]\n"
                   "  %%b: %s[3,2] = reduce_scatter %s %%x axis=1 groups=[[2,0,3,1]]\n"
                   "  return %%a, %%b\n}",
                   cases[i][0], cases[i][1], cases[i][0], cases[i][1]);
    check_text(text.data, 0, &(pod){3, {2, 0, 2, 1}});
    sp_text_free(&text);
  }
}

TEST(groups_may_take_different_paths) {
  const char *text = "func main(%x: f32[3]) replicas=4 {\n"
                     "  %id = replica_id\n"
                     "  %two: i32[] = constant 2\n"
                     "  %side = rem %id, %two\n"
                     "  %choice = case %side {\n"
                     "    %a = all_reduce add %x groups=[[0,2],[1,3]]\n"
                     "    %b = all_reduce mul %a groups=[[0,2],[1,3]]\n"
                     "    yield %b\n"
                     "  } or {\n"
                     "    %c = all_reduce max %x groups=[[0,2],[1,3]]\n"
                     "    yield %c\n"
                     "  }\n"
                     "  %y = result %choice index=0\n"
                     "  %z = all_reduce add %y groups=[[0,1,2,3]]\n"
                     "  return %y, %z\n}";
  check_text(text, 0, &(pod){2, {0, 0, 1, 1}});
  check_text(text, 0, &(pod){3, {0, 1, 2, 0}});
}

// A host whose batch is empty may have folded away what makes one sum need another.
TEST(programs_that_order_their_collectives_differently_still_meet) {
  test_program chained = with_arguments("func main(%x: f32[]) replicas=2 {\n"
                                        "  %k: f32[] = constant 3\n"
                                        "  %a = all_reduce add %k groups=[[0,1]] from \"a\"\n"
                                        "  %b = all_reduce add %a groups=[[0,1]] from \"b\"\n"
                                        "  return %b\n}",
                                        0, false);
  test_program apart = with_arguments("func main(%x: f32[]) replicas=2 {\n"
                                      "  %k: f32[] = constant 10\n"
                                      "  %a = all_reduce add %k groups=[[0,1]] from \"a\"\n"
                                      "  %b = all_reduce add %k groups=[[0,1]] from \"b\"\n"
                                      "  return %b\n}",
                                      0, false);
  pod p = {2, {0, 1}, .others = {NULL, &apart}};
  run_pod(&chained, &p);
  for (int host = 0; host < 2; host++) {
    assert_ok(p.statuses[host]);
    assert_tensor_is(p.results[host], "f32[] 23");
  }
  free_tensors(p.results, 2);
  free_test_program(&chained);
  free_test_program(&apart);
}

TEST(a_fixed_order_gives_the_same_bits_on_any_number_of_hosts) {
  test_program test = with_arguments("func main(%w: f32[40,24], %x: f32[9,40]) replicas=6 {\n"
                                     "  %y: f32[9,24] = dot %x, %w\n"
                                     "  %g: f32[40,24] = dot %x, %y transpose_a\n"
                                     "  %sum = all_reduce add %g groups=[[4,1,0,5,2,3]]\n"
                                     "  %next = sub %w, %sum\n"
                                     "  %part: f32[9,4] = reduce_scatter add %y axis=1\n"
                                     "      groups=[[0,1,2,3,4,5]]\n"
                                     "  %all = all_reduce add %x groups=[[4,1,0,5,2,3]]\n"
                                     "  return %all, %next, %part\n}",
                                     1, true);
  sp_settings fixed = {.fixed_sum_order = true};
  sp_tensor **alone, **reference = reference_results(&test);
  assert_ok(run_on_engine(&test, &(setting){2, .settings = fixed}, &alone));
  assert_true(sp_tensor_equal(alone[0], reference[0])); // The evaluator sums in the group's order.
  pod pods[] = {{2, {0, 0, 0, 1, 1, 1}, fixed}, {3, {2, 0, 1, 1, 0, 1}, fixed}};
  for (int i = 0; i < 2; i++) {
    run_pod(&test, &pods[i]);
    for (int host = 0; host < pods[i].host_count; host++) assert_ok(pods[i].statuses[host]);
    for (int j = 0; j < test.result_count; j++)
      assert_true(sp_tensor_equal(pods[i].results[j], alone[j]));
    free_tensors(pods[i].results, test.result_count);
  }
  free_tensors(alone, test.result_count);
  free_tensors(reference, test.result_count);
  free_test_program(&test);
}

// ---- Traffic ----

// Of host 0, which has replicas 0 and 1 of four, without its one roll call.
static sp_traffic traffic_of(const char *body, unsigned disabled) {
  sp_text text = {0};
  sp_text_format(&text, "func main(%%x: f32[100], %%z: f32[100]) replicas=4 {\n%s\nreturn %%y\n}",
                 body);
  pod p = {2, {0, 0, 1, 1}, {disabled}};
  check_text(text.data, 0, &p);
  sp_text_free(&text);
  p.traffic[0].collectives--;
  p.traffic[0].collective_bytes -= (uint64_t)2 * ANSWER_BYTES;
  return p.traffic[0];
}

TEST(only_what_another_host_needs_leaves_a_host) {
  static const struct {
    const char *body;
    uint64_t collectives, collective_bytes, transfer_bytes;
  } cases[] = {
      {"%y = all_reduce add %x groups=[[0,1,2,3]]", 1, 400, 0},
      {"%y = all_reduce add %x groups=[[0,1],[2,3]]", 0, 0, 0},
      {"%y = all_reduce add %x groups=[[0,2],[1,3]]", 1, 800, 0},
      {"%y: f32[400] = all_gather %x axis=0 groups=[[0,1,2,3]]", 1, 800, 0},
      {"%y: f32[25] = reduce_scatter add %x axis=0 groups=[[0,1,2,3]]", 1, 400, 0},
      {"%y = all_to_all %x axis=0 concat_axis=0 groups=[[0,1,2,3]]", 0, 0, 400},
      {"%y = permute %x pairs=[[0,1],[1,2],[2,3]]", 0, 0, 400},
  };
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    sp_traffic traffic = traffic_of(cases[i].body, 0);
    assert_int_equal(traffic.collectives, cases[i].collectives);
    assert_int_equal(traffic.collective_bytes, cases[i].collective_bytes);
    assert_int_equal(traffic.transfer_bytes, cases[i].transfer_bytes);
  }
}

TEST(independent_sums_share_a_message) {
  const char *body = "%a = all_reduce add %x groups=[[0,1,2,3]]\n"
                     "%b = all_reduce add %z groups=[[0,1,2,3]]\n"
                     "%c = sub %a, %b\n"
                     "%y = all_reduce add %c groups=[[0,1,2,3]]";
  assert_int_equal(traffic_of(body, 0).collectives, 2);
  assert_int_equal(traffic_of(body, SP_OPT_BUCKET).collectives, 3);
}

// As in TensorFlow's graphs, the sums come last. Each gradient fills a bucket.
static const char TWO_LAYERS[] = "func main(%w: f32[512,512], %x: f32[2,512]) replicas=4 {\n"
                                 "  %late: f32[512,512] = dot %x, %x transpose_a\n"
                                 "  %a: f32[2,512] = dot %x, %w\n"
                                 "  %b: f32[2,512] = dot %a, %w transpose_b from \"back\"\n"
                                 "  %early: f32[512,512] = dot %x, %b transpose_a\n"
                                 "  %p = all_reduce add %early groups=[[0,1,2,3]]\n"
                                 "  %q = all_reduce add %late groups=[[0,1,2,3]]\n"
                                 "  return %p, %q\n}";

TEST(a_hosts_sum_of_gradients_is_part_of_its_product) {
  pod p = {2, {0, 1, 0, 1}};
  check_text(TWO_LAYERS, 1, &p);
  assert_int_equal(p.summaries[0].lanes, 2);
  assert_int_equal(p.summaries[0].product_calls, 4);
  assert_int_equal(p.summaries[0].collectives, 0);
}

TEST(a_bucket_leaves_before_the_backward_pass_ends) {
  pod p = {2, {0, 0, 1, 1}};
  check_text(TWO_LAYERS, 1, &p);
  assert_int_equal(p.summaries[0].overlapped_products, 2);
}

TEST(a_profile_shows_the_wait_for_other_hosts) {
  sp_recorder recorder;
  sp_recorder_init(&recorder);
  assert_ok(sp_recorder_start(&recorder, 0));
  check_text(TWO_LAYERS, 1, &(pod){2, {0, 0, 1, 1}, .recorder = &recorder});
  sp_profile *profile;
  assert_ok(sp_recorder_stop(&recorder, &profile));
  int64_t waits = 0;
  for (size_t i = 0; i < profile->entry_count; i++) {
    const sp_profile_entry *entry = profile->entries[i];
    if (entry->work == SP_WORK_AWAITING_HOSTS && !strcmp(entry->action, "all_reduce"))
      waits += entry->calls;
  }
  assert_int_equal(waits, 2);
  sp_profile_free(profile);
  sp_recorder_destroy(&recorder);
}

// ---- Failures ----

static void run_pair(const char *first, const char *second, pod *p) {
  test_program tests[2];
  for (int i = 0; i < 2; i++) {
    sp_text text = {0};
    sp_text_format(&text,
                   "func main(%%x: f32[4], %%z: f32[5]) replicas=2 {\n"
                   "%%same = all_reduce add %%x groups=[[0,1]] from \"same\"\n%s\nreturn %%x\n}",
                   i ? second : first);
    tests[i] = with_arguments(text.data, 0, false);
    sp_text_free(&text);
  }
  p->others[1] = &tests[1];
  run_pod(tests, p);
  free_tensors(p->results, 2);
  for (int i = 0; i < 2; i++) free_test_program(&tests[i]);
}

static void assert_mismatch(const char *first, const char *second, const char *message) {
  pod p = {2, {0, 1}};
  run_pair(first, second, &p);
  for (int host = 0; host < 2; host++)
    assert_fails(p.statuses[host], SP_FAILED_PRECONDITION, message);
}

TEST(every_host_names_the_nodes_of_a_mismatch) {
  const char *sum = "%y = all_reduce add %x groups=[[0,1]] from \"a\"";
  assert_mismatch(
      sum, "%y = all_reduce add %x groups=[[0,1]] from \"b\"",
      "node 'a' with float32[4], but replica 1 on host 1 waits at the all_reduce of node 'b'");
  assert_mismatch(sum, "%y = all_reduce add %z groups=[[0,1]] from \"a\"",
                  "node 'a' with float32[5]");
  assert_mismatch(sum, "",
                  "node 'a' with float32[4], but replica 1 on host 1 has no collective left");
}

TEST(hosts_whose_loops_make_different_numbers_of_trips_do_not_hang) {
  test_program test = with_arguments("func main(%x: f32[2]) replicas=2 {\n"
                                     "  %id = replica_id\n"
                                     "  %zero: i32[] = constant 0\n"
                                     "  %one: i32[] = constant 1\n"
                                     "  %loop = while %zero, %x (%i: i32[], %v: f32[2]) {\n"
                                     "    %more = le %i, %id\n"
                                     "    yield %more\n"
                                     "  } do (%i: i32[], %v: f32[2]) {\n"
                                     "    %next = add %i, %one\n"
                                     "    %sum = all_reduce add %v groups=[[0,1]] from \"sum\"\n"
                                     "    yield %next, %sum\n"
                                     "  }\n"
                                     "  %y = result %loop index=1\n"
                                     "  return %y\n}",
                                     0, false);
  pod p = {2, {0, 1}};
  run_pod(&test, &p);
  for (int host = 0; host < 2; host++)
    assert_fails(p.statuses[host], SP_FAILED_PRECONDITION,
                 "node 'sum' with float32[2], but replica 0 on host 0 has finished");
  free_tensors(p.results, 2);
  free_test_program(&test);
}

TEST(a_failure_on_one_host_ends_the_wait_of_another) {
  pod p = {2, {0, 1}, .fails_host_calls = true};
  run_pair("%y = all_reduce add %same groups=[[0,1]] from \"a\"",
           "%in: f32[4] = host_call index=0 has_effect\n"
           "%y = all_reduce add %in groups=[[0,1]] from \"a\"",
           &p);
  assert_fails(p.statuses[0], SP_CANCELLED, "");
  assert_fails(p.statuses[1], SP_OUT_OF_RANGE, "no more input");
}

int main(void) {
  skip_unless_isa_is_available();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(random_programs_agree_with_the_evaluator_on_any_spread),
      cmocka_unit_test(every_dtype_and_function_reduces_across_hosts),
      cmocka_unit_test(groups_may_take_different_paths),
      cmocka_unit_test(programs_that_order_their_collectives_differently_still_meet),
      cmocka_unit_test(a_fixed_order_gives_the_same_bits_on_any_number_of_hosts),
      cmocka_unit_test(only_what_another_host_needs_leaves_a_host),
      cmocka_unit_test(independent_sums_share_a_message),
      cmocka_unit_test(a_hosts_sum_of_gradients_is_part_of_its_product),
      cmocka_unit_test(a_bucket_leaves_before_the_backward_pass_ends),
      cmocka_unit_test(a_profile_shows_the_wait_for_other_hosts),
      cmocka_unit_test(every_host_names_the_nodes_of_a_mismatch),
      cmocka_unit_test(hosts_whose_loops_make_different_numbers_of_trips_do_not_hang),
      cmocka_unit_test(a_failure_on_one_host_ends_the_wait_of_another),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
