// Long runs, cancellation at any moment, and many threads. data/make_endurance.py has the graph.
#include <malloc.h>
#include <string.h>

#include "base/numbers.h"
#include "base/thread.h"
#include "support/files.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { LONG_RUN = 10000 };
#else
enum { LONG_RUN = 200000 };
#endif
enum { THREADS = 6 };

static sp_model *model;
static const char *folder;

// ---- Running. These return statuses, since cmocka's checks must stay on the main thread. ----

static sp_status *run(sp_step *step, int32_t n, sp_cancel *cancel, void *result) {
  sp_tensor *feed, *out = NULL;
  SP_TRY(sp_tensor_copy_from(SP_I32, 0, NULL, &n, &feed));
  sp_status *status = sp_step_run(step, &feed, &out, cancel);
  if (out && result) memcpy(result, sp_tensor_data(out), sizeof(int32_t));
  sp_tensor_release(out);
  sp_tensor_release(feed);
  return status;
}

static sp_status *prepare(sp_session *session, const char *name, bool is_fetched, sp_step **out) {
  sp_step_spec spec = {sizeof spec, (const char *[]){"n"}, 1, &name, is_fetched, &name,
                       !is_fetched};
  return sp_step_create(session, &spec, out);
}

// Without a `result`, which has four bytes, `name` is a target.
static sp_status *run_once(sp_session *session, const char *name, int32_t n, sp_cancel *cancel,
                           void *result) {
  sp_step *step;
  SP_TRY(prepare(session, name, result, &step));
  sp_status *status = run(step, n, cancel, result);
  sp_step_free(step);
  return status;
}

static sp_status *start(sp_session **out) {
  sp_session_options options = {sizeof options,
                                .cores = 2,
                                .threads = 2,
                                .path_mappings = &(sp_path_mapping){"scratch://", folder},
                                .path_mapping_count = 1,
                                .writable_folders = &folder,
                                .writable_folder_count = 1};
  SP_TRY(sp_session_create(model, &options, out));
  return run_once(*out, "set_up", 0, NULL, NULL);
}

static sp_status *expect(sp_session *session, const char *name, int32_t n, int32_t want) {
  int32_t got = 0;
  SP_TRY(run_once(session, name, n, NULL, &got));
  return got == want ? NULL : sp_error(SP_INTERNAL, "%s(%d) is %d, not %d", name, n, got, want);
}

typedef struct worker {
  sp_status *(*work)(struct worker *self);
  sp_session *session;
  const char *name;
  test_random random;
  float loss;
  pthread_t thread;
} worker;

static void *work(void *self) { return ((worker *)self)->work(self); }

static void run_workers(worker *all, int count) {
  for (int i = 0; i < count; i++)
    assert_ok(sp_thread_start("worker", work, &all[i], &all[i].thread));
  void *statuses[THREADS];
  for (int i = 0; i < count; i++) pthread_join(all[i].thread, &statuses[i]);
  for (int i = 0; i < count; i++) assert_ok(statuses[i]);
}

// ---- Memory ----

// It sees what the limit does not count. A sanitizer's heap is hidden from it.
static size_t heap_in_use(void) {
#ifdef __GLIBC__
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#else
  return 0;
#endif
}

// A leak of malloc's smallest block in one step of ten would pass the slack.
TEST(memory_is_flat_over_a_long_training) {
  enum { SHAPES = 100, SLACK = 512 << 10 }; // More shapes than a cluster keeps programs for.
  sp_session *session;
  sp_step *train, *twice;
  assert_ok(start(&session));
  assert_ok(prepare(session, "train", false, &train));
  assert_ok(prepare(session, "twice", true, &twice));
  size_t counted = 0, heap = 0;
  for (int step = 0; step < LONG_RUN; step++) {
    assert_ok(run(train, 0, NULL, NULL));
    int32_t turns = LONG_RUN / 2000, n = 1 + step / turns % SHAPES, got = 0;
    if (step % turns == 0) {
      assert_ok(run(twice, n, NULL, &got));
      assert_int_equal(got, 2 * n);
    }
    if (step != LONG_RUN / 10) continue;
    counted = sp_memory_in_use();
    heap = heap_in_use();
  }
  assert_true(sp_session_compile_count(session) >= 2000);
  assert_in_range(sp_memory_in_use(), 0, counted + SLACK);
  assert_in_range(heap_in_use(), 0, heap + SLACK);
  sp_step_free(train);
  sp_step_free(twice);
  sp_session_free(session);
}

// ---- Cancelling ----

// From a microsecond to four milliseconds, with as many in each factor of two.
static sp_status *cancel_soon(test_random *random, sp_cancel **out) {
  int64_t microseconds = random_between(random, 1, INT64_C(1) << random_between(random, 0, 12));
  SP_TRY(sp_cancel_create(out));
  return sp_cancel_set_timeout(*out, (double)microseconds / 1e6);
}

static sp_status *start_and_cancel(worker *self) {
  sp_step *step;
  SP_TRY(prepare(self->session, self->name, false, &step));
  sp_status *status = NULL;
  for (int round = 0; round < 6 && !status; round++) {
    sp_cancel *cancel;
    SP_TRY(cancel_soon(&self->random, &cancel));
    status = run(step, 0, cancel, NULL);
    sp_cancel_free(cancel);
    if (!status) status = sp_error(SP_INTERNAL, "it ended");
    // Another caller may have restarted the iterator that this one was reading.
    bool was_restarted =
        sp_status_code(status) == SP_CANCELLED || strstr(sp_status_message(status), "incarnation");
    if (sp_status_code(status) != SP_DEADLINE_EXCEEDED && !was_restarted) break;
    sp_status_free(status);
    status = NULL;
  }
  sp_step_free(step);
  return sp_annotate(status, "%s", self->name);
}

TEST(endless_work_stops_whenever_it_is_cancelled) {
  static const char *const names[] = {
      "host_loop",          "collectives", "uneven_replicas", "pipeline", "multi_device_iterator",
      "infeed_and_outfeed", "host_calls",  "batching"};
  uint64_t seed = 0;
  for (int i = 0; i < SP_LENGTH(names); i++) {
    for (int round = 0; round < fuzz_rounds(9); round++) {
      sp_session *session;
      assert_ok(start(&session));
      worker workers[3];
      int count = 1 + round % SP_LENGTH(workers);
      for (int w = 0; w < count; w++)
        workers[w] = (worker){start_and_cancel, session, names[i], {++seed}};
      run_workers(workers, count);
      assert_ok(expect(session, "twice", 3, 6));
      sp_session_free(session);
    }
  }
}

// Frees it. False if it is a timeout's.
static bool was_in_time(sp_status *status) {
  if (sp_status_code(status) != SP_DEADLINE_EXCEEDED) assert_ok(status);
  else sp_status_free(status);
  return !status;
}

TEST(a_cancelled_save_leaves_the_old_checkpoint_or_the_new) {
  test_random random = {1};
  const char *prefix = scratch_path("work/saved");
  sp_session *trainer, *reader;
  assert_ok(start(&trainer));
  assert_ok(start(&reader));
  assert_ok(sp_session_save(trainer, prefix, NULL));
  int32_t saved = 0;
  for (int32_t total = 1; total <= fuzz_rounds(30); total++) {
    assert_ok(run_once(trainer, "add_to_total", 1, NULL, NULL));
    sp_cancel *cancel;
    assert_ok(cancel_soon(&random, &cancel));
    if (was_in_time(sp_session_save(trainer, prefix, cancel))) saved = total;
    sp_cancel_free(cancel);
    assert_ok(sp_session_restore(reader, prefix, NULL));
    assert_ok(expect(reader, "total", 0, saved));
  }
  sp_session_free(trainer);
  sp_session_free(reader);
}

TEST(training_goes_on_after_its_steps_are_cancelled) {
  test_random random = {2};
  sp_session *session;
  sp_step *train;
  assert_ok(start(&session));
  assert_ok(prepare(session, "train", false, &train));
  for (int round = 0; round < fuzz_rounds(200); round++) {
    sp_cancel *cancel;
    assert_ok(cancel_soon(&random, &cancel));
    while (was_in_time(run(train, 0, cancel, NULL))) continue;
    sp_cancel_free(cancel);
    assert_ok(run(train, 0, NULL, NULL));
  }
  sp_step_free(train);
  sp_session_free(session);
}

// ---- Threads ----

static sp_status *train_alone(worker *self) {
  sp_session *session = NULL;
  sp_status *status = start(&session);
  for (int step = 0; step < 20 && !status; step++)
    status = run_once(session, "loss", 0, NULL, &self->loss);
  sp_session_free(session);
  return status;
}

TEST(threads_with_a_session_each_share_one_model) {
  worker alone = {0}, workers[THREADS];
  assert_ok(train_alone(&alone));
  assert_true(alone.loss > 0);
  for (int i = 0; i < THREADS; i++) workers[i] = (worker){train_alone};
  run_workers(workers, THREADS);
  for (int i = 0; i < THREADS; i++) assert_near(workers[i].loss, alone.loss, 0);
}

enum { VISITS = 40 };

static sp_status *visit(worker *self) {
  for (int i = 0; i < VISITS; i++) {
    int32_t n = (int32_t)random_between(&self->random, 1, 100);
    SP_TRY(expect(self->session, "twice", n, 2 * n));
    SP_TRY(expect(self->session, "thrice", n, 3 * n));
    SP_TRY(run_once(self->session, "add_to_total", 1, NULL, NULL));
    SP_TRY(run_once(self->session, "train", 0, NULL, NULL));
  }
  return NULL;
}

TEST(threads_share_one_session) {
  sp_session *session;
  assert_ok(start(&session));
  worker workers[THREADS];
  for (int i = 0; i < THREADS; i++)
    workers[i] = (worker){visit, session, .random = {(uint64_t)i + 1}};
  run_workers(workers, THREADS);
  assert_ok(expect(session, "total", 0, THREADS * VISITS));
  sp_session_free(session);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(memory_is_flat_over_a_long_training),
      cmocka_unit_test(endless_work_stops_whenever_it_is_cancelled),
      cmocka_unit_test(a_cancelled_save_leaves_the_old_checkpoint_or_the_new),
      cmocka_unit_test(training_goes_on_after_its_steps_are_cancelled),
      cmocka_unit_test(threads_with_a_session_each_share_one_model),
      cmocka_unit_test(threads_share_one_session),
  };
  folder = scratch_path("work");
  assert_ok(sp_model_load(FIXTURE("endurance.pb"), NULL, &model));
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  sp_model_free(model);
  return failures;
}
