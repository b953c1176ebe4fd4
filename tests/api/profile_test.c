// Profiles through the public interface. The command line's tests check what they hold.
#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/text.h"
#include "base/thread.h"
#include "support/programs.h"
#include "support/steps.h"

typedef struct {
  sp_model *model;
  sp_session *session;
  sp_step *step;
  sp_tensor *x;
  atomic_bool done;
} fixture;

// A classifier whose one product takes float32[?,6].
static void open_classifier(fixture *f) {
  *f = (fixture){.x = parse_tensor("f32[2,6] 1")};
  assert_ok(
      sp_model_load(TESTS_FOLDER "/conformance/cases/call/variables/graph.pb", NULL, &f->model));
  assert_ok(sp_session_create(f->model, NULL, &f->session));
  run_target(f->session, "w/Assign");
  run_target(f->session, "b/Assign");
  sp_step_spec spec = {sizeof spec, (const char *[]){"x"}, 1, (const char *[]){"y0"}, 1};
  assert_ok(sp_step_create(f->session, &spec, &f->step));
}

static void close_classifier(const fixture *f) {
  sp_tensor_release(f->x);
  sp_step_free(f->step);
  sp_session_free(f->session);
  sp_model_free(f->model);
}

static void classify(fixture *f, int times) {
  for (int i = 0; i < times; i++) {
    sp_tensor *scores;
    assert_ok(sp_step_run(f->step, &f->x, &scores, NULL));
    sp_tensor_release(scores);
  }
}

static sp_profile *profile_of(fixture *f, int steps, size_t most_slices) {
  sp_profile *profile;
  assert_ok(sp_session_start_profile(f->session, most_slices));
  classify(f, steps);
  assert_ok(sp_session_stop_profile(f->session, &profile));
  return profile;
}

static int64_t calls_of(const sp_profile *profile, const char *action) {
  int64_t calls = 0;
  for (size_t i = 0; i < profile->entry_count; i++)
    if (!strcmp(profile->entries[i]->action, action)) calls += profile->entries[i]->calls;
  return calls;
}

static int append(void *text, const char *bytes, size_t size) {
  sp_text_append(text, bytes, size);
  return 0;
}

static int refuse(void *calls, const char *bytes, size_t size) {
  (void)bytes, (void)size;
  ++*(int *)calls;
  return ENOSPC;
}

static size_t count_in(const char *text, const char *part) {
  size_t count = 0;
  for (; (text = strstr(text, part)); text++) count++;
  return count;
}

TEST(each_profile_holds_its_own_steps_and_outlives_the_session) {
  fixture f;
  open_classifier(&f);
  sp_profile *first = profile_of(&f, 3, 0);
  classify(&f, 4);
  sp_profile *second = profile_of(&f, 5, 0);
  assert_ok(sp_session_start_profile(f.session, 100)); // The session must free this one.
  close_classifier(&f);
  assert_int_equal(calls_of(first, "dot"), 3);
  assert_int_equal(calls_of(first, "lower"), 1);
  assert_int_equal(calls_of(second, "dot"), 5);
  assert_int_equal(calls_of(second, "step"), 5);
  assert_int_equal(calls_of(second, "lower"), 0);
  sp_profile_free(first);
  sp_profile_free(second);
}

TEST(starting_and_stopping_must_alternate) {
  fixture f;
  open_classifier(&f);
  sp_profile *profile = NULL;
  assert_fails(sp_session_stop_profile(f.session, &profile), SP_FAILED_PRECONDITION, "not being");
  assert_fails(sp_session_start_profile(f.session, SIZE_MAX), SP_INVALID_ARGUMENT, "67108864");
  assert_ok(sp_session_start_profile(f.session, 0));
  assert_fails(sp_session_start_profile(f.session, 0), SP_FAILED_PRECONDITION, "already");
  assert_null(profile);
  close_classifier(&f);
}

TEST(a_full_timeline_says_so_and_the_totals_go_on) {
  enum { ROOM = 25, STEPS = 200 };
  fixture f;
  open_classifier(&f);
  classify(&f, 5);
  sp_profile *whole = profile_of(&f, STEPS, 1 << 16), *cut = profile_of(&f, STEPS, ROOM);
  assert_int_equal(whole->dropped_slice_count, 0);
  assert_int_equal(cut->slice_count + cut->dropped_slice_count, whole->slice_count);
  assert_int_equal(calls_of(cut, "dot"), STEPS);

  sp_text text = {0};
  assert_ok(sp_profile_write_trace(cut, append, &text));
  assert_int_equal(count_in(text.data, "\"ph\":\"X\""), ROOM);
  assert_int_equal(count_in(text.data, "the timeline is full"), 1);
  sp_text_free(&text);
  int calls = 0;
  assert_fails(sp_profile_write_trace(whole, refuse, &calls), SP_RESOURCE_EXHAUSTED, "trace");
  assert_int_equal(calls, 1);
  sp_profile_free(whole);
  sp_profile_free(cut);
  close_classifier(&f);
}

static void *classify_until_done(void *argument) {
  fixture *f = argument;
  while (!atomic_load(&f->done)) classify(f, 1);
  return NULL;
}

TEST(a_profile_may_start_and_stop_while_other_threads_run_steps) {
  fixture f;
  open_classifier(&f);
  pthread_t threads[2];
  for (int i = 0; i < 2; i++)
    assert_ok(sp_thread_start("caller", classify_until_done, &f, &threads[i]));
  for (int round = 0; round < 200; round++) {
    sp_profile *profile = profile_of(&f, 1, 64);
    assert_true(calls_of(profile, "step") >= 1);
    assert_true(calls_of(profile, "dot") >= calls_of(profile, "step"));
    for (size_t i = 0; i < profile->entry_count; i++)
      assert_true(profile->entries[i]->fastest_nanoseconds >= 0);
    sp_profile_free(profile);
  }
  atomic_store(&f.done, true);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  close_classifier(&f);
}

TEST(settings_that_do_not_exist_are_refused) {
  sp_model *model;
  sp_session *session;
  assert_ok(sp_model_load(TESTS_FOLDER "/conformance/cases/call/variables/graph.pb", NULL, &model));
  sp_session_options options = {sizeof options, .disabled_optimisations = "merge,fuze"};
  assert_fails(sp_session_create(model, &options, &session), SP_INVALID_ARGUMENT, "'fuze'");
  options = (sp_session_options){sizeof options, .precision = SP_PRECISION_TPU + 1};
  assert_fails(sp_session_create(model, &options, &session), SP_INVALID_ARGUMENT, "sp_precision");
  sp_model_free(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_profile_holds_its_own_steps_and_outlives_the_session),
      cmocka_unit_test(starting_and_stopping_must_alternate),
      cmocka_unit_test(a_full_timeline_says_so_and_the_totals_go_on),
      cmocka_unit_test(a_profile_may_start_and_stop_while_other_threads_run_steps),
      cmocka_unit_test(settings_that_do_not_exist_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
