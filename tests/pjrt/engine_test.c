// The engine on XLA's CPU plugin, which SOFTPOD_TEST_PLUGIN names, as a session's user sees it.
// Transfers are counted, and a few of the plugin's calls are intercepted to delay or fail them.
#include "pjrt/engine.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "pjrt/client/state.h"
#include "pjrt/engine/flights.h"
#include "softpod/tools.h"
#include "support/graph_text.h"
#include "support/steps.h"

enum { SIZE = 20000, STEPS = 5, MOST_HELD = 16 }; // A variable is too large to be sent unasked.

// ---- The graph ----

#define INTEGERS TYPE("T", "DT_INT32")
#define OF_INTEGERS TYPE("dtype", "DT_INT32")
#define ANY_SHAPE SHAPE("unknown_rank: true")
#define INPUT(name) "input: '" name "' "
#define LIST(key, items) "attr { key: '" key "' value { list { " items " } } } "
#define LOCAL(name, op, rest) "node_def { name: '" name "' op: '" op "' " rest "} "
#define CONSTANT(name, value, rest)                                                                \
  NODE(name, "Const",                                                                              \
       OF_INTEGERS "attr { key: 'value' value { tensor { dtype: DT_INT32 " value " } } } " rest)
#define VARIABLE(name)                                                                             \
  NODE(name, "VarHandleOp", OF_INTEGERS ANY_SHAPE)                                                 \
  NODE(name "/set", "AssignVariableOp", INPUTS(name, "start") OF_INTEGERS)                         \
  NODE(name "/read", "ReadVariableOp", INPUT(name) OF_INTEGERS)
#define EDGES(name)                                                                                \
  NODE(name "/metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 2) IN(name))               \
  NODE(name "/w", "TPUReplicatedInput",                                                            \
       INPUTS("w0", "w1") NUMBER("N", 2) TYPE("T", "DT_RESOURCE"))                                 \
  NODE(name "/x", "TPUReplicatedInput", INPUTS("halves", "halves:1") NUMBER("N", 2) INTEGERS)
// Each of two replicas adds both halves of x to its variable.
#define TRAINING(name, after)                                                                      \
  EDGES(name)                                                                                      \
  CONSTANT(name "/groups", "tensor_shape { dim { size: 1 } dim { size: 2 } } int_val: [0, 1]",     \
           INPUT("^" name "/metadata") IN(name))                                                   \
  NODE(name "/sum", "CrossReplicaSum", INPUTS(name "/x", name "/groups") INTEGERS IN(name))        \
  NODE(name, "AssignAddVariableOp", INPUTS(name "/w", name "/sum") after OF_INTEGERS IN(name))

static const char *const NODES[] = {
    NODE("start", "Placeholder", OF_INTEGERS),
    NODE("x", "Placeholder", OF_INTEGERS),
    CONSTANT("zero", "int_val: 0", ""),
    NODE("halves", "Split", INPUTS("zero", "x") NUMBER("num_split", 2) INTEGERS),
    VARIABLE("w0"),
    VARIABLE("w1"),
    NODE("init", "NoOp", INPUTS("^w0/set", "^w1/set")),
    NODE("first", "ResourceGather", INPUTS("w0", "zero") OF_INTEGERS TYPE("Tindices", "DT_INT32")),
    TRAINING("train", ""),
    TRAINING("late", INPUT("^w0/read")),
    NODE("earlier", "Identity", INPUTS("w0/read", "^late") INTEGERS),
    TRAINING("scored", ""),
    CONSTANT("scored/axis", "int_val: 0", INPUT("^scored/metadata") IN("scored")),
    NODE("scored/max", "Max", INPUTS("scored/x", "scored/axis") INTEGERS IN("scored")),
    NODE("score", "TPUReplicatedOutput", INPUT("scored/max") NUMBER("num_replicas", 2) INTEGERS),
    TRAINING("doomed", ""),
    NODE("starved", "InfeedDequeue", INPUT("^doomed") OF_INTEGERS SHAPE("") IN("doomed")),
    // Each replica adds only its own half.
    EDGES("drift"),
    NODE("drift", "AssignAddVariableOp",
         INPUTS("drift/w", "drift/x") INPUT("^drift/metadata") OF_INTEGERS IN("drift")),
    // A variable that the test holds gains x.
    NODE("own", "Placeholder", TYPE("dtype", "DT_RESOURCE")),
    NODE("own/read", "ReadVariableOp", INPUT("own") OF_INTEGERS),
    NODE("gain/metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 1) IN("gain")),
    NODE("gain", "AssignAddVariableOp",
         INPUTS("own", "x") INPUT("^gain/metadata") OF_INTEGERS IN("gain")),
    // The square of w0, on the core that the selector picks.
    NODE("core", "TPUOrdinalSelector", ""),
    NODE("serve", "TPUPartitionedCall",
         INPUTS("w0", "core") "attr { key: 'f' value { func { name: 'square' } } } " LIST(
             "Tin", "type: DT_RESOURCE") LIST("Tout", "type: DT_INT32")),
    "library { function { signature { name: 'square' input_arg { name: 'w' type: DT_RESOURCE } "
    "output_arg { name: 'y' type: DT_INT32 } } ret { key: 'y' value: 'out:outputs:0' } ",
    LOCAL("metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 1) IN("c")),
    LOCAL("read", "ReadVariableOp", INPUTS("w", "^metadata") OF_INTEGERS IN("c")),
    LOCAL("product", "Mul", INPUTS("read:value:0", "read:value:0") INTEGERS IN("c")),
    LOCAL("out", "TPUReplicatedOutput", INPUT("product:z:0") NUMBER("num_replicas", 1) INTEGERS),
    "} }",
};

// ---- Between the client and the plugin ----

static struct {
  sp_pjrt_client *client;
  const sp_pjrt_api *real;
  sp_pjrt_api api;
  bool is_executing; // The events that are asked about next are an execution's.
  bool stops_midway, refuses_uploads, fails, holds;
  sp_cancel *cancel_at_upload, *cancel_at_execution;
  sp_pjrt_event_on_ready_args held[MOST_HELD];
  void (*after_execution)(void);
  int held_count, runs_on[2];
} tap;

static sp_pjrt_raw_error *pass_on(int slot, void *args) { return tap.real->calls[slot](args); }

// The plugin's complaint about arguments that are too small for the call.
static sp_pjrt_raw_error *some_error(void) {
  return pass_on(sp_pjrt_slot_client_platform_name, &(size_t[8]){0});
}

static sp_pjrt_raw_error *tap_upload(void *args) {
  if (tap.refuses_uploads) return some_error();
  if (tap.cancel_at_upload) sp_cancel_request(tap.cancel_at_upload);
  tap.is_executing = false;
  return pass_on(sp_pjrt_slot_client_buffer_from_host_buffer, args);
}

static sp_pjrt_raw_error *tap_download(void *args) {
  tap.is_executing = false;
  return pass_on(sp_pjrt_slot_buffer_to_host_buffer, args);
}

static sp_pjrt_raw_error *tap_execute(void *given) {
  sp_pjrt_loaded_executable_execute_args *args = given;
  if (tap.stops_midway) return some_error();
  if (tap.cancel_at_execution) sp_cancel_request(tap.cancel_at_execution);
  tap.is_executing = true;
  tap.runs_on[args->execute_device != tap.client->devices[0]]++;
  sp_pjrt_raw_error *error = pass_on(sp_pjrt_slot_loaded_executable_execute, args);
  if (tap.after_execution) tap.after_execution();
  return error;
}

static sp_pjrt_raw_error *tap_on_ready(void *given) {
  sp_pjrt_event_on_ready_args *args = given;
  if (tap.fails) {
    sp_pjrt_event_await_args wait = {.event = args->event};
    assert_ok(SP_PJRT_CALL(tap.real, event_await, &wait));
    args->callback(some_error(), args->user_arg);
    return NULL;
  }
  if (!tap.holds || !tap.is_executing) return pass_on(sp_pjrt_slot_event_on_ready, args);
  assert_true(tap.held_count < MOST_HELD);
  tap.held[tap.held_count++] = *args;
  return NULL;
}

static void let_executions_end(void) {
  tap.holds = false;
  for (int i = 0; i < tap.held_count; i++)
    assert_null(pass_on(sp_pjrt_slot_event_on_ready, &tap.held[i]));
  tap.held_count = 0;
}

// Only the test's own thread may use the client from then on.
static void install_tap(const char *engine) {
  memset(&tap, 0, sizeof tap);
  assert_ok(sp_pjrt_client_open(engine, &tap.client));
  tap.real = tap.client->api;
  tap.api = *tap.real;
  tap.api.calls[sp_pjrt_slot_client_buffer_from_host_buffer] = tap_upload;
  tap.api.calls[sp_pjrt_slot_buffer_to_host_buffer] = tap_download;
  tap.api.calls[sp_pjrt_slot_loaded_executable_execute] = tap_execute;
  tap.api.calls[sp_pjrt_slot_event_on_ready] = tap_on_ready;
  tap.client->api = &tap.api;
}

// ---- Sessions ----

typedef struct {
  const char *engine;
  sp_model *model;
  sp_session *session;
  sp_tensor *x; // Ones, and then twos.
} fixture;

static const char *engine_with(int devices) {
  const char *plugin = getenv("SOFTPOD_TEST_PLUGIN");
  if (!plugin || !*plugin) skip();
  return sp_arena_format(test_arena(), "pjrt:%s,devices=%d,cache=%s", plugin, devices,
                         scratch_path("cache"));
}

static sp_tensor *vector_of(int size, int32_t first_half, int32_t second_half) {
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_create(&SP_TYPE(SP_I32, size), &tensor));
  for (int i = 0; i < size; i++)
    ((int32_t *)tensor->data)[i] = i < size / 2 ? first_half : second_half;
  return tensor;
}

static void initialise(const fixture *f, int32_t value) {
  sp_tensor *start = vector_of(SIZE, value, value);
  sp_step_spec spec = {0, (const char *[]){"start"}, 1, .targets = (const char *[]){"init"}, 1};
  assert_ok(run_once(f->session, spec, &start, NULL));
  sp_tensor_release(start);
}

static fixture open_with(const char *engine, bool one_step_at_a_time) {
  fixture f = {engine, LOAD_NODES(NODES), .x = vector_of(2 * SIZE, 1, 2)};
  const char *folder = scratch_path("saved");
  sp_session_options options = {sizeof options, .writable_folders = &folder, 1,
                                .one_step_at_a_time = one_step_at_a_time, .engine = engine};
  assert_ok(sp_session_create(f.model, &options, &f.session));
  initialise(&f, 0);
  return f;
}

static fixture open_on(const char *engine) { return open_with(engine, false); }

static void close_fixture(const fixture *f) {
  assert_ok(sp_session_finish(f->session, NULL));
  if (tap.client) tap.client->api = tap.real;
  tap.client = NULL;
  sp_session_free(f->session);
  sp_model_free(f->model);
  sp_tensor_release(f->x);
}

// A step is prepared once, since its programs are its own.
static sp_step *prepare(const fixture *f, const char *target, const char *fetch) {
  sp_step *step = NULL;
  sp_step_spec spec = {sizeof spec, (const char *[]){"x"}, 1, &fetch, fetch != NULL,
                       &target,     target != NULL};
  assert_ok(sp_step_create(f->session, &spec, &step));
  return step;
}

static void repeat(const fixture *f, sp_step *step, int count) {
  for (int i = 0; i < count; i++) assert_ok(sp_step_run(step, &f->x, NULL, NULL));
}

// Releases the tensor, whose elements must all be the same.
static int32_t value_of(sp_tensor *tensor) {
  if (!tensor) return -1;
  const int32_t *elements = sp_tensor_data(tensor);
  int32_t value = elements[0];
  bool is_uniform = !memcmp(elements, elements + 1, sp_type_bytes(&tensor->type) - sizeof value);
  sp_tensor_release(tensor);
  return is_uniform ? value : -1;
}

static int32_t result_of(const fixture *f, sp_step *step) {
  sp_tensor *result = NULL;
  assert_ok(sp_step_run(step, &f->x, &result, NULL));
  return value_of(result);
}

static int32_t fetch(const fixture *f, const char *name) {
  sp_tensor *result = NULL;
  assert_ok(run_once(f->session, (sp_step_spec){.fetches = &name, 1}, NULL, &result));
  return value_of(result);
}

static sp_pjrt_counts work_since(sp_pjrt_counts before) {
  sp_pjrt_counts now = sp_pjrt_count_work();
  return (sp_pjrt_counts){now.uploads - before.uploads, now.downloads - before.downloads,
                          now.device_copies - before.device_copies,
                          now.executions - before.executions, now.donations - before.donations};
}

#define assert_work_since(before, ...)                                                             \
  do {                                                                                             \
    sp_pjrt_counts got = work_since(before), want = {__VA_ARGS__};                                 \
    assert_int_equal(got.uploads, want.uploads);                                                   \
    assert_int_equal(got.downloads, want.downloads);                                               \
    assert_int_equal(got.device_copies, want.device_copies);                                       \
    assert_int_equal(got.executions, want.executions);                                             \
    assert_int_equal(got.donations, want.donations);                                               \
  } while (0)

// ---- Residency and donation ----

TEST(steady_training_moves_nothing_and_donates_on_every_device) {
  for (int devices = 1; devices <= 2; devices++) {
    fixture f = open_on(engine_with(devices));
    sp_step *step = prepare(&f, "train", NULL);
    sp_pjrt_counts before = sp_pjrt_count_work();
    repeat(&f, step, 1 + STEPS);
    assert_work_since(before, .uploads = devices + 2, .executions = 1 + STEPS,
                      .donations = (int64_t)devices * (1 + STEPS));
    assert_int_equal(fetch(&f, "w1/read"), 3 * (1 + STEPS));
    sp_step_free(step);
    close_fixture(&f);
  }
}

TEST(variables_that_differ_are_not_downloaded_to_be_compared_again) {
  for (int devices = 1; devices <= 2; devices++) {
    fixture f = open_on(engine_with(devices));
    sp_step *step = prepare(&f, "drift", NULL);
    repeat(&f, step, 2);
    sp_pjrt_counts before = sp_pjrt_count_work();
    repeat(&f, step, STEPS);
    assert_work_since(before, .executions = STEPS, .donations = INT64_C(2) * STEPS);
    assert_int_equal(fetch(&f, "w0/read"), 2 + STEPS);
    assert_int_equal(fetch(&f, "w1/read"), 2 * (2 + STEPS));
    sp_step_free(step);
    close_fixture(&f);
  }
}

TEST(a_value_that_something_else_holds_is_kept) {
  fixture f = open_on(engine_with(1));
  sp_step *step = prepare(&f, NULL, "earlier");
  assert_int_equal(result_of(&f, step), 0);
  sp_pjrt_counts before = sp_pjrt_count_work();
  for (int i = 1; i <= STEPS; i++) assert_int_equal(result_of(&f, step), 3 * i);
  assert_work_since(before, .downloads = STEPS, .executions = STEPS);
  sp_step_free(step);
  close_fixture(&f);
}

TEST(small_results_are_downloaded_unasked) {
  fixture f = open_on(engine_with(1));
  sp_step *step = prepare(&f, "score", NULL), *fetching = prepare(&f, NULL, "score:1");
  repeat(&f, step, 1);
  sp_pjrt_counts before = sp_pjrt_count_work();
  repeat(&f, step, 1);
  assert_work_since(before, .downloads = 2, .executions = 1, .donations = 1);
  assert_int_equal(result_of(&f, fetching), 2);
  sp_step_free(step);
  sp_step_free(fetching);
  close_fixture(&f);
}

TEST(a_lent_feed_is_uploaded_at_every_step) {
  fixture f = open_on(engine_with(1));
  sp_step *step = prepare(&f, "train", NULL);
  sp_tensor *lent = NULL;
  assert_ok(sp_tensor_lend(SP_I32, 1, f.x->type.dims, f.x->data, &lent));
  assert_ok(sp_step_run(step, &lent, NULL, NULL));
  for (int i = 0; i < SIZE; i++) ((int32_t *)f.x->data)[i] = 10;
  sp_pjrt_counts before = sp_pjrt_count_work();
  assert_ok(sp_step_run(step, &lent, NULL, NULL));
  memset(f.x->data, 0, sp_type_bytes(&f.x->type));
  assert_work_since(before, .uploads = 2, .executions = 1, .donations = 1);
  assert_int_equal(fetch(&f, "w0/read"), 3 + 12);
  sp_tensor_release(lent);
  sp_step_free(step);
  close_fixture(&f);
}

TEST(the_selector_shares_calls_among_devices_and_each_gets_the_weights_once) {
  fixture f = open_on(engine_with(2));
  install_tap(f.engine);
  sp_step *step = prepare(&f, NULL, "serve");
  for (int32_t weight = 3; weight <= 4; weight++) {
    initialise(&f, weight);
    sp_pjrt_counts before = sp_pjrt_count_work();
    for (int i = 0; i < 8; i++) assert_int_equal(result_of(&f, step), weight * weight);
    assert_work_since(before, .uploads = 2, .downloads = 8, .executions = 8);
  }
  assert_true(tap.runs_on[0] == 8 && tap.runs_on[1] == 8);
  sp_step_free(step);
  close_fixture(&f);
}

// ---- Variables that the application holds ----

static void gain(const fixture *f, sp_tensor *handle) {
  sp_step_spec spec = {0, (const char *[]){"own", "x"}, 2, .targets = (const char *[]){"gain"}, 1};
  assert_ok(run_once(f->session, spec, (sp_tensor *[]){handle, f->x}, NULL));
}

static sp_tensor *new_variable(fixture *f) {
  sp_tensor *handle = NULL, *zeros = vector_of(SIZE, 0, 0);
  assert_ok(sp_variable_create("own", SP_I32, &handle));
  assert_ok(sp_variable_set(handle, zeros));
  sp_tensor_release(zeros);
  sp_tensor_release(f->x);
  f->x = vector_of(SIZE, 1, 1);
  return handle;
}

// As the drop-in does with TensorFlow's variables.
TEST(a_value_that_is_taken_out_and_put_back_is_not_uploaded_again) {
  fixture f = open_on(engine_with(1));
  sp_tensor *handle = new_variable(&f), *values[STEPS];
  gain(&f, handle);
  sp_pjrt_counts before = sp_pjrt_count_work();
  for (int i = 0; i < STEPS; i++) {
    assert_ok(sp_variable_get(handle, &values[i]));
    assert_ok(sp_variable_set(handle, values[i]));
    gain(&f, handle);
  }
  assert_work_since(before, .downloads = STEPS, .executions = STEPS, .donations = STEPS);
  // Its buffer has been given away, so this one does have to be uploaded.
  assert_ok(sp_variable_set(handle, values[0]));
  gain(&f, handle);
  for (int i = 0; i < STEPS; i++) assert_int_equal(value_of(values[i]), 1 + i);
  close_fixture(&f);
  assert_ok(sp_variable_get(handle, values));
  assert_int_equal(value_of(values[0]), 2);
  sp_tensor_release(handle);
}

TEST(sessions_on_different_engines_can_share_a_variable) {
  fixture all[] = {open_on(engine_with(1)), open_on(engine_with(2)), open_on("cpu")};
  sp_tensor *handle = NULL, *value = NULL;
  for (int i = 0; i < SP_LENGTH(all); i++) {
    sp_tensor_release(handle);
    handle = new_variable(&all[i]);
  }
  for (int i = 0; i <= SP_LENGTH(all); i++) gain(&all[i % SP_LENGTH(all)], handle);
  sp_step_spec read = {0, (const char *[]){"own"}, 1, (const char *[]){"own/read"}, 1};
  assert_ok(run_once(all[2].session, read, &handle, &value));
  assert_int_equal(value_of(value), 4);
  sp_tensor_release(handle);
  for (int i = 0; i < SP_LENGTH(all); i++) close_fixture(&all[i]);
}

// ---- Other readers ----

typedef struct {
  const fixture *f;
  sp_step *step;
  bool squares;
  atomic_bool *is_over;
  int wrong;
} reader;

static void *read_until_over(void *argument) {
  reader *r = argument;
  for (int32_t last = 0; !*r->is_over;) {
    sp_tensor *result = NULL;
    sp_status *status = sp_step_run(r->step, &r->f->x, &result, NULL);
    if (status) return status;
    int32_t value = value_of(result);
    r->wrong += value < last || value % (r->squares ? 9 : 3);
    last = value;
  }
  return NULL;
}

TEST(concurrent_readers_see_whole_values_in_order) {
  enum { UPDATES = 400 };
  fixture f = open_on(engine_with(2));
  atomic_bool is_over = false;
  sp_step *step = prepare(&f, "train", NULL);
  reader readers[] = {{&f, prepare(&f, NULL, "w1/read"), false, &is_over},
                      {&f, prepare(&f, NULL, "first"), false, &is_over},
                      {&f, prepare(&f, NULL, "serve"), true, &is_over}};
  pthread_t threads[SP_LENGTH(readers)];
  repeat(&f, step, 1);
  assert_int_equal(result_of(&f, readers[2].step), 9);
  for (int i = 0; i < SP_LENGTH(readers); i++)
    assert_ok(sp_thread_start("reader", read_until_over, &readers[i], &threads[i]));
  repeat(&f, step, UPDATES - 1);
  is_over = true;
  for (int i = 0; i < SP_LENGTH(readers); i++) {
    void *status;
    pthread_join(threads[i], &status);
    assert_ok(status);
    assert_int_equal(readers[i].wrong, 0);
    sp_step_free(readers[i].step);
  }
  assert_int_equal(fetch(&f, "w0/read"), 3 * UPDATES);
  sp_step_free(step);
  close_fixture(&f);
}

static struct {
  const fixture *f;
  sp_step *step;
  pthread_t thread;
  sp_tensor *result;
} intruder;

static void *read_once(void *unused) {
  (void)unused;
  return sp_step_run(intruder.step, &intruder.f->x, &intruder.result, NULL);
}

// The pause only lets a reader that should have waited go wrong.
static void start_intruder(void) {
  assert_ok(sp_thread_start("intruder", read_once, NULL, &intruder.thread));
  usleep(20000);
}

TEST(a_reader_that_comes_between_the_donation_and_the_write_gets_the_new_value) {
  fixture f = open_on(engine_with(1));
  install_tap(f.engine);
  sp_step *step = prepare(&f, "train", NULL);
  repeat(&f, step, 1);
  const char *const reads[] = {"w1/read", "first"};
  for (int i = 0; i < SP_LENGTH(reads); i++) {
    intruder.f = &f;
    intruder.step = prepare(&f, NULL, reads[i]);
    sp_pjrt_counts before = sp_pjrt_count_work();
    tap.after_execution = start_intruder;
    repeat(&f, step, 1);
    void *status;
    pthread_join(intruder.thread, &status);
    assert_ok(status);
    assert_int_equal(value_of(intruder.result), 3 * (2 + i));
    assert_work_since(before, .downloads = 1, .executions = 1, .donations = 1);
    sp_step_free(intruder.step);
  }
  sp_step_free(step);
  close_fixture(&f);
}

TEST(a_checkpoint_holds_what_is_on_the_device) {
  fixture f = open_on(engine_with(2));
  sp_step *step = prepare(&f, "drift", NULL);
  repeat(&f, step, 3);
  assert_ok(sp_session_save(f.session, scratch_path("saved/model"), NULL));
  repeat(&f, step, 3);
  assert_ok(sp_session_restore(f.session, scratch_path("saved/model"), NULL));
  repeat(&f, step, 1);
  assert_true(fetch(&f, "w0/read") == 4 && fetch(&f, "w1/read") == 8);
  sp_step_free(step);
  close_fixture(&f);
}

TEST(a_comparison_can_begin_while_variables_are_on_the_device) {
  fixture f = open_on(engine_with(1));
  sp_step *step = prepare(&f, "train", NULL);
  repeat(&f, step, 2);
  assert_ok(sp_session_start_diff(f.session, &(sp_diff_options){sizeof(sp_diff_options), "cpu"}));
  repeat(&f, step, 2);
  assert_int_equal(fetch(&f, "first"), 12);
  sp_diff *diff = NULL;
  assert_ok(sp_session_read_diff(f.session, &diff));
  assert_false(diff->parted);
  sp_diff_free(diff);
  sp_step_free(step);
  close_fixture(&f);
}

TEST(a_profile_lists_each_run_on_a_device) {
  fixture f = open_on(engine_with(2));
  sp_step *step = prepare(&f, "train", NULL);
  sp_profile *profile = NULL;
  assert_ok(sp_session_start_profile(f.session, 0));
  repeat(&f, step, STEPS);
  assert_ok(sp_session_stop_profile(f.session, &profile));
  int64_t calls = 0;
  for (size_t i = 0; i < profile->entry_count; i++) {
    const sp_profile_entry *entry = profile->entries[i];
    if (strcmp(entry->action, "device") != 0) continue;
    assert_string_equal(entry->shapes, "2 in, 1 out, on 2 cpu devices");
    calls += entry->calls;
  }
  assert_int_equal(calls, STEPS);
  sp_profile_free(profile);
  sp_step_free(step);
  close_fixture(&f);
}

// ---- Overlap and cancellation ----

TEST(a_few_launches_return_unfinished_and_the_next_uploads_and_waits) {
  fixture f = open_on(engine_with(1));
  install_tap(f.engine);
  sp_step *step = prepare(&f, "train", NULL);
  repeat(&f, step, 1);
  tap.holds = true;
  repeat(&f, step, SP_MOST_IN_FLIGHT);
  assert_int_equal(tap.held_count, SP_MOST_IN_FLIGHT);

  sp_cancel *cancel = NULL;
  assert_ok(sp_cancel_create(&cancel));
  tap.cancel_at_upload = cancel;
  sp_tensor *fresh = vector_of(2 * SIZE, 5, 7);
  sp_pjrt_counts before = sp_pjrt_count_work();
  assert_fails(sp_step_run(step, &fresh, NULL, cancel), SP_CANCELLED, "");
  assert_work_since(before, .uploads = 2);
  assert_fails(sp_session_finish(f.session, cancel), SP_CANCELLED, "");
  let_executions_end();
  assert_int_equal(fetch(&f, "w0/read"), 3 * (1 + SP_MOST_IN_FLIGHT));
  sp_tensor_release(fresh);
  sp_cancel_free(cancel);
  sp_step_free(step);
  close_fixture(&f);
}

// A launch that did not wait would not notice that it was cancelled.
static sp_status *run_and_cancel_once_queued(const fixture *f, sp_step *step) {
  assert_ok(sp_cancel_create(&tap.cancel_at_execution));
  tap.holds = true;
  sp_status *status = sp_step_run(step, &f->x, NULL, tap.cancel_at_execution);
  let_executions_end();
  sp_cancel_free(tap.cancel_at_execution);
  tap.cancel_at_execution = NULL;
  return status;
}

TEST(a_launch_waits_if_it_only_reads_or_is_its_programs_first) {
  fixture f = open_on(engine_with(1));
  install_tap(f.engine);
  sp_step *train = prepare(&f, "train", NULL), *serve = prepare(&f, "serve", NULL);
  repeat(&f, serve, 1);
  assert_fails(run_and_cancel_once_queued(&f, serve), SP_CANCELLED, "");
  assert_fails(run_and_cancel_once_queued(&f, train), SP_CANCELLED, "");
  assert_int_equal(fetch(&f, "w0/read"), 0);
  repeat(&f, train, 1);
  assert_ok(run_and_cancel_once_queued(&f, train));
  assert_int_equal(fetch(&f, "w0/read"), 6);
  sp_step_free(train);
  sp_step_free(serve);
  close_fixture(&f);
}

TEST(a_multi_device_iterator_uploads_what_it_makes) {
  sp_model *model = NULL;
  assert_ok(
      sp_model_load(TESTS_FOLDER "/conformance/cases/data/round_robin/graph.pbtxt", NULL, &model));
  fixture f = {engine_with(1), model};
  sp_session_options options = {sizeof options, .engine = f.engine};
  assert_ok(sp_session_create(model, &options, &f.session));
  sp_pjrt_counts before = sp_pjrt_count_work();
  sp_step_spec init = {.targets = (const char *[]){"incarnation/Assign"}, 1};
  assert_ok(run_once(f.session, init, NULL, NULL));
  assert_ok(
      run_once(f.session, (sp_step_spec){.targets = (const char *[]){"e2_0"}, 1}, NULL, NULL));
  assert_true(work_since(before).uploads >= 3 && !work_since(before).executions);
  close_fixture(&f);
}

// ---- Failures ----

TEST(a_launch_that_fails_before_it_runs_changes_no_variable) {
  fixture f = open_on(engine_with(2));
  install_tap(f.engine);
  sp_step *step = prepare(&f, "train", NULL);
  for (int i = 0; i < 2; i++) { // With the value on the host, and then on the devices.
    sp_tensor *fresh = vector_of(2 * SIZE, 5, 7);
    tap.refuses_uploads = true;
    assert_fails(sp_step_run(step, &fresh, NULL, NULL), SP_INVALID_ARGUMENT, "PlatformName");
    tap.refuses_uploads = false;
    sp_tensor_release(fresh);
    repeat(&f, step, 1);
  }
  assert_int_equal(fetch(&f, "w1/read"), 6);
  sp_step_free(step);
  close_fixture(&f);
}

static void fail_midway(const fixture *f, sp_step *step) {
  tap.stops_midway = true;
  assert_fails(sp_step_run(step, &f->x, NULL, NULL), SP_INVALID_ARGUMENT, "PlatformName");
  tap.stops_midway = false;
}

// The plugin does not say whether it had begun to overwrite it.
TEST(memory_that_was_donated_to_a_failed_execution_is_never_read_again) {
  for (int devices = 1; devices <= 2; devices++) {
    fixture f = open_on(engine_with(devices));
    install_tap(f.engine);
    sp_step *step = prepare(&f, "train", NULL);
    fail_midway(&f, step); // The host still has the value.
    sp_pjrt_counts before = sp_pjrt_count_work();
    repeat(&f, step, 1);
    assert_work_since(before, .uploads = devices, .executions = 1, .donations = devices);

    fail_midway(&f, step);
    assert_fails(sp_step_run(step, &f.x, NULL, NULL), SP_DATA_LOSS, "restore a checkpoint");
    sp_tensor *value = NULL;
    sp_step_spec read = {.fetches = (const char *[]){"w1/read"}, 1};
    assert_fails(run_once(f.session, read, NULL, &value), SP_DATA_LOSS, "restore a checkpoint");
    initialise(&f, 4);
    repeat(&f, step, 1);
    assert_int_equal(fetch(&f, "w1/read"), 7);
    sp_step_free(step);
    close_fixture(&f);
  }
}

TEST(a_launch_that_fails_in_a_host_call_after_its_update_changes_no_variable) {
  fixture f = open_with(engine_with(1), true);
  sp_step *train = prepare(&f, "train", NULL), *doomed = prepare(&f, "starved", NULL);
  repeat(&f, train, 2);
  assert_fails(sp_step_run(doomed, &f.x, NULL, NULL), SP_OUT_OF_RANGE, "infeed");
  assert_int_equal(fetch(&f, "w0/read"), 6);
  sp_step_free(train);
  sp_step_free(doomed);
  close_fixture(&f);
}

TEST(a_late_failure_is_reported_once_by_whatever_comes_next) {
  enum { LAUNCH, FINISH, SAVE, FETCH, WAYS };
  fixture f = open_on(engine_with(1));
  install_tap(f.engine);
  sp_step *step = prepare(&f, "train", NULL);
  repeat(&f, step, 1);
  for (int way = 0; way < WAYS; way++) {
    assert_ok(sp_session_finish(f.session, NULL));
    tap.fails = true;
    repeat(&f, step, 1);
    sp_tensor *value = NULL;
    sp_step_spec read = {.fetches = (const char *[]){"w0/read"}, 1};
    sp_status *status = way == LAUNCH   ? sp_step_run(step, &f.x, NULL, NULL)
                        : way == FINISH ? sp_session_finish(f.session, NULL)
                        : way == SAVE ? sp_session_save(f.session, scratch_path("saved/late"), NULL)
                                      : run_once(f.session, read, NULL, &value);
    tap.fails = false;
    assert_fails(status, SP_INVALID_ARGUMENT, "failed on its device after it was queued");
    initialise(&f, 0);
    repeat(&f, step, 1);
    assert_int_equal(fetch(&f, "w0/read"), 3);
  }
  sp_step_free(step);
  close_fixture(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(steady_training_moves_nothing_and_donates_on_every_device),
      cmocka_unit_test(variables_that_differ_are_not_downloaded_to_be_compared_again),
      cmocka_unit_test(a_value_that_something_else_holds_is_kept),
      cmocka_unit_test(small_results_are_downloaded_unasked),
      cmocka_unit_test(a_lent_feed_is_uploaded_at_every_step),
      cmocka_unit_test(the_selector_shares_calls_among_devices_and_each_gets_the_weights_once),
      cmocka_unit_test(a_value_that_is_taken_out_and_put_back_is_not_uploaded_again),
      cmocka_unit_test(sessions_on_different_engines_can_share_a_variable),
      cmocka_unit_test(concurrent_readers_see_whole_values_in_order),
      cmocka_unit_test(a_reader_that_comes_between_the_donation_and_the_write_gets_the_new_value),
      cmocka_unit_test(a_checkpoint_holds_what_is_on_the_device),
      cmocka_unit_test(a_comparison_can_begin_while_variables_are_on_the_device),
      cmocka_unit_test(a_profile_lists_each_run_on_a_device),
      cmocka_unit_test(a_few_launches_return_unfinished_and_the_next_uploads_and_waits),
      cmocka_unit_test(a_launch_waits_if_it_only_reads_or_is_its_programs_first),
      cmocka_unit_test(a_multi_device_iterator_uploads_what_it_makes),
      cmocka_unit_test(a_launch_that_fails_before_it_runs_changes_no_variable),
      cmocka_unit_test(memory_that_was_donated_to_a_failed_execution_is_never_read_again),
      cmocka_unit_test(a_launch_that_fails_in_a_host_call_after_its_update_changes_no_variable),
      cmocka_unit_test(a_late_failure_is_reported_once_by_whatever_comes_next),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
