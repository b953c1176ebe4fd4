// diff and the check for NaNs, on engines that they know only through engine/engine.h. Each engine
// here is the reference with one flaw or habit.
#include <stdlib.h>

#include "api/session.h"
#include "numerics/diff.h"
#include "reference/reference.h"
#include "softpod/tools.h"
#include "support/graph_text.h"
#include "support/programs.h"

#define FLOATS TYPE("T", "DT_FLOAT")
#define UNARY(name, op, input) NODE(name, op, "input: '" input "' " FLOATS IN("c"))

static const char *const CHAIN[] = {
    NODE("metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 2) IN("c")),
    NODE("x0", "Placeholder", TYPE("dtype", "DT_FLOAT")),
    NODE("x1", "Placeholder", TYPE("dtype", "DT_FLOAT")),
    NODE("x", "TPUReplicatedInput", INPUTS("x0", "x1") NUMBER("N", 2) FLOATS),
    UNARY("root", "Sqrt", "x"),
    UNARY("negated", "Neg", "root"),
    UNARY("squashed", "Tanh", "negated"),
    UNARY("raised", "Exp", "squashed"),
    UNARY("squared", "Square", "raised"),
    NODE("y", "TPUReplicatedOutput", "input: 'squared' " NUMBER("num_replicas", 2) FLOATS),
};

typedef enum { SOUND, WRONG_TANH, WRONG_FUSED_TANH, LACKS_TANH, LACKS_MEMORY } flaw;

typedef struct {
  sp_engine interface;
  sp_engine *reference;
  flaw flaw;
} stranger;

// All the strangers share one device, which runs one launch at a time.
static pthread_mutex_t device = PTHREAD_MUTEX_INITIALIZER;

static bool goes_to_host(const sp_instrs *instrs, const sp_instr *value) {
  for (int i = 0; i < instrs->count; i++)
    if (instrs->items[i]->op == SP_OP_HOST_CALL && instrs->items[i]->operands[0] == value)
      return true;
  return false;
}

// As with the reference, an executable is a program.
static sp_status *compile(sp_engine *engine, const sp_program *program, const bool *shared,
                          const sp_host_map *spread, sp_executable **out) {
  (void)shared, (void)spread;
  flaw flaw = ((stranger *)engine)->flaw;
  if (flaw == LACKS_TANH) return sp_error(SP_UNIMPLEMENTED, "this device has no tanh");
  if (flaw == LACKS_MEMORY) return sp_error(SP_RESOURCE_EXHAUSTED, "this device is full");
  sp_program *copy;
  SP_TRY(sp_program_copy(program, &copy));
  const sp_instrs *instrs = &copy->body.instrs;
  for (int i = 0; i < instrs->count; i++) {
    sp_instr *instr = instrs->items[i];
    if (instr->op != SP_OP_APPLY || instr->attrs.function != SP_FN_TANH) continue;
    if (flaw == WRONG_TANH ||
        (flaw == WRONG_FUSED_TANH && !goes_to_host(instrs, instr->operands[0])))
      instr->attrs.function = SP_FN_SIN;
  }
  *out = (sp_executable *)copy;
  return NULL;
}

static void free_executable(sp_executable *executable) {
  sp_program_free((sp_program *)executable);
}

static sp_status *run(sp_engine *engine, const sp_replica_run *runs, int count, sp_cancel *cancel) {
  sp_engine *reference = ((stranger *)engine)->reference;
  pthread_mutex_lock(&device);
  sp_status *status = reference->run(reference, runs, count, cancel);
  pthread_mutex_unlock(&device);
  return status;
}

static void destroy(sp_engine *engine) {
  sp_engine *reference = ((stranger *)engine)->reference;
  reference->destroy(reference);
  free(engine);
}

static size_t working_bytes(const sp_executable *executable) {
  (void)executable;
  return 0;
}

static sp_engine *new_stranger(flaw flaw) {
  stranger *engine = malloc(sizeof *engine);
  assert_non_null(engine);
  *engine = (stranger){{compile, free_executable, run, destroy, working_bytes}, .flaw = flaw};
  assert_ok(sp_reference_engine_create(NULL, (sp_settings){0}, &engine->reference));
  return &engine->interface;
}

typedef struct {
  sp_model *model;
  sp_session *session;
  sp_diff *diff;
} fixture;

static fixture open_session(sp_session_options options) {
  fixture f = {LOAD_NODES(CHAIN)};
  options.struct_size = sizeof options;
  assert_ok(sp_session_create(f.model, &options, &f.session));
  return f;
}

static void close_fixture(const fixture *f) {
  sp_diff_free(f->diff);
  sp_session_free(f->session);
  sp_model_free(f->model);
}

static void give_session(const fixture *f, sp_engine *engine) {
  sp_runtime *runtime = f->session->runtime;
  runtime->engine->destroy(runtime->engine);
  runtime->engine = runtime->machine->engine = engine;
}

// Replica 0 gets zeros, where sin and tanh agree. Replica 1's last element is `last`.
static sp_status *run_step(const fixture *f, int64_t size, float last) {
  sp_tensor *feeds[2], *y = NULL;
  for (int i = 0; i < 2; i++) {
    assert_ok(sp_tensor_create(&SP_TYPE(SP_F32, size), &feeds[i]));
    memset(feeds[i]->data, 0, (size_t)size * sizeof(float));
  }
  ((float *)feeds[1]->data)[size - 1] = last;
  sp_step *step;
  sp_step_spec spec = {sizeof spec, (const char *[]){"x0", "x1"}, 2, (const char *[]){"y:1"}, 1};
  assert_ok(sp_step_create(f->session, &spec, &step));
  sp_status *status = sp_step_run(step, feeds, &y, NULL);
  sp_tensor_release(y);
  sp_tensor_release_all(feeds, 2);
  sp_step_free(step);
  return status;
}

static sp_status *compare_with(fixture *f, flaw flaw, int64_t size) {
  assert_ok(sp_start_comparison(f->session->runtime, (sp_way){.engine = new_stranger(flaw)},
                                (sp_tolerance){SP_DEFAULT_RTOL, SP_DEFAULT_ATOL},
                                (const char *[]){"ours", "theirs"}));
  SP_TRY(run_step(f, size, 4));
  return sp_session_read_diff(f->session, &f->diff);
}

static void assert_says(const fixture *f, const char *words) {
  if (!strstr(f->diff->text, words)) fail_msg("'%s' is not in:\n%s", words, f->diff->text);
}

TEST(a_sound_engine_agrees) {
  fixture f = open_session((sp_session_options){0});
  assert_ok(compare_with(&f, SOUND, 3));
  assert_false(f.diff->parted);
  assert_says(&f, "Compared 1 launch,");
  close_fixture(&f);
}

TEST(a_wrong_kernel_is_found_with_its_replica_and_element) {
  fixture f = open_session((sp_session_options){0});
  assert_ok(compare_with(&f, WRONG_TANH, 3));
  assert_true(f.diff->parted);
  assert_says(&f, "They part at node 'squashed' (Tanh)");
  assert_says(&f, "replica 1");
  assert_says(&f, "[2] is -0.96402"); // tanh(-2)
  assert_says(&f, "and -0.90929");    // sin(-2)
  close_fixture(&f);
}

TEST(a_fault_that_hides_when_it_is_watched_is_found_too) {
  fixture f = open_session((sp_session_options){0});
  assert_ok(compare_with(&f, WRONG_FUSED_TANH, 3));
  assert_says(&f, "They part at node 'squashed' (Tanh)");
  assert_says(&f, "free to fuse node 'negated' (Neg) with what follows");
  close_fixture(&f);
}

TEST(a_program_that_only_the_second_engine_refuses_is_a_finding) {
  fixture f = open_session((sp_session_options){0});
  assert_ok(compare_with(&f, LACKS_TANH, 3));
  assert_true(f.diff->parted);
  assert_says(&f, "this device has no tanh");
  close_fixture(&f);
}

TEST(a_lack_of_memory_is_a_failure_and_no_finding) {
  fixture f = open_session((sp_session_options){0});
  assert_fails(compare_with(&f, LACKS_MEMORY, 3), SP_RESOURCE_EXHAUSTED, "this device is full");
  close_fixture(&f);
}

// The values pass the bytes that one way may be ahead of the other.
TEST(two_ways_can_share_a_device_that_runs_one_launch_at_a_time) {
  fixture f = open_session((sp_session_options){0});
  give_session(&f, new_stranger(SOUND));
  assert_ok(compare_with(&f, WRONG_TANH, 800000));
  assert_says(&f, "They part at node 'squashed' (Tanh)");
  close_fixture(&f);
}

TEST(a_nan_is_traced_on_any_engine) {
  fixture f = open_session((sp_session_options){.check_numerics = 1});
  give_session(&f, new_stranger(SOUND));
  assert_ok(run_step(&f, 3, 4));
  assert_fails(run_step(&f, 3, -4), SP_INVALID_ARGUMENT,
               "node 'root' (Sqrt) made a NaN from operands that had none\n"
               "  where: cluster 'c', replica 1");
  close_fixture(&f);
}

TEST(the_public_calls_compare_named_engines_once_and_in_order) {
  fixture f = open_session((sp_session_options){0});
  sp_diff_options options = {sizeof options, "abacus", .rtol = SP_DEFAULT_RTOL};
  assert_fails(sp_session_read_diff(f.session, &f.diff), SP_FAILED_PRECONDITION, "start a diff");
  assert_fails(sp_session_start_diff(f.session, &(sp_diff_options){sizeof options}),
               SP_INVALID_ARGUMENT, "are the same");
  assert_fails(sp_session_start_diff(f.session, &options), SP_INVALID_ARGUMENT, "no engine");
  options.engine = "reference";
  assert_ok(sp_session_start_diff(f.session, &options));
  assert_fails(sp_session_start_diff(f.session, &options), SP_FAILED_PRECONDITION, "already");
  assert_ok(run_step(&f, 3, 4));
  assert_ok(sp_session_read_diff(f.session, &f.diff));
  sp_session_free(f.session);
  f.session = NULL;
  assert_false(f.diff->parted);
  assert_says(&f, "Second way: engine reference");
  close_fixture(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_sound_engine_agrees),
      cmocka_unit_test(a_wrong_kernel_is_found_with_its_replica_and_element),
      cmocka_unit_test(a_fault_that_hides_when_it_is_watched_is_found_too),
      cmocka_unit_test(a_program_that_only_the_second_engine_refuses_is_a_finding),
      cmocka_unit_test(a_lack_of_memory_is_a_failure_and_no_finding),
      cmocka_unit_test(two_ways_can_share_a_device_that_runs_one_launch_at_a_time),
      cmocka_unit_test(a_nan_is_traced_on_any_engine),
      cmocka_unit_test(the_public_calls_compare_named_engines_once_and_in_order),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
