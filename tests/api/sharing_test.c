// GraphDefs in memory, variables outside a session, and sessions that share a system.
#include "base/thread.h"
#include "support/graph_text.h"
#include "support/steps.h"

#define FLOAT(key) TYPE(key, "DT_FLOAT")
#define METADATA NODE("metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 2) IN("c"))
#define IN_CLUSTER "input: '^metadata' " IN("c")

// Both replicas are given the one variable, and add x to it.
static const char *const ADDER[] = {
    NODE("v", "Placeholder", TYPE("dtype", "DT_RESOURCE")),
    NODE("x", "Placeholder", FLOAT("dtype")),
    METADATA,
    NODE("vs", "TPUReplicatedInput", INPUTS("v", "v") NUMBER("N", 2) TYPE("T", "DT_RESOURCE")),
    NODE("xs", "TPUReplicatedInput", INPUTS("x", "x") NUMBER("N", 2) FLOAT("T")),
    NODE("add", "AssignAddVariableOp", INPUTS("vs", "xs") FLOAT("dtype") IN_CLUSTER),
    NODE("give", "OutfeedEnqueue", "input: 'xs' " FLOAT("dtype") IN_CLUSTER),
    NODE("take", "OutfeedDequeue", FLOAT("dtype") SHAPE("") NUMBER("device_ordinal", 1)),
};

#define NO_DIMS                                                                                    \
  TYPE("dtype", "DT_INT32")                                                                        \
  "attr { key: 'value' value { tensor { dtype: DT_INT32 tensor_shape { dim {} } } } } "
#define DRAW(shape) "input: '" shape "' " FLOAT("dtype") TYPE("T", "DT_INT32")

static const char *const DRAWER[] = {
    METADATA,
    NODE("core_dims", "Const", NO_DIMS IN_CLUSTER),
    NODE("draw", "RandomUniform", DRAW("core_dims") IN("c")),
    NODE("on_core", "TPUReplicatedOutput", "input: 'draw' " NUMBER("num_replicas", 2) FLOAT("T")),
    NODE("dims", "Const", NO_DIMS),
    NODE("on_host", "RandomUniform", DRAW("dims")),
    NODE("seeded", "RandomUniform", DRAW("dims") NUMBER("seed", 7)),
};

static sp_session *open_session(const sp_model *model, const sp_session *other) {
  sp_session *session = NULL;
  sp_session_options options = {sizeof options, .shares_system_with = other};
  assert_ok(sp_session_create(model, &options, &session));
  return session;
}

static sp_tensor *scalar(float value) {
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_copy_from(SP_F32, 0, NULL, &value, &tensor));
  return tensor;
}

// Releases the tensor.
static float number_in(sp_tensor *tensor) {
  float value = *(const float *)sp_tensor_data(tensor);
  sp_tensor_release(tensor);
  return value;
}

static sp_status *run_adder(sp_session *session, const char *target, sp_tensor *handle, float x) {
  sp_tensor *feeds[] = {handle, scalar(x)};
  sp_step_spec spec = {0, (const char *[]){"v", "x"}, 2, .targets = &target, 1};
  sp_status *status = run_once(session, spec, feeds, NULL);
  sp_tensor_release(feeds[1]);
  return status;
}

static float fetch(sp_session *session, const char *name) {
  sp_tensor *value = NULL;
  assert_ok(run_once(session, (sp_step_spec){.fetches = &name, 1}, NULL, &value));
  return number_in(value);
}

static sp_tensor *variable_with(float value) {
  sp_tensor *handle = NULL, *initial = scalar(value);
  assert_ok(sp_variable_create("total", SP_F32, &handle));
  assert_ok(sp_variable_set(handle, initial));
  sp_tensor_release(initial);
  return handle;
}

TEST(a_graph_def_in_memory_is_copied) {
  char bytes[] = "\n\x0c\n\4idle\x12\4NoOp"; // node { name: 'idle' op: 'NoOp' }
  sp_model *model;
  assert_fails(sp_model_from_graph_def(bytes, 5, &model), SP_DATA_LOSS, "from memory");
  assert_fails(sp_model_from_graph_def(NULL, 5, &model), SP_INVALID_ARGUMENT, "NULL");
  assert_ok(sp_model_from_graph_def(bytes, sizeof bytes - 1, &model));
  memset(bytes, 0, sizeof bytes);
  sp_session *session = open_session(model, NULL);
  assert_ok(run_once(session, (sp_step_spec){.targets = (const char *[]){"idle"}, 1}, NULL, NULL));
  sp_session_free(session);
  sp_model_free(model);
}

TEST(a_variable_passes_between_sessions_and_outlives_them) {
  sp_model *model = LOAD_NODES(ADDER);
  sp_tensor *handle = variable_with(1), *before, *after;
  assert_ok(sp_variable_get(handle, &before));
  for (int i = 0; i < 2; i++) {
    sp_session *session = open_session(model, NULL);
    assert_ok(run_adder(session, "add", handle, 10));
    sp_session_free(session);
  }
  sp_model_free(model);
  assert_ok(sp_variable_get(handle, &after));
  sp_tensor_release(handle);
  assert_true(number_in(before) == 1 && number_in(after) == 21);
}

TEST(a_variable_that_is_misused_is_named) {
  sp_tensor *handle, *value = scalar(1), *out;
  assert_fails(sp_variable_create("odd", (sp_dtype)99, &handle), SP_INVALID_ARGUMENT, "'odd'");
  assert_ok(sp_variable_create("count", SP_I32, &handle));
  assert_fails(sp_variable_set(handle, value), SP_INVALID_ARGUMENT, "'count' holds int32");
  assert_fails(sp_variable_get(handle, &out), SP_FAILED_PRECONDITION, "count");
  assert_fails(sp_variable_get(value, &out), SP_INVALID_ARGUMENT, "handle");
  assert_fails(sp_variable_set(NULL, value), SP_INVALID_ARGUMENT, "NULL");
  sp_tensor_release(handle);
  sp_tensor_release(value);

  sp_model *model = LOAD_NODES(ADDER);
  sp_session *session = open_session(model, NULL);
  handle = variable_with(1);
  assert_ok(sp_variable_set(handle, NULL));
  assert_fails(run_adder(session, "add", handle, 1), SP_FAILED_PRECONDITION, "total");
  sp_tensor_release(handle);
  sp_session_free(session);
  sp_model_free(model);
}

TEST(queues_counts_and_profiles_outlive_either_session) {
  sp_model *model = LOAD_NODES(ADDER);
  sp_tensor *handle = variable_with(0);
  for (int first_to_go = 0; first_to_go < 2; first_to_go++) {
    sp_session *sessions[2] = {open_session(model, NULL)};
    sessions[1] = open_session(model, sessions[0]);
    sp_session *giver = sessions[first_to_go], *taker = sessions[!first_to_go];
    assert_ok(sp_session_start_profile(taker, 0));
    assert_ok(run_adder(giver, "give", handle, 5));
    sp_session_free(giver);

    sp_profile *profile;
    assert_ok(sp_session_stop_profile(taker, &profile));
    int64_t launches = 0;
    for (size_t i = 0; i < profile->entry_count; i++)
      if (!strcmp(profile->entries[i]->action, "launch")) launches += profile->entries[i]->calls;
    sp_profile_free(profile);
    assert_int_equal(launches, 1);
    assert_int_equal(sp_session_launch_count(taker, 1), 1);
    assert_int_equal(sp_session_compile_count(taker), 0);
    assert_true(fetch(taker, "take") == 5);
    sp_session_free(taker);
  }
  sp_tensor_release(handle);
  sp_model_free(model);
}

enum { ROUNDS = 20 };

typedef struct {
  const sp_model *model;
  const sp_session *system;
  sp_tensor *handle;
} visitor;

static void *visit_repeatedly(void *context) {
  const visitor *v = context;
  sp_session_options options = {sizeof options, .shares_system_with = v->system};
  sp_status *status = NULL;
  for (int i = 0; i < ROUNDS && !status; i++) {
    sp_session *session;
    SP_TRY(sp_session_create(v->model, &options, &session));
    status = run_adder(session, "add", v->handle, 1);
    sp_session_free(session);
  }
  return status;
}

// A launch reads and writes its variables while it holds its cores, so no addition is lost.
TEST(sessions_on_several_threads_take_turns_on_the_cores) {
  sp_model *empty, *model = LOAD_NODES(ADDER);
  assert_ok(sp_model_from_graph_def(NULL, 0, &empty));
  sp_session *system = open_session(empty, NULL);
  visitor v = {model, system, variable_with(0)};
  pthread_t threads[3];
  for (int i = 0; i < 3; i++)
    assert_ok(sp_thread_start("visitor", visit_repeatedly, &v, &threads[i]));
  for (int i = 0; i < 3; i++) {
    void *status;
    pthread_join(threads[i], &status);
    assert_ok(status);
  }
  sp_tensor *total;
  assert_ok(sp_variable_get(v.handle, &total));
  assert_true(number_in(total) == 3 * ROUNDS);
  sp_tensor_release(v.handle);
  sp_session_free(system);
  sp_model_free(model);
  sp_model_free(empty);
}

TEST(only_unseeded_random_numbers_differ_between_the_sessions_of_a_system) {
  sp_model *model = LOAD_NODES(DRAWER);
  sp_session *first = open_session(model, NULL), *second = open_session(model, first);
  sp_session *alone = open_session(model, NULL);
  const char *const unseeded[] = {"on_core", "on_host"};
  for (int i = 0; i < 2; i++) {
    float drawn = fetch(first, unseeded[i]);
    assert_true(fetch(second, unseeded[i]) != drawn && fetch(alone, unseeded[i]) == drawn);
  }
  assert_true(fetch(first, "seeded") == fetch(second, "seeded"));
  sp_session_free(alone);
  sp_session_free(first);
  sp_session_free(second);
  sp_model_free(model);
}

TEST(options_that_the_shared_system_cannot_meet_are_refused) {
  sp_model *model = LOAD_NODES(ADDER);
  sp_session *system = open_session(model, NULL), *session;
  const struct {
    sp_session_options options;
    const char *mention;
  } cases[] = {
      {{.cores = 3}, "'cores'"},
      {{.threads = 1000}, "'threads'"},
      {{.precision = SP_PRECISION_TPU}, "'precision'"},
      {{.disabled_optimisations = "fuse"}, "'disabled_optimisations'"},
      {{.fixed_sum_order = 1}, "'fixed_sum_order'"},
      {{.one_step_at_a_time = 1}, "one_step_at_a_time"},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++) {
    sp_session_options options = cases[i].options;
    options.struct_size = sizeof options;
    options.shares_system_with = system;
    assert_fails(sp_session_create(model, &options, &session), SP_INVALID_ARGUMENT,
                 cases[i].mention);
  }
  sp_session_options agreeing = {sizeof agreeing, .cores = 2, .shares_system_with = system};
  assert_ok(sp_session_create(model, &agreeing, &session));
  sp_session_free(session);
  sp_session_free(system);
  sp_model_free(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_graph_def_in_memory_is_copied),
      cmocka_unit_test(a_variable_passes_between_sessions_and_outlives_them),
      cmocka_unit_test(a_variable_that_is_misused_is_named),
      cmocka_unit_test(queues_counts_and_profiles_outlive_either_session),
      cmocka_unit_test(sessions_on_several_threads_take_turns_on_the_cores),
      cmocka_unit_test(only_unseeded_random_numbers_differ_between_the_sessions_of_a_system),
      cmocka_unit_test(options_that_the_shared_system_cannot_meet_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
