// Iterators across steps and threads, through the public interface.
// tests/conformance/make/pipelines.py writes the graph, from session_graph.
#include <math.h>

#include "base/thread.h"
#include "proto/decode.h"
#include "proto/tensor.pb-c.h"
#include "support/files.h"
#include "tensor/tensor.h"

static sp_model *model;
static sp_session *session;

static int open_session(void **state) {
  (void)state;
  assert_ok(sp_model_load(TESTS_FOLDER "/iterators/iterators.pb", NULL, &model));
  assert_ok(sp_session_create(model, NULL, &session));
  return 0;
}

static int close_session(void **state) {
  (void)state;
  sp_session_free(session);
  sp_model_free(model);
  return 0;
}

typedef struct {
  const char *node;
  const char *feeds[2];
  sp_tensor *values[2]; // The run releases them.
  sp_cancel *cancel;
} request;

// With a NULL `result` the node is a target.
static sp_status *run(request r, sp_tensor **result) {
  size_t feed_count = (size_t)(r.feeds[0] != NULL) + (r.feeds[1] != NULL);
  sp_step_spec spec = {sizeof spec, r.feeds, feed_count, &r.node, result != NULL, &r.node, !result};
  sp_step *step = NULL;
  sp_status *status = sp_step_create(session, &spec, &step);
  if (!status) status = sp_step_run(step, r.values, result, r.cancel);
  sp_step_free(step);
  sp_tensor_release_all(r.values, 2);
  return status;
}

static sp_tensor *fetch(request r) {
  sp_tensor *result = NULL;
  assert_ok(run(r, &result));
  assert_true(sp_arena_hold_tensor(test_arena(), result));
  return result;
}

static int64_t fetch_int(request r) { return sp_tensor_int(fetch(r), 0); }

static sp_tensor *integer(sp_dtype dtype, int64_t value) {
  sp_tensor *tensor;
  assert_ok(sp_tensor_create(&SP_SCALAR(dtype), &tensor));
  sp_store_int(dtype, value, tensor->data);
  return tensor;
}

static request next(int shard, int64_t incarnation) {
  return (request){
      "next", {"shard", "incarnation"}, {integer(SP_I32, shard), integer(SP_I64, incarnation)}};
}

static request next_by(sp_tensor *handle) {
  return (request){"next_by_text", {"text"}, {sp_tensor_retain(handle)}};
}

static request lines_of(sp_bytes path) {
  request r = {"lines", {"path"}};
  assert_ok(sp_tensor_of_string(path, &r.values[0]));
  return r;
}

typedef struct {
  request request;
  pthread_t thread;
  sp_status *status;
} background;

static void *run_in_background(void *argument) {
  background *job = argument;
  job->status = run(job->request, NULL);
  return NULL;
}

static void start(background *job) {
  assert_ok(sp_thread_start("step", run_in_background, job, &job->thread));
}

static sp_status *finish(background *job) {
  pthread_join(job->thread, NULL);
  return job->status;
}

// Leaves shard 1 full, so that the next read of shard 0 would wait for ever.
static void starve_shard_0(void) {
  assert_int_equal(fetch_int((request){"init"}), 1);
  for (int k = 0; k <= 4; k += 2) assert_int_equal(fetch_int(next(0, 1)), k);
}

TEST(a_read_before_init_is_refused) {
  assert_fails(run(next(0, 0), NULL), SP_FAILED_PRECONDITION, "MultiDeviceIteratorInit");
}

TEST(a_shard_out_of_range_is_refused) {
  assert_int_equal(fetch_int((request){"init"}), 1);
  assert_fails(run(next(2, 1), NULL), SP_INVALID_ARGUMENT, "shard_num is 2");
}

TEST(init_drops_the_buffers_and_outdates_the_old_incarnation) {
  starve_shard_0();
  assert_int_equal(fetch_int((request){"init"}), 2);
  assert_fails(run(next(1, 1), NULL), SP_INVALID_ARGUMENT,
               "Invalid incarnation id. Provided: 1; Expected: 2");
  assert_int_equal(fetch_int(next(0, 2)), 0);
}

TEST(a_starved_read_can_be_cancelled_and_tried_again) {
  starve_shard_0();
  background job = {next(0, 1)};
  assert_ok(sp_cancel_create(&job.request.cancel));
  start(&job);
  fetch((request){"handle"});
  sp_cancel_request(job.request.cancel);
  assert_fails(finish(&job), SP_CANCELLED, "cancelled");
  sp_cancel_free(job.request.cancel);
  assert_int_equal(fetch_int(next(1, 1)), 1);
  assert_int_equal(fetch_int(next(0, 1)), 6);
}

// The read may not have begun to wait yet; then it fails with `too_late`.
static void assert_ends_a_starved_read(const char *node, sp_code too_late) {
  starve_shard_0();
  background job = {next(0, 1)};
  start(&job);
  fetch((request){"handle"});
  assert_ok(run((request){node}, NULL));
  sp_status *status = finish(&job);
  assert_fails(status, sp_status_code(status) == too_late ? too_late : SP_CANCELLED, "next");
}

TEST(init_ends_a_starved_read) { assert_ends_a_starved_read("init", SP_INVALID_ARGUMENT); }

TEST(deletion_ends_a_starved_read) { assert_ends_a_starved_read("delete", SP_NOT_FOUND); }

TEST(a_filter_that_never_passes_can_be_cancelled) {
  background job = {{"never"}};
  assert_ok(sp_cancel_create(&job.request.cancel));
  start(&job);
  for (int i = 0; i < 10; i++) fetch((request){"handle"});
  sp_cancel_request(job.request.cancel);
  assert_fails(finish(&job), SP_CANCELLED, "cancelled");
  sp_cancel_free(job.request.cancel);
}

TEST(a_string_handle_is_a_resource_handle_proto_that_works_until_deletion) {
  sp_tensor *handle = fetch((request){"handle"});
  Sp__ResourceHandleProto *proto;
  assert_ok(sp_proto_decode(&sp__resource_handle_proto__descriptor, *(sp_bytes *)handle->data,
                            test_arena(), &proto));
  assert_string_equal(proto->device, "/job:localhost/replica:0/task:0/device:CPU:0");

  starve_shard_0();
  assert_int_equal(fetch_int(next(1, 1)), 1);
  assert_int_equal(fetch_int(next_by(handle)), 6);
  assert_ok(run((request){"delete"}, NULL));
  assert_fails(run(next_by(handle), NULL), SP_NOT_FOUND, "iterator");
}

TEST(a_string_handle_does_not_keep_an_anonymous_iterator_alive) {
  assert_fails(run(next_by(fetch((request){"anonymous_handle"})), NULL), SP_NOT_FOUND, "gone");
}

TEST(a_string_handle_is_no_good_in_another_session) {
  sp_tensor *handle = fetch((request){"handle"});
  sp_session_free(session);
  assert_ok(sp_session_create(model, NULL, &session));
  starve_shard_0();
  assert_fails(run(next_by(handle), NULL), SP_NOT_FOUND, "another session");
}

// In these two a mistake shows as a hang, or as a sanitizer's report.

TEST(an_iterator_may_be_released_by_its_own_dataset_s_function) {
  for (int i = 0; i < 200; i++) assert_int_equal(fetch_int((request){"finds_itself"}), 0);
}

TEST(the_session_frees_an_iterator_that_its_own_dataset_holds) {
  for (int i = 0; i < 3; i++) assert_int_equal(fetch_int((request){"holds_itself"}), 0);
}

TEST(only_local_paths_are_read) {
  const char *path = write_scratch("lines.txt", BYTES("a\nb\n"));
  char *url = sp_arena_format(test_arena(), "file://%s", path);
  assert_int_equal(sp_tensor_element_count(fetch(lines_of(sp_bytes_of(url)))), 2);
  assert_fails(run(lines_of(BYTES("gs://bucket.invalid/a")), NULL), SP_UNIMPLEMENTED, "is a URL");
  assert_fails(run(lines_of(joined(sp_bytes_of(path), BYTES("\0x"))), NULL), SP_INVALID_ARGUMENT,
               "NUL");
}

TEST(a_chain_of_datasets_is_bounded) {
  assert_int_equal(fetch_int((request){"deep", {"depth"}, {integer(SP_I32, 255)}}), 255);
  assert_fails(run((request){"deep", {"depth"}, {integer(SP_I32, 256)}}, NULL),
               SP_RESOURCE_EXHAUSTED, "256");
}

TEST(a_dataset_keeps_its_seed_generator_and_cache_after_their_deletion) {
  assert_int_equal(fetch_int((request){"after_deletions"}), 2 * (0 + 1 + 2 + 3 + 4));
}

TEST(assertions_check_nothing_in_a_cluster) {
  assert_true(isinf(sp_tensor_real(fetch((request){"in_cluster"}), 0)));
}

#define IN_A_SESSION(test) cmocka_unit_test_setup_teardown(test, open_session, close_session)

int main(void) {
  const struct CMUnitTest tests[] = {
      IN_A_SESSION(a_read_before_init_is_refused),
      IN_A_SESSION(a_shard_out_of_range_is_refused),
      IN_A_SESSION(init_drops_the_buffers_and_outdates_the_old_incarnation),
      IN_A_SESSION(a_starved_read_can_be_cancelled_and_tried_again),
      IN_A_SESSION(init_ends_a_starved_read),
      IN_A_SESSION(deletion_ends_a_starved_read),
      IN_A_SESSION(a_filter_that_never_passes_can_be_cancelled),
      IN_A_SESSION(a_string_handle_is_a_resource_handle_proto_that_works_until_deletion),
      IN_A_SESSION(a_string_handle_does_not_keep_an_anonymous_iterator_alive),
      IN_A_SESSION(a_string_handle_is_no_good_in_another_session),
      IN_A_SESSION(an_iterator_may_be_released_by_its_own_dataset_s_function),
      IN_A_SESSION(the_session_frees_an_iterator_that_its_own_dataset_holds),
      IN_A_SESSION(only_local_paths_are_read),
      IN_A_SESSION(a_chain_of_datasets_is_bounded),
      IN_A_SESSION(a_dataset_keeps_its_seed_generator_and_cache_after_their_deletion),
      IN_A_SESSION(assertions_check_nothing_in_a_cluster),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
