// The public interface, on graphs from the conformance cases.
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "support/programs.h"
#include "support/steps.h"

#define CASE(name) TESTS_FOLDER "/conformance/cases/" name

enum { CALLS = 8 };

typedef struct {
  sp_model *model;
  sp_session *session;
  sp_step *step;
} fixture;

static void open_session(fixture *f, const char *path, sp_session_options options) {
  options.struct_size = sizeof options;
  *f = (fixture){0};
  assert_ok(sp_model_load(path, NULL, &f->model));
  assert_ok(sp_session_create(f->model, &options, &f->session));
}

static void prepare(fixture *f, const char *const *feeds, size_t feed_count, const char *fetch) {
  assert_ok(sp_step_create(
      f->session, &(sp_step_spec){sizeof(sp_step_spec), feeds, feed_count, &fetch, 1}, &f->step));
}

// A classifier behind TPUOrdinalSelector and TPUPartitionedCall: float32[?,6] to scores.
static void open_classifier(fixture *f, sp_session_options options) {
  open_session(f, CASE("call/variables/graph.pb"), options);
  run_target(f->session, "w/Assign");
  run_target(f->session, "b/Assign");
  prepare(f, (const char *[]){"x"}, 1, "y0");
}

static void close_fixture(const fixture *f) {
  sp_step_free(f->step);
  sp_session_free(f->session);
  sp_model_free(f->model);
}

typedef struct {
  const fixture *f;
  sp_tensor *x, *scores;
} request;

static void *serve(void *context) {
  request *r = context;
  return sp_step_run(r->f->step, &r->x, &r->scores, NULL);
}

static request new_request(const fixture *f, int64_t rows, uint64_t seed) {
  return (request){f, random_tensor(&(test_random){seed}, &SP_TYPE(SP_F32, rows, 6), 3)};
}

static void free_request(const request *r) {
  sp_tensor_release(r->x);
  sp_tensor_release(r->scores);
}

static int64_t launches(const sp_session *session) {
  int64_t total = 0;
  for (int core = 0; core < sp_session_core_count(session); core++)
    total += sp_session_launch_count(session, core);
  return total;
}

// No call can end while the program is being compiled, so this holds all of them in flight. A core
// runs one launch at a time, so it returns only if they are on different cores, or else gives up.
static void wait_for_every_call(void *context, const char *cluster, const char *ir) {
  (void)cluster, (void)ir;
  const fixture *f = context;
  int64_t give_up = sp_now() + INT64_C(120000000000);
  while (launches(f->session) < CALLS) {
    if (sp_now() > give_up) abort();
    sched_yield();
  }
}

TEST(eight_concurrent_calls_land_on_eight_cores_after_one_compilation) {
  fixture f;
  open_classifier(
      &f, (sp_session_options){.on_compile = wait_for_every_call, .on_compile_context = &f});
  assert_int_equal(sp_session_core_count(f.session), CALLS);
  request requests[CALLS];
  pthread_t callers[CALLS];
  for (int i = 0; i < CALLS; i++) {
    requests[i] = new_request(&f, 5, (uint64_t)i);
    assert_ok(sp_thread_start("caller", serve, &requests[i], &callers[i]));
  }
  for (int i = 0; i < CALLS; i++) {
    void *status;
    pthread_join(callers[i], &status);
    assert_ok(status);
  }
  for (int core = 0; core < CALLS; core++)
    assert_int_equal(sp_session_launch_count(f.session, core), 1);
  assert_int_equal(sp_session_compile_count(f.session), 1);

  for (int i = 0; i < CALLS; i++) {
    request alone = new_request(&f, 5, (uint64_t)i);
    assert_ok(serve(&alone));
    assert_true(sp_tensor_equal(alone.scores, requests[i].scores));
    assert_true(!i || !sp_tensor_equal(alone.scores, requests[0].scores));
    free_request(&alone);
  }
  for (int i = 0; i < CALLS; i++) free_request(&requests[i]);
  close_fixture(&f);
}

static int64_t compilations_after(const fixture *f, int64_t rows) {
  request r = new_request(f, rows, 1);
  assert_ok(serve(&r));
  assert_int_equal(sp_tensor_dims(r.scores)[0], rows);
  free_request(&r);
  return sp_session_compile_count(f->session);
}

TEST(the_cache_is_keyed_by_shape_and_forgets_the_least_recently_used) {
  enum { SHAPES = 100 };
  fixture f;
  open_classifier(&f, (sp_session_options){.cores = 2});
  assert_int_equal(compilations_after(&f, 0), 1);
  for (int rows = 1; rows < SHAPES; rows++) {
    assert_int_equal(compilations_after(&f, rows), rows + 1);
    assert_int_equal(compilations_after(&f, 0), rows + 1);
  }
  assert_int_equal(compilations_after(&f, SHAPES - 1), SHAPES);
  assert_int_equal(compilations_after(&f, 1), SHAPES + 1);
  close_fixture(&f);
}

TEST(replicas_run_on_their_assigned_cores) {
  fixture f;
  open_session(&f, CASE("replicate/replica_id/graph.pb"), (sp_session_options){0});
  assert_int_equal(sp_session_core_count(f.session), 8); // Its topology's size.
  prepare(&f, (const char *[]){"table"}, 1, "id2");
  sp_tensor *table = parse_tensor("f32[3,4] 0"), *id;
  assert_ok(sp_step_run(f.step, &table, &id, NULL));
  assert_tensor_is(id, "i32[] 2");
  for (int core = 0; core < 8; core++)
    assert_int_equal(sp_session_launch_count(f.session, core), core == 6 || core == 1 || core == 4);
  sp_tensor_release(table);
  sp_tensor_release(id);
  close_fixture(&f);
}

static void check_sum(const fixture *f, const char *first, const char *second, const char *want) {
  sp_tensor *x[] = {parse_tensor(first), parse_tensor(second)}, *total;
  assert_ok(sp_step_run(f->step, x, &total, NULL));
  assert_tensor_is(total, want);
  sp_tensor_release_all(x, SP_LENGTH(x));
  sp_tensor_release(total);
}

// Each step adds the sum of the two replicas' inputs to a variable.
static void open_accumulator(fixture *f) {
  open_session(f, CASE("system/reinitialize/graph.pbtxt"), (sp_session_options){0});
  assert_int_equal(sp_session_core_count(f->session), 2);
  run_target(f->session, "total/Assign");
  prepare(f, (const char *[]){"x0", "x1:0"}, 2, "after");
}

TEST(inputs_that_are_equal_by_chance_cost_one_more_compilation) {
  fixture f;
  open_accumulator(&f);
  check_sum(&f, "f32[3] 1", "f32[3] 1", "f32[3] 2");
  check_sum(&f, "f32[3] 1", "f32[3] [1, 1, 5]", "f32[3] [4, 4, 8]");
  check_sum(&f, "f32[3] 2", "f32[3] 2", "f32[3] [8, 8, 12]");
  check_sum(&f, "f64[3] 1", "i64[3] 3", "f32[3] [12, 12, 16]");
  assert_int_equal(sp_session_compile_count(f.session), 2);
  close_fixture(&f);
}

TEST(a_step_that_fails_changes_no_variable) {
  fixture f;
  open_accumulator(&f);
  sp_tensor *x[] = {parse_tensor("f32[3] 100"), parse_tensor("f32[3] 200")}, *total = NULL;
  sp_cancel *cancel;
  assert_ok(sp_cancel_create(&cancel));
  sp_cancel_request(cancel);
  assert_fails(sp_step_run(f.step, x, &total, cancel), SP_CANCELLED, "");
  run_target(f.session, "ShutdownDistributedTPU");
  assert_fails(sp_step_run(f.step, x, &total, NULL), SP_FAILED_PRECONDITION, "shut down");
  run_target(f.session, "ConfigureDistributedTPU");
  sp_tensor_release(x[1]);
  x[1] = parse_tensor("f64[3] 1e300");
  assert_fails(sp_step_run(f.step, x, &total, NULL), SP_INVALID_ARGUMENT, "feed 'x1:0'");
  assert_null(total);
  check_sum(&f, "f32[3] 1", "f32[3] 2", "f32[3] 3");
  sp_cancel_free(cancel);
  sp_tensor_release_all(x, SP_LENGTH(x));
  close_fixture(&f);
}

TEST(options_from_an_older_header_get_defaults_for_newer_fields) {
  sp_model *model;
  sp_session *session;
  assert_ok(sp_model_load(CASE("call/variables/graph.pb"), NULL, &model));
  sp_session_options options = {offsetof(sp_session_options, engine), .cores = 3,
                                .engine = "abacus"};
  assert_ok(sp_session_create(model, &options, &session));
  assert_int_equal(sp_session_core_count(session), 3);
  assert_fails(sp_session_restore(session, "anything", NULL), SP_NOT_FOUND, "no checkpoint");
  sp_session_free(session);
  options.struct_size = sizeof options;
  assert_fails(sp_session_create(model, &options, &session), SP_INVALID_ARGUMENT, "abacus");
  options.struct_size = 0;
  assert_fails(sp_session_create(model, &options, &session), SP_INVALID_ARGUMENT, "struct_size");
  sp_model_free(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(eight_concurrent_calls_land_on_eight_cores_after_one_compilation),
      cmocka_unit_test(the_cache_is_keyed_by_shape_and_forgets_the_least_recently_used),
      cmocka_unit_test(replicas_run_on_their_assigned_cores),
      cmocka_unit_test(inputs_that_are_equal_by_chance_cost_one_more_compilation),
      cmocka_unit_test(a_step_that_fails_changes_no_variable),
      cmocka_unit_test(options_from_an_older_header_get_defaults_for_newer_fields),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
