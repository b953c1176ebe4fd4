// Programs that must be split, on four devices of the plugin that SOFTPOD_TEST_PLUGIN names.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pjrt/engine.h"
#include "support/files.h"
#include "support/programs.h"

enum { MOST_REPLICAS = 8 };

// It gives a call's operand back, and ones to a call without any.
static sp_status *call_host(void *host, const sp_instr *instr, const void *const *operands,
                            void *result) {
  (void)host;
  size_t size = sp_dtype_size(instr->type.dtype), bytes = sp_type_bytes(&instr->type);
  if (instr->operand_count) memcpy(result, operands[0], bytes);
  for (size_t at = 0; !instr->operand_count && at < bytes; at += size)
    sp_store_int(instr->type.dtype, 1, (char *)result + at);
  return NULL;
}

static sp_engine *open_engine(void) {
  const char *plugin = getenv("SOFTPOD_TEST_PLUGIN");
  if (!plugin || !*plugin) skip();
  sp_engine *engine = NULL;
  assert_ok(
      sp_pjrt_engine_create(sp_arena_format(test_arena(), "pjrt:%s,devices=4,cache=off", plugin),
                            NULL, (sp_settings){0}, &engine));
  return engine;
}

// Every replica has the same arguments. The results are [replica][result].
static sp_status *run(sp_engine *engine, const char *text, sp_tensor *const *arguments,
                      sp_tensor **results, sp_cancel *cancel) {
  sp_program *program = parse_program(text);
  sp_executable *executable = NULL;
  assert_ok(engine->compile(engine, program, (bool[]){true, true}, NULL, &executable));
  sp_replica_run runs[MOST_REPLICAS];
  for (ptrdiff_t i = 0; i < program->replica_count; i++)
    runs[i] = (sp_replica_run){executable, arguments, results + i * program->body.results.count,
                               call_host};
  sp_status *status = engine->run(engine, runs, program->replica_count, cancel);
  engine->free_executable(executable);
  engine->destroy(engine);
  sp_program_free(program);
  return status;
}

TEST(a_fed_loop_moves_only_its_batches_and_updates_in_place) {
  sp_engine *engine = open_engine();
  float rate[] = {2, 3};
  sp_tensor *lent = NULL, *result = NULL;
  assert_ok(sp_tensor_lend(SP_F32, 1, (int64_t[]){2}, rate, &lent));
  sp_pjrt_counts before = sp_pjrt_count_work();
  assert_ok(run(engine,
                "func main(%rate: f32[2]) {"
                "  %zero: i32[] = constant 0  %one: i32[] = constant 1  %n: i32[] = constant 10"
                "  %w0: f32[2] = constant 0"
                "  %loop = while %zero, %w0 (%i: i32[], %w: f32[2]) {"
                "    %more = lt %i, %n  yield %more"
                "  } do (%i: i32[], %w: f32[2]) {"
                "    %x: f32[2] = host_call index=0 has_effect"
                "    %change = mul %x, %rate  %sum = add %w, %change"
                "    %next = add %i, %one  yield %next, %sum"
                "  }"
                "  %w = result %loop index=1  return %w }",
                &lent, &result, NULL));
  sp_pjrt_counts after = sp_pjrt_count_work();
  assert_tensor_is(result, "f32[2] [20, 30]");
  assert_int_equal(after.uploads - before.uploads, 10 + 2);
  assert_int_equal(after.downloads - before.downloads, 1);
  assert_int_equal(after.donations - before.donations, 9);
  sp_tensor_release(result);
  sp_tensor_release(lent);
}

// It is large enough for XLA's CPU plugin to choose a kernel that packs the weight.
TEST(a_product_sees_a_weight_that_changed_in_place) {
  sp_tensor *result = NULL;
  assert_ok(
      run(open_engine(),
          "func main() {"
          "  %zero: i32[] = constant 0  %one: i32[] = constant 1  %n: i32[] = constant 6"
          "  %w0: f32[512,512] = constant 1  %depth: f32[] = constant 512"
          "  %loop = while %zero, %w0 (%i: i32[], %w: f32[512,512]) {"
          "    %more = lt %i, %n  yield %more"
          "  } do (%i: i32[], %w: f32[512,512]) {"
          "    %x: f32[512,512] = host_call index=0 has_effect  %p = dot %x, %w"
          "    %depths: f32[512,512] = broadcast %depth map=[]  %mean = div %p, %depths"
          "    %twice = add %w, %mean  %next = add %i, %one  yield %next, %twice"
          "  }"
          "  %w = result %loop index=1  %last: f32[] = reduce max %w axes=[0,1]  return %last }",
          NULL, &result, NULL));
  assert_tensor_is(result, "f32[] 64");
  sp_tensor_release(result);
}

TEST(a_product_that_is_turned_for_the_cpu_keeps_its_value) {
  sp_tensor *result = NULL, *x = parse_tensor("f32[2,4] [1, 2, 3, 4, 0, 0, 0, 1]");
  assert_ok(run(open_engine(),
                "func main(%x: f32[2,4]) {"
                "  %count: f32[20] = iota axis=0  %w: f32[5,4] = reshape %count"
                "  %y: f32[2,5] = dot %x, %w transpose_b  return %y }",
                &x, &result, NULL));
  assert_tensor_is(result, "f32[2,5] [20, 60, 100, 140, 180, 3, 7, 11, 15, 19]");
  sp_tensor_release(result);
  sp_tensor_release(x);
}

// Replica r counts from r * 500 until it meets n.
static const char COUNTING[] = "func main(%n: i32[]) replicas=8 {"
                               "  %id = replica_id  %gap: i32[] = constant 500"
                               "  %start = mul %id, %gap"
                               "  %zero: i32[] = constant 0  %one: i32[] = constant 1"
                               "  %loop = while %start, %zero (%i: i32[], %trips: i32[]) {"
                               "    %more = ne %i, %n  yield %more"
                               "  } do (%i: i32[], %trips: i32[]) {"
                               "    %next = add %i, %one  %counted = add %trips, %one"
                               "    yield %next, %counted"
                               "  }"
                               "  %trips = result %loop index=1"
                               "  %sum = all_reduce add %trips groups=[[0,1,2,3,4,5,6,7]]"
                               "  return %sum }";

TEST(devices_may_pause_a_loop_a_different_number_of_times) {
  sp_engine *engine = open_engine();
  sp_tensor *n = parse_tensor("i32[] 3500"), *results[MOST_REPLICAS] = {0};
  assert_ok(run(engine, COUNTING, &n, results, NULL));
  for (int i = 0; i < MOST_REPLICAS; i++) assert_tensor_is(results[i], "i32[] 14000");
  sp_tensor_release_all(results, MOST_REPLICAS);
  sp_tensor_release(n);
}

static void *cancel_once_running(void *cancel) {
  for (int64_t before = sp_pjrt_count_work().executions;
       sp_pjrt_count_work().executions < before + 20;)
    usleep(1000);
  sp_cancel_request(cancel);
  return NULL;
}

TEST(a_loop_that_would_take_billions_of_trips_is_cancelled) {
  sp_engine *engine = open_engine();
  sp_tensor *n = parse_tensor("i32[] -1"), *results[MOST_REPLICAS] = {0};
  sp_cancel cancel;
  sp_cancel_init(&cancel, NULL);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, cancel_once_running, &cancel), 0);
  assert_fails(run(engine, COUNTING, &n, results, &cancel), SP_CANCELLED, "");
  pthread_join(thread, NULL);
  sp_cancel_destroy(&cancel);
  sp_tensor_release(n);
}

TEST(teams_that_take_different_branches_meet_on_the_host) {
  sp_engine *engine = open_engine();
  sp_tensor *x = parse_tensor("f32[] 3"), *results[4] = {0};
  assert_ok(run(engine,
                "func main(%x: f32[]) replicas=4 {"
                "  %id = replica_id  %two: i32[] = constant 2  %team = div %id, %two"
                "  %own: f32[] = convert %id  %y = mul %own, %x"
                "  %choice = case %team {"
                "    %sum = all_reduce add %y groups=[[0,1],[2,3]]  yield %sum"
                "  } or {"
                "    %back = host_call %y index=0  %z = neg %back"
                "    %least = all_reduce min %z groups=[[0,1],[2,3]]  yield %least"
                "  }"
                "  %got = result %choice index=0  %out = add %got, %own  return %out }",
                &x, results, NULL));
  const char *want[] = {"f32[] 3", "f32[] 4", "f32[] -7", "f32[] -6"};
  for (int i = 0; i < 4; i++) assert_tensor_is(results[i], want[i]);
  sp_tensor_release_all(results, 4);
  sp_tensor_release(x);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_fed_loop_moves_only_its_batches_and_updates_in_place),
      cmocka_unit_test(a_product_sees_a_weight_that_changed_in_place),
      cmocka_unit_test(a_product_that_is_turned_for_the_cpu_keeps_its_value),
      cmocka_unit_test(devices_may_pause_a_loop_a_different_number_of_times),
      cmocka_unit_test(a_loop_that_would_take_billions_of_trips_is_cancelled),
      cmocka_unit_test(teams_that_take_different_branches_meet_on_the_host),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
