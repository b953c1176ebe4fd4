// Launches on a pod whose hosts are threads. Each test runs on two hosts with a core each, and on
// three, of which the driver has none.
#include <sched.h>
#include <stdlib.h>

#include "api/session.h"
#include "base/thread.h"
#include "runtime/pod/remote.h"
#include "support/graph_text.h"
#include "support/steps.h"
#include "support/thread_hosts.h"

enum { ROWS = 2048, WIDTH = 16, TABLE_BYTES = ROWS * WIDTH * 4, MOST_HOSTS = 3, STEPS = 20 };

#define FLOAT(key) TYPE(key, "DT_FLOAT")
#define CONSTANT(name, type, value, rest)                                                          \
  NODE(name, "Const",                                                                              \
       TYPE("dtype", type) "attr { key: 'value' value { tensor { dtype: " type " " value           \
                           " } } } " rest)
#define VARIABLE(name)                                                                             \
  NODE(name, "VarHandleOp", FLOAT("dtype") SHAPE("dim { size: 2048 } dim { size: 16 }"))           \
  NODE(name "/set", "AssignVariableOp", INPUTS(name, "start") FLOAT("dtype"))                      \
  NODE(name "/read", "ReadVariableOp", "input: '" name "' " FLOAT("dtype"))
#define CLUSTER(name)                                                                              \
  NODE(name "/metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 2) IN(name))               \
  NODE(name "/w", "TPUReplicatedInput",                                                            \
       INPUTS("w0", "w1") NUMBER("N", 2) TYPE("T", "DT_RESOURCE"))                                 \
  NODE(name "/x", "TPUReplicatedInput", INPUTS("x0", "x1") NUMBER("N", 2) FLOAT("T"))
// Adds `amount` to all of a variable, or to its last row.
#define ADD(name, variable, amount)                                                                \
  NODE(name "/old", "ReadVariableOp", "input: '" variable "' " FLOAT("dtype") IN(name))            \
  NODE(name "/new", "AddV2", INPUTS(name "/old", amount) FLOAT("T") IN(name))                      \
  NODE(name, "AssignVariableOp", INPUTS(variable, name "/new") FLOAT("dtype") IN(name))
#define PATCH(name, amount)                                                                        \
  NODE(name, "ResourceScatterAdd",                                                                 \
       INPUTS(name "/w", "last") "input: '" amount "' " FLOAT("dtype")                             \
           TYPE("Tindices", "DT_INT32") IN(name))
#define SUM(name, x)                                                                               \
  CONSTANT(name "/all", "DT_INT32",                                                                \
           "tensor_shape { dim { size: 1 } dim { size: 2 } } int_val: 0 int_val: 1", IN(name))     \
  NODE(name "/sum", "CrossReplicaSum", INPUTS(name x, name "/all") FLOAT("T") IN(name))
#define DEQUEUE(name) NODE(name "/fed", "InfeedDequeue", FLOAT("dtype") SHAPE("") IN(name))
#define ENQUEUE(name, core)                                                                        \
  NODE(name, "InfeedEnqueue", "input: 'x" #core "' " FLOAT("dtype") NUMBER("device_ordinal", core))

static const char *const NODES[] = {
    NODE("start", "Placeholder", FLOAT("dtype")),
    NODE("x0", "Placeholder", FLOAT("dtype")),
    NODE("x1", "Placeholder", FLOAT("dtype")),
    CONSTANT("last", "DT_INT32", "tensor_shape { dim { size: 1 } } int_val: 2047", ""),
    VARIABLE("w0"),
    VARIABLE("w1"),
    NODE("init", "NoOp", INPUTS("^w0/set", "^w1/set")),
    CLUSTER("train") SUM("train", "/x") ADD("train", "train/w", "train/sum"),
    CLUSTER("apart") ADD("apart", "apart/w", "apart/x"),
    CLUSTER("shared") ADD("shared", "w1", "shared/x"),
    CLUSTER("sparse") SUM("sparse", "/x") PATCH("sparse", "sparse/sum"),
    CLUSTER("scatter") PATCH("scatter", "scatter/x"),
    CLUSTER("hungry") DEQUEUE("hungry") PATCH("hungry", "hungry/fed"),
    CLUSTER("joint") DEQUEUE("joint") SUM("joint", "/fed") ADD("joint", "joint/w", "joint/sum"),
    ENQUEUE("feed0", 0),
    ENQUEUE("feed1", 1),
};

typedef struct {
  const sp_model *model;
  sp_hosts *member;
  sp_session *session;
  pthread_t thread;
  sp_status *status;
} host;

typedef struct {
  sp_model *model;
  thread_hosts *wire;
  int count;
  host hosts[MOST_HOSTS];
  const char *target; // Of the last launch, whose step is kept along with its programs.
  sp_step *step;
} fixture;

static sp_status *start_session(host *h) {
  sp_session_options options = {sizeof options, .cores = 2, .threads = 1, .one_step_at_a_time = 1,
                                .hosts = h->member};
  return sp_session_create(h->model, &options, &h->session);
}

static void *serve(void *argument) {
  host *h = argument;
  h->status = start_session(h);
  if (!h->status) h->status = sp_session_serve_driver(h->session, NULL);
  sp_session_free(h->session);
  return NULL;
}

static int open_pod(void **state, int count) {
  fixture *f = *state = calloc(1, sizeof *f);
  *f = (fixture){LOAD_NODES(NODES), thread_hosts_create(count), count};
  for (int i = 0; i < count; i++) f->hosts[i] = (host){f->model, thread_hosts_member(f->wire, i)};
  for (int i = 1; i < count; i++)
    assert_ok(sp_thread_start("host", serve, &f->hosts[i], &f->hosts[i].thread));
  assert_ok(start_session(f->hosts));
  static const float zeros[ROWS * WIDTH];
  sp_tensor *start;
  assert_ok(sp_tensor_copy_from(SP_F32, 2, (int64_t[]){ROWS, WIDTH}, zeros, &start));
  sp_step_spec init = {0, (const char *[]){"start"}, 1, .targets = (const char *[]){"init"}, 1};
  assert_ok(run_once(f->hosts->session, init, &start, NULL));
  sp_tensor_release(start);
  return 0;
}

static int two_hosts(void **state) { return open_pod(state, 2); }
static int three_hosts(void **state) { return open_pod(state, 3); }

static int close_pod(void **state) {
  fixture *f = *state;
  sp_step_free(f->step);
  sp_session_free(f->hosts->session);
  for (int i = 1; i < f->count; i++) {
    pthread_join(f->hosts[i].thread, NULL);
    assert_ok(f->hosts[i].status);
  }
  thread_hosts_free(f->wire);
  sp_model_free(f->model);
  free(f);
  return 0;
}

// Replica 0 gets 1, and replica 1 gets 2.
static sp_status *launch(fixture *f, const char *target) {
  sp_tensor *x[2];
  for (int i = 0; i < 2; i++)
    assert_ok(sp_tensor_copy_from(SP_F32, 0, NULL, &(float){(float)i + 1}, &x[i]));
  if (!f->target || strcmp(f->target, target) != 0) {
    sp_step_free(f->step);
    f->target = target;
    sp_step_spec spec = {sizeof spec, (const char *[]){"x0", "x1"}, 2, .targets = &target, 1};
    assert_ok(sp_step_create(f->hosts->session, &spec, &f->step));
  }
  sp_status *status = sp_step_run(f->step, x, NULL, NULL);
  sp_tensor_release_all(x, 2);
  return status;
}

static void repeat(fixture *f, const char *target, int count) {
  for (int i = 0; i < count; i++) assert_ok(launch(f, target));
}

static void assert_last_elements(const fixture *f, int first, int second) {
  sp_tensor *tables[] = {fetch_tensor(f->hosts->session, "w0/read"),
                         fetch_tensor(f->hosts->session, "w1/read")};
  assert_true(sp_tensor_real(tables[0], ROWS * WIDTH - 1) == first);
  assert_true(sp_tensor_real(tables[1], ROWS * WIDTH - 1) == second);
  sp_tensor_release_all(tables, 2);
}

static sp_traffic traffic_of(const fixture *f, int index) {
  sp_transport *transport = thread_hosts_transport(f->wire, index);
  return transport->traffic(transport);
}

static uint64_t bytes_sent(const fixture *f) {
  uint64_t bytes = 0;
  for (int i = 0; i < f->count; i++)
    bytes += traffic_of(f, i).message_bytes + traffic_of(f, i).transfer_bytes;
  return bytes;
}

static sp_pod *last_pod(const fixture *f) { return f->hosts[f->count - 1].session->runtime->pod; }

static void weights_cross_once_and_a_step_is_one_message_each_way(void **state) {
  fixture *f = *state;
  repeat(f, "train", 1);
  uint64_t first = bytes_sent(f), asked = traffic_of(f, 0).messages;
  uint64_t answered = traffic_of(f, 1).messages, others = (uint64_t)f->count - 1;
  assert_int_equal(first / TABLE_BYTES, others);
  repeat(f, "train", STEPS);
  assert_in_range(bytes_sent(f) - first, 1, others * STEPS * 200);
  assert_int_equal(traffic_of(f, 0).messages - asked, others * STEPS);
  assert_int_equal(traffic_of(f, 1).messages - answered, STEPS);
  assert_last_elements(f, 3 * (STEPS + 1), 3 * (STEPS + 1));
  assert_int_equal(sp_session_launch_count(f->hosts->session, 1), STEPS + 1);
}

static void variables_that_differ_stay_with_their_cores(void **state) {
  fixture *f = *state;
  repeat(f, "apart", 2);
  uint64_t before = bytes_sent(f);
  repeat(f, "apart", STEPS);
  assert_true(bytes_sent(f) - before < TABLE_BYTES);
  assert_last_elements(f, STEPS + 2, 2 * (STEPS + 2));
}

static void a_shared_variable_keeps_the_value_of_replica_0(void **state) {
  repeat(*state, "shared", 3);
  assert_last_elements(*state, 0, 3);
}

static void hosts_drop_what_the_driver_has_dropped(void **state) {
  fixture *f = *state;
  int64_t held[2];
  for (int round = 0; round < 2; round++) {
    repeat(f, "train", STEPS);
    held[round] = sp_held_tensor_count(last_pod(f));
  }
  assert_in_range(held[0], 1, 3); // The program, the variable, and its value before the last step.
  assert_int_equal(held[1], held[0]);
}

static void patches_reach_every_copy(void **state) {
  fixture *f = *state;
  repeat(f, "sparse", 4);
  assert_last_elements(f, 12, 12);
  repeat(f, "scatter", 4);
  assert_last_elements(f, 16, 20);
}

static void a_patch_spares_a_value_that_the_driver_still_has(void **state) {
  fixture *f = *state;
  repeat(f, "scatter", 2);
  sp_tensor *kept = fetch_tensor(f->hosts->session, "w1/read"), *absent, *again;
  assert_ok(sp_move_tensor(f->hosts->session->runtime->pod, kept, f->count - 1, &absent));
  repeat(f, "scatter", 3);
  assert_ok(sp_tensor_fetch(absent, &again));
  assert_true(sp_tensor_real(again, ROWS * WIDTH - 1) == 4);
  assert_last_elements(f, 5, 10);
  sp_tensor_release_all((sp_tensor *[]){kept, absent, again}, 3);
}

// Replica 0 is fed, and so its host finishes its share.
static void a_launch_that_fails_on_one_host_changes_no_variable(void **state) {
  fixture *f = *state;
  repeat(f, "scatter", 2);
  repeat(f, "feed0", 1);
  sp_status *status = launch(f, "hungry");
  assert_int_equal(sp_status_code(status), SP_OUT_OF_RANGE);
  assert_non_null(strstr(sp_status_message(status), "the infeed of core 1 is empty"));
  sp_status_free(status);
  assert_last_elements(f, 2, 4);
  repeat(f, "feed0", 1);
  repeat(f, "feed1", 1);
  repeat(f, "hungry", 1);
  repeat(f, "train", 1);
  assert_last_elements(f, 6, 9);
}

// Replica 0 is fed, and so its host is left waiting in a collective.
static void a_pod_goes_on_after_a_collective_that_was_never_finished(void **state) {
  fixture *f = *state;
  for (int round = 1; round <= 3; round++) {
    repeat(f, "feed0", 1);
    sp_status *status = launch(f, "joint");
    assert_int_equal(sp_status_code(status), SP_OUT_OF_RANGE);
    sp_status_free(status);
    repeat(f, "feed0", 1);
    repeat(f, "feed1", 1);
    repeat(f, "joint", 1);
    assert_last_elements(f, 3 * round, 3 * round);
  }
}

static void moved_strings_come_back_whole(void **state) {
  fixture *f = *state;
  sp_pod *pod = f->hosts->session->runtime->pod;
  sp_tensor *words, *absent, *back;
  const sp_bytes data[] = {{"a\0b", 3}, {"", 0}, {"pod", 3}};
  assert_ok(sp_tensor_create_from(&SP_TYPE(SP_STRING, 3), data, &words));
  int64_t variables = sp_held_tensor_count(last_pod(f));
  assert_ok(sp_move_tensor(pod, words, 1, &absent));
  assert_true(sp_tensor_is_absent(absent));
  assert_int_equal(sp_home_of(absent), 1);
  assert_ok(sp_push_tensor(pod, absent, f->count - 1));
  assert_int_equal(sp_held_tensor_count(last_pod(f)), variables + 1);
  assert_ok(sp_tensor_fetch(absent, &back));
  assert_true(back != words && sp_tensor_equal(back, words));
  sp_tensor_release_all((sp_tensor *[]){words, absent, back}, 3);
}

static sp_status *wait_until_cancelled(const sp_context *context, int asker, sp_packet *request,
                                       sp_packet *reply) {
  (void)asker, (void)request, (void)reply;
  while (!sp_is_cancelled(context->cancel)) sched_yield();
  return sp_error(SP_ABORTED, "gave up");
}

static void a_blocked_handler_holds_up_nothing_and_can_be_cancelled(void **state) {
  fixture *f = *state;
  sp_pod *pod = f->hosts->session->runtime->pod;
  repeat(f, "train", 1);
  sp_pod_handle(f->hosts[1].session->runtime->pod, SP_TOPIC_HOLD, wait_until_cancelled);
  sp_question question;
  sp_begin_question(&question, pod, 1, SP_TOPIC_HOLD, &(sp_packet){0}, NULL);
  repeat(f, "train", 1);
  sp_cancel cancel;
  sp_cancel_init(&cancel, NULL);
  sp_cancel_request(&cancel);
  sp_status *status = sp_await_answer(&question, &cancel, NULL);
  assert_int_equal(sp_status_code(status), SP_ABORTED);
  assert_string_equal(sp_status_message(status), "host 1: gave up");
  sp_status_free(status);
  sp_cancel_destroy(&cancel);
}

static void a_truncated_packet_is_refused(void **state) {
  (void)state;
  sp_packet packet = {0};
  sp_put_int(&packet, INT64_MIN);
  sp_put_type(&packet, &SP_TYPE(SP_I32, 300, 7));
  sp_put_string(&packet, "end");
  for (size_t whole = packet.bytes.size, size = whole; size > 0; size--) {
    sp_packet cut = {.bytes = {packet.bytes.data, size}};
    int64_t number = sp_take_int(&cut, INT64_MIN, 0);
    sp_type type = sp_take_type(&cut);
    const char *text = sp_take_string(&cut);
    sp_status *status = sp_packet_check(&cut);
    assert_int_equal(sp_status_code(status), size == whole ? SP_OK : SP_INTERNAL);
    if (!status) assert_true(number == INT64_MIN && type.dims[0] == 300 && !strcmp(text, "end"));
    sp_status_free(status);
  }
  sp_packet_free(&packet);
}

#define ON_BOTH_PODS(test)                                                                         \
  cmocka_unit_test_setup_teardown(test, two_hosts, close_pod),                                     \
      cmocka_unit_test_setup_teardown(test, three_hosts, close_pod)

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_truncated_packet_is_refused),
      ON_BOTH_PODS(moved_strings_come_back_whole),
      ON_BOTH_PODS(variables_that_differ_stay_with_their_cores),
      ON_BOTH_PODS(a_shared_variable_keeps_the_value_of_replica_0),
      ON_BOTH_PODS(a_patch_spares_a_value_that_the_driver_still_has),
      ON_BOTH_PODS(weights_cross_once_and_a_step_is_one_message_each_way),
      ON_BOTH_PODS(hosts_drop_what_the_driver_has_dropped),
      ON_BOTH_PODS(patches_reach_every_copy),
      ON_BOTH_PODS(a_launch_that_fails_on_one_host_changes_no_variable),
      ON_BOTH_PODS(a_pod_goes_on_after_a_collective_that_was_never_finished),
      ON_BOTH_PODS(a_blocked_handler_holds_up_nothing_and_can_be_cancelled),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
