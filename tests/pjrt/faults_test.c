// Work that fails, is cancelled, or is still going on when the process exits or forks.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pjrt/plugin/support.h"

enum { EXIT_STATUS = 7, LARGE = 1 << 16 };

typedef struct {
  sp_pjrt_client *client;
  sp_pjrt_executable *executable;
  sp_pjrt_buffer *argument, *results[2];
  sp_pjrt_event *done;
  int objects_before;
  bool has_donated;
} launch;

// Two replicas.
static launch start(const char *fault) {
  launch l = {open_test_plugin(FORMAT("cache=off,fault=%s", fault))};
  l.objects_before = plugin_state()->objects;
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_create_from(&SP_SCALAR(SP_I32), &(int){5}, &tensor));
  assert_ok(sp_pjrt_upload(l.client, tensor, 0, &l.argument));
  sp_tensor_release(tensor);
  assert_ok(sp_pjrt_compile(l.client, BYTES("anything"), 2, &l.executable));
  sp_pjrt_buffer *arguments[] = {l.argument, l.argument};
  sp_pjrt_execution execution = {0, 1, 1, arguments, .results = l.results};
  assert_ok(sp_pjrt_execute(l.executable, &execution, &l.done));
  return l;
}

static void free_launch(launch *l) {
  sp_pjrt_event_free(l->done);
  sp_pjrt_executable_free(l->executable);
  sp_pjrt_buffer_free(l->client, l->argument);
  for (int i = 0; i < 2; i++) sp_pjrt_buffer_free(l->client, l->results[i]);
}

static void end(launch *l) {
  free_launch(l);
  assert_int_equal(plugin_state()->objects, l->objects_before);
}

TEST(one_replicas_failure_is_the_executions_each_time_it_is_asked) {
  launch l = start("failing");
  for (int i = 0; i < 2; i++)
    assert_fails(sp_pjrt_event_wait(l.done, NULL), SP_ABORTED, "The device caught fire");
  end(&l);
}

TEST(a_refused_execution_leaves_nothing_behind) {
  launch l = start("no_callbacks");
  assert_ok(sp_pjrt_event_wait(l.done, NULL));
  assert_int_equal(sp_pjrt_working_bytes(l.executable), 0);
  sp_pjrt_buffer *results[4];
  sp_pjrt_event *done;
  assert_fails(
      sp_pjrt_execute(l.executable, &(sp_pjrt_execution){0, 0, 1, .results = results}, &done),
      SP_INVALID_ARGUMENT, "An argument is missing");
  assert_fails(
      sp_pjrt_execute(l.executable, &(sp_pjrt_execution){0, 0, 2, .results = results}, &done),
      SP_INTERNAL, "1 results, not 2");
  end(&l);
}

// XLA would let the replicas of two launches with one number meet each other.
TEST(launches_of_different_clients_have_different_numbers) {
  int numbers[2];
  for (int i = 0; i < 2; i++) {
    launch l = start(FORMAT("none,node_id=%d", i));
    numbers[i] = plugin_state()->launch_id;
    assert_ok(sp_pjrt_event_wait(l.done, NULL));
    end(&l);
  }
  assert_true(numbers[0] && numbers[1] && numbers[0] != numbers[1]);
}

// Runs the launch's program again, and keeps its argument.
static sp_status *run_keeping(launch *l) {
  sp_pjrt_buffer *arguments[] = {l->argument, l->argument}, *results[2];
  sp_pjrt_execution execution = {0, 1, 1, arguments, &(int64_t){0}, 1, results, &l->has_donated};
  sp_pjrt_event *done = NULL;
  assert_ok(sp_pjrt_event_wait(l->done, NULL));
  SP_TRY(sp_pjrt_execute(l->executable, &execution, &done));
  sp_status *status = sp_pjrt_event_wait(done, NULL);
  sp_pjrt_event_free(done);
  for (int i = 0; i < 2; i++) sp_pjrt_buffer_free(l->client, results[i]);
  return status;
}

TEST(a_plugin_is_asked_to_keep_an_argument_only_if_it_will_not_copy_it) {
  for (int refuses = 0; refuses < 2; refuses++) {
    launch l = start(refuses ? "no_copies" : "none");
    assert_ok(run_keeping(&l));
    assert_int_equal(plugin_state()->kept, refuses);
    assert_true(l.has_donated);
    end(&l);
  }
}

TEST(no_room_for_the_copy_of_a_kept_argument_is_an_error) {
  launch l = start("no_room_for_copies");
  assert_fails(run_keeping(&l), SP_RESOURCE_EXHAUSTED, "the device is out of memory");
  assert_false(l.has_donated);
  end(&l);
}

static void *cancel_soon(void *cancel) {
  usleep(10000);
  sp_cancel_request(cancel);
  return NULL;
}

TEST(cancelling_ends_the_wait_but_not_the_work) {
  plugin_state()->is_released = false;
  launch l = start("held");
  sp_cancel cancel;
  sp_cancel_init(&cancel, NULL);
  pthread_t thread;
  assert_int_equal(pthread_create(&thread, NULL, cancel_soon, &cancel), 0);
  assert_fails(sp_pjrt_event_wait(l.done, &cancel), SP_CANCELLED, "");
  pthread_join(thread, NULL);
  plugin_state()->is_released = true;
  assert_ok(sp_pjrt_event_wait(l.done, NULL));
  assert_ok(sp_pjrt_event_wait(l.done, &cancel));
  sp_cancel_destroy(&cancel);
  end(&l);
}

static void raise_flag(void *flag) { *(atomic_bool *)flag = true; }

static sp_tensor *large_tensor(atomic_bool *is_freed) {
  static const float zeros[LARGE];
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_borrow(SP_F32, 1, &(int64_t){LARGE}, zeros, raise_flag, is_freed, &tensor));
  return tensor;
}

TEST(an_upload_holds_its_tensor_until_the_plugin_has_read_it) {
  plugin_state()->is_released = false;
  sp_pjrt_client *client = open_test_plugin("cache=off,fault=held");
  atomic_bool is_freed = false;
  sp_tensor *tensor = large_tensor(&is_freed);
  sp_pjrt_buffer *buffer = NULL;
  assert_ok(sp_pjrt_upload(client, tensor, 1, &buffer));
  sp_tensor_release(tensor);
  assert_false(is_freed);
  plugin_state()->is_released = true;
  for (int i = 0; i < 60000 && !is_freed; i++) usleep(1000);
  assert_true(is_freed);
  sp_pjrt_buffer_free(client, buffer);
}

TEST(a_full_device_gives_the_fix_and_lets_the_tensor_go) {
  atomic_bool is_freed = false;
  sp_tensor *tensor = large_tensor(&is_freed);
  sp_pjrt_buffer *buffer;
  assert_fails(sp_pjrt_upload(open_test_plugin("cache=off,fault=full"), tensor, 1, &buffer),
               SP_RESOURCE_EXHAUSTED,
               "copying float32[65536] to device 1: the device is out of memory (No bytes are "
               "left); use a smaller batch");
  sp_tensor_release(tensor);
  assert_true(is_freed);
}

// The plugin aborts if it is torn down while it works.
TEST(exit_waits_for_short_work_and_abandons_endless_work) {
  assert_int_equal(run_self("slow"), EXIT_STATUS);
  assert_int_equal(run_self("held"), EXIT_STATUS);
}

TEST(a_forked_child_gets_an_error_instead_of_waiting_for_lost_threads) {
  open_test_plugin("cache=off");
  fflush(NULL);
  pid_t child = fork();
  if (!child) {
    sp_pjrt_client *client;
    sp_status *status = sp_pjrt_client_open("pjrt:" TEST_PLUGIN ",cache=off", &client);
    bool is_refused = strstr(sp_status_message(status), "forked");
    sp_status_free(status);
    exit(is_refused ? EXIT_STATUS : 1);
  }
  int how = 0;
  assert_int_equal(waitpid(child, &how, 0), child);
  assert_true(WIFEXITED(how) && WEXITSTATUS(how) == EXIT_STATUS);
}

int main(int argument_count, char **arguments) {
  if (argument_count > 1) {
    launch l = start(arguments[1]);
    free_launch(&l);
    return EXIT_STATUS;
  }
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_replicas_failure_is_the_executions_each_time_it_is_asked),
      cmocka_unit_test(a_refused_execution_leaves_nothing_behind),
      cmocka_unit_test(launches_of_different_clients_have_different_numbers),
      cmocka_unit_test(a_plugin_is_asked_to_keep_an_argument_only_if_it_will_not_copy_it),
      cmocka_unit_test(no_room_for_the_copy_of_a_kept_argument_is_an_error),
      cmocka_unit_test(cancelling_ends_the_wait_but_not_the_work),
      cmocka_unit_test(an_upload_holds_its_tensor_until_the_plugin_has_read_it),
      cmocka_unit_test(a_full_device_gives_the_fix_and_lets_the_tensor_go),
      cmocka_unit_test(exit_waits_for_short_work_and_abandons_endless_work),
      cmocka_unit_test(a_forked_child_gets_an_error_instead_of_waiting_for_lost_threads),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
