// Several threads in one step: BatchFunction, and launches beside a compilation.
#include <stdatomic.h>
#include <unistd.h>

#include "base/thread.h"
#include "support/graph_text.h"
#include "support/programs.h"

#define INTEGERS TYPE("T", "DT_INT32")
#define LIST(key, items) "attr { key: '" key "' value { list { " items " } } } "
#define FUNC(key, name) "attr { key: '" key "' value { func { name: '" name "' } } } "
#define LOCAL(name, op, rest) "node_def { name: '" name "' op: '" op "' " rest "} "
#define CONSTANT(name, value)                                                                      \
  LOCAL(name, "Const",                                                                             \
        TYPE("dtype", "DT_INT32") "attr { key: 'value' value { tensor { dtype: DT_INT32 " value    \
                                  " } } } ")
#define FUNCTION(name, result_type, body, result)                                                  \
  "function { signature { name: '" name "' input_arg { name: 'x' type: DT_INT32 } "                \
  "output_arg { name: 'y' type: " result_type " } } " body "ret { key: 'y' value: '" result        \
  "' } }\n"
#define BATCHED(function)                                                                          \
  NODE(function, "BatchFunction",                                                                  \
       "input: 'x' " FUNC("f", function) LIST("Tin", "type: DT_INT32") LIST("Tcaptured", "")       \
           LIST("Tout", "type: DT_INT32") NUMBER("num_batch_threads", 2)                           \
               NUMBER("max_batch_size", 3) NUMBER("batch_timeout_micros", 2000000000)              \
                   LIST("allowed_batch_sizes", "i: 1 i: 2 i: 3"))

// "look_up" gives 10 + x, for x from 0 to 2. "spin" gives x, unless any of it is negative: then it
// never ends. "square" runs on a core. No batch here ever reaches its timeout.
static const char *const GRAPH[] = {
    NODE("x", "Placeholder", TYPE("dtype", "DT_INT32")),
    BATCHED("look_up"),
    BATCHED("spin"),
    BATCHED("square"),
    NODE("core", "Placeholder", TYPE("dtype", "DT_INT32")),
    NODE("call", "TPUPartitionedCall",
         INPUTS("x", "core") FUNC("f", "square") LIST("Tin", "type: DT_INT32")
             LIST("Tout", "type: DT_INT32")),
    "library {",
    FUNCTION("look_up", "DT_INT32",
             CONSTANT("table", "tensor_shape { dim { size: 3 } } int_val: [10, 11, 12]")
                 LOCAL("found", "Gather",
                       INPUTS("table:output:0", "x") TYPE("Tparams", "DT_INT32")
                           TYPE("Tindices", "DT_INT32")),
             "found:output:0"),
    FUNCTION("is_negative", "DT_BOOL",
             CONSTANT("zero", "int_val: 0")
                 LOCAL("least", "Min", INPUTS("x", "zero:output:0") INTEGERS)
                     LOCAL("less", "Less", INPUTS("least:output:0", "zero:output:0") INTEGERS),
             "less:z:0"),
    FUNCTION("same", "DT_INT32", "", "x"),
    FUNCTION("spin", "DT_INT32",
             LOCAL("loop", "While",
                   "input: 'x' " FUNC("cond", "is_negative") FUNC("body", "same")
                       LIST("T", "type: DT_INT32")),
             "loop:output:0"),
    FUNCTION("square", "DT_INT32",
             LOCAL("metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 1) IN("c"))
                 LOCAL("in", "TPUReplicatedInput", "input: 'x' " NUMBER("N", 1) INTEGERS) LOCAL(
                     "product", "Mul",
                     INPUTS("in:output:0", "in:output:0") "input: '^metadata' " INTEGERS IN("c"))
                     LOCAL("out", "TPUReplicatedOutput",
                           "input: 'product:z:0' " NUMBER("num_replicas", 1) INTEGERS),
             "out:outputs:0"),
    "}",
};

typedef struct {
  sp_model *model;
  sp_session *session;
  sp_step *step;
  atomic_int batches, largest_batch;
  atomic_bool holds_compiler, is_compiling;
} fixture;

static void note_batch(void *context, int64_t rows) {
  fixture *f = context;
  if (rows > f->largest_batch) f->largest_batch = (int)rows;
  f->batches++;
}

static void hold_compiler(void *context, const char *cluster, const char *ir) {
  (void)cluster, (void)ir;
  fixture *f = context;
  f->is_compiling = f->holds_compiler;
  while (f->holds_compiler) usleep(100);
}

static void begin(fixture *f, const char *fetch) {
  *f = (fixture){LOAD_NODES(GRAPH)};
  sp_session_options options = {sizeof options, .on_compile = hold_compiler, f,
                                .on_batch = note_batch, f};
  assert_ok(sp_session_create(f->model, &options, &f->session));
  sp_step_spec spec = {sizeof spec, (const char *[]){"x", "core"}, 2, &fetch, 1};
  assert_ok(sp_step_create(f->session, &spec, &f->step));
}

static void end(fixture *f) {
  sp_step_free(f->step);
  sp_session_free(f->session);
  sp_model_free(f->model);
}

typedef struct {
  sp_step *step;
  sp_tensor *feeds[2], *result;
  sp_cancel *cancel;
  pthread_t thread;
} caller;

static void *call(void *argument) {
  caller *c = argument;
  return sp_step_run(c->step, c->feeds, &c->result, c->cancel);
}

static void start(caller *c, const fixture *f, const char *x) {
  *c = (caller){f->step, {parse_tensor(x), parse_tensor("i32[] -8193")}};
  assert_ok(sp_cancel_create(&c->cancel));
  assert_ok(sp_thread_start("caller", call, c, &c->thread));
}

static sp_status *await(caller *c, const char *want) {
  void *status;
  pthread_join(c->thread, &status);
  if (!status) assert_tensor_is(c->result, want);
  sp_tensor_release(c->result);
  sp_tensor_release_all(c->feeds, 2);
  sp_cancel_free(c->cancel);
  return status;
}

TEST(an_index_out_of_range_fails_only_its_own_caller) {
  fixture f;
  caller c[3];
  begin(&f, "look_up");
  start(&c[0], &f, "i32[1] [2]");
  start(&c[1], &f, "i32[1] [7]");
  start(&c[2], &f, "i32[1] [0]");
  assert_ok(await(&c[0], "i32[1] [12]"));
  assert_fails(await(&c[1], ""), SP_INVALID_ARGUMENT, "7");
  assert_ok(await(&c[2], "i32[1] [10]"));
  assert_int_equal(f.largest_batch, 3);
  end(&f);
}

TEST(callers_of_each_shape_get_a_batch_of_their_own) {
  fixture f;
  caller c[4];
  begin(&f, "look_up");
  start(&c[0], &f, "i32[1] [2]");
  start(&c[1], &f, "i32[2,1] [0, 1]");
  start(&c[2], &f, "i32[2] [1, 0]");
  start(&c[3], &f, "i32[1,1] [2]");
  assert_ok(await(&c[0], "i32[1] [12]"));
  assert_ok(await(&c[1], "i32[2,1] [10, 11]"));
  assert_ok(await(&c[2], "i32[2] [11, 10]"));
  assert_ok(await(&c[3], "i32[1,1] [12]"));
  assert_int_equal(f.batches, 2);
  end(&f);
}

TEST(the_first_caller_or_a_later_one_may_leave_a_batch_that_is_filling) {
  for (int leaver = 0; leaver < 2; leaver++) {
    fixture f;
    caller c[3];
    begin(&f, "look_up");
    for (int i = 0; i < 2; i++) {
      start(&c[i], &f, "i32[1] [1]");
      usleep(5000);
    }
    sp_cancel_request(c[leaver].cancel);
    assert_fails(await(&c[leaver], ""), SP_CANCELLED, "");
    start(&c[2], &f, "i32[2] [0, 2]");
    assert_ok(await(&c[!leaver], "i32[1] [11]"));
    assert_ok(await(&c[2], "i32[2] [10, 12]"));
    assert_int_equal(f.batches, 1);
    end(&f);
  }
}

TEST(cancelling_the_caller_that_keeps_a_batch_looping_frees_the_other) {
  for (int culprit = 0; culprit < 2; culprit++) {
    fixture f;
    caller c[2];
    begin(&f, "spin");
    for (int i = 0; i < 2; i++) {
      start(&c[i], &f, i == culprit ? "i32[1] [-1]" : "i32[2] [4, 5]");
      usleep(5000);
    }
    while (!f.batches) usleep(100);
    sp_cancel_request(c[culprit].cancel);
    assert_fails(await(&c[culprit], ""), SP_CANCELLED, "");
    assert_ok(await(&c[!culprit], "i32[2] [4, 5]"));
    end(&f);
  }
}

TEST(warming_up_compiles_every_allowed_size_and_waits_for_nobody) {
  fixture f;
  begin(&f, "square");
  assert_int_equal(sp_step_batch_capacity(f.step), 3);
  assert_true(sp_step_may_linger(f.step));
  sp_tensor *feeds[] = {parse_tensor("i32[2] [3, 4]"), parse_tensor("i32[] 0")};
  assert_ok(sp_step_warm_up(f.step, feeds, NULL));
  assert_int_equal(sp_session_compile_count(f.session), 3);
  sp_tensor_release_all(feeds, 2);
  end(&f);
}

TEST(a_shape_that_is_compiled_runs_while_another_compiles) {
  fixture f;
  caller known, fresh;
  begin(&f, "call");
  assert_false(sp_step_may_linger(f.step) || sp_step_has_effects(f.step));
  start(&known, &f, "i32[1] [3]");
  assert_ok(await(&known, "i32[1] [9]"));
  assert_true(sp_session_busy_nanoseconds(f.session, 0) > 0 &&
              !sp_session_busy_nanoseconds(f.session, 1));
  f.holds_compiler = true;
  start(&fresh, &f, "i32[2] [5, 6]");
  while (!f.is_compiling) usleep(100);
  start(&known, &f, "i32[1] [4]");
  assert_ok(await(&known, "i32[1] [16]"));
  f.holds_compiler = false;
  assert_ok(await(&fresh, "i32[2] [25, 36]"));
  end(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(an_index_out_of_range_fails_only_its_own_caller),
      cmocka_unit_test(callers_of_each_shape_get_a_batch_of_their_own),
      cmocka_unit_test(the_first_caller_or_a_later_one_may_leave_a_batch_that_is_filling),
      cmocka_unit_test(cancelling_the_caller_that_keeps_a_batch_looping_frees_the_other),
      cmocka_unit_test(warming_up_compiles_every_allowed_size_and_waits_for_nobody),
      cmocka_unit_test(a_shape_that_is_compiled_runs_while_another_compiles),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
