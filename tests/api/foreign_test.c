// Foreign objects and calls, with a ledger as the embedder's object.
#include "support/graph_text.h"

#define TYPES(key, types) "attr { key: '" key "' value { list { type: [" types "] } } } "
#define FOREIGN(request, in, out)                                                                  \
  "attr { key: 'request' value { list { s: '" request "' } } } " TYPES("Tin", in) TYPES("Tout", out)
#define GIVES_A_SCALAR "attr { key: 'output_shapes' value { list { shape {} } } } "
#define OUTSIDE "attr { key: '_xla_outside_compilation' value { s: '0' } } " IN("c")
#define FLOAT(key) TYPE(key, "DT_FLOAT")

#define INPUT_NODES                                                                                \
  NODE("ledger", "Placeholder", TYPE("dtype", "DT_RESOURCE")),                                     \
      NODE("x0", "Placeholder", FLOAT("dtype")), NODE("x1", "Placeholder", FLOAT("dtype")),        \
      NODE("metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 2) IN("c")),                 \
      NODE("x", "TPUReplicatedInput", INPUTS("x0", "x1") NUMBER("N", 2) FLOAT("T")),               \
      NODE("square", "Square", "input: 'x' input: '^metadata' " FLOAT("T") IN("c"))
// y is "answer" plus x.
#define OUTPUT_NODES                                                                               \
  NODE("sum", "AddV2", INPUTS("answer", "x") FLOAT("T") IN("c")),                                  \
      NODE("y", "TPUReplicatedOutput", "input: 'sum' " NUMBER("num_replicas", 2) FLOAT("T"))
#define ASK(name, op, request, rest)                                                               \
  NODE(name, op,                                                                                   \
       INPUTS("ledger", "square") FOREIGN(request, "DT_RESOURCE, DT_FLOAT", "DT_FLOAT")            \
           rest OUTSIDE)

typedef struct {
  float total;
  int releases;
} ledger;

static void close_ledger(void *object) { ((ledger *)object)->releases++; }

static float number_in(const sp_tensor *tensor) { return *(const float *)sp_tensor_data(tensor); }

static sp_status *serve(void *context, const sp_foreign_call *call) {
  (void)context;
  ledger *book = sp_tensor_unwrap(call->inputs[0]);
  const char *request = call->request[0].data;
  if (!strcmp(request, "forget")) return NULL;
  float answer = book->total + number_in(call->inputs[1]);
  if (!strcmp(request, "add")) book->total = answer;
  sp_status *status = sp_tensor_copy_from(SP_F32, 0, NULL, &answer, call->outputs);
  if (status || strcmp(request, "refuse") != 0) return status;
  return sp_status_create(SP_PERMISSION_DENIED, "the ledger is closed");
}

// Runs `target`, if given, and then the fetches, with x = 2 and 3. It frees the model.
static sp_status *run(sp_model *model, bool has_callback, const char *target, ledger *book,
                      const char *const fetches[2], sp_tensor *results[2]) {
  sp_session *session;
  sp_session_options options = {sizeof options, .on_foreign_call = has_callback ? serve : NULL};
  assert_ok(sp_session_create(model, &options, &session));
  sp_tensor *feeds[3];
  assert_ok(sp_tensor_wrap(SP_RESOURCE, book, close_ledger, &feeds[0]));
  assert_ok(sp_tensor_copy_from(SP_F32, 0, NULL, &(float){2}, &feeds[1]));
  assert_ok(sp_tensor_copy_from(SP_F32, 0, NULL, &(float){3}, &feeds[2]));
  sp_step_spec spec = {sizeof spec, (const char *[]){"ledger", "x0", "x1"}, 3};
  sp_step *step = NULL;
  sp_status *status = NULL;
  if (target) {
    spec.targets = &target;
    spec.target_count = 1;
    assert_ok(sp_step_create(session, &spec, &step));
    assert_ok(sp_step_run(step, feeds, NULL, NULL));
    sp_step_free(step);
    step = NULL;
    spec.target_count = 0;
  }
  spec.fetches = fetches;
  spec.fetch_count = 2;
  status = sp_step_create(session, &spec, &step);
  if (!status) status = sp_step_run(step, feeds, results, NULL);
  assert_int_equal(book->releases, 0);
  for (int i = 0; i < 3; i++) sp_tensor_release(feeds[i]);
  sp_step_free(step);
  sp_session_free(session);
  sp_model_free(model);
  return status;
}

static const char *const Y[] = {"y:0", "y:1"};

static void check_answers(sp_model *model, const char *target, ledger *book, float y0, float y1) {
  sp_tensor *y[2] = {0};
  assert_ok(run(model, true, target, book, Y, y));
  assert_near(number_in(y[0]), y0, 0);
  assert_near(number_in(y[1]), y1, 0);
  assert_int_equal(book->releases, 1);
  sp_tensor_release(y[0]);
  sp_tensor_release(y[1]);
}

static sp_status *failure_of(sp_model *model, bool has_callback, const char *target) {
  ledger book = {0};
  sp_status *status = run(model, has_callback, target, &book, Y, (sp_tensor *[2]){0});
  assert_int_equal(book.releases, 1);
  return status;
}

TEST(each_replica_calls_once_and_in_order) {
  const char *const nodes[] = {INPUT_NODES, OUTPUT_NODES,
                               ASK("answer", "SoftpodForeignCall", "add", GIVES_A_SCALAR)};
  ledger book = {100};
  check_answers(LOAD_NODES(nodes), NULL, &book, 104 + 2, 113 + 3);
  assert_near(book.total, 113, 0);
}

TEST(a_query_needs_no_declared_shape) {
  const char *const nodes[] = {INPUT_NODES, OUTPUT_NODES,
                               ASK("answer", "SoftpodForeignQuery", "peek", )};
  check_answers(LOAD_NODES(nodes), NULL, &(ledger){100}, 104 + 2, 109 + 3);
}

TEST(a_call_is_never_run_just_for_its_shape) {
  const char *const nodes[] = {INPUT_NODES, OUTPUT_NODES,
                               ASK("answer", "SoftpodForeignCall", "add", )};
  assert_fails(failure_of(LOAD_NODES(nodes), true, NULL), SP_INVALID_ARGUMENT, "ensure_shape");
}

TEST(ensure_shape_on_the_core_supplies_the_shape) {
  const char *const nodes[] = {
      INPUT_NODES, OUTPUT_NODES, ASK("loose", "SoftpodForeignCall", "add", ),
      NODE("answer", "EnsureShape", "input: 'loose' " SHAPE() FLOAT("T") IN("c"))};
  check_answers(LOAD_NODES(nodes), NULL, &(ledger){0}, 4 + 2, 13 + 3);
}

TEST(the_embedders_failure_keeps_its_code_and_names_the_node) {
  const char *const nodes[] = {INPUT_NODES, OUTPUT_NODES,
                               ASK("answer", "SoftpodForeignCall", "refuse", GIVES_A_SCALAR)};
  assert_fails(failure_of(LOAD_NODES(nodes), true, NULL), SP_PERMISSION_DENIED,
               "'answer' (SoftpodForeignCall): the ledger is closed");
  assert_fails(failure_of(LOAD_NODES(nodes), false, NULL), SP_FAILED_PRECONDITION,
               "on_foreign_call");
}

TEST(a_missing_output_is_an_error) {
  const char *const nodes[] = {INPUT_NODES, OUTPUT_NODES,
                               ASK("answer", "SoftpodForeignCall", "forget", GIVES_A_SCALAR)};
  assert_fails(failure_of(LOAD_NODES(nodes), true, NULL), SP_INVALID_ARGUMENT, "output 0");
}

TEST(a_fetched_object_outlives_its_session) {
  const char *const nodes[] = {
      INPUT_NODES, NODE("same", "Identity", "input: 'ledger' " TYPE("T", "DT_RESOURCE"))};
  ledger book = {0};
  sp_tensor *results[2] = {0};
  assert_ok(run(LOAD_NODES(nodes), true, NULL, &book, (const char *[]){"same", "x0"}, results));
  assert_ptr_equal(sp_tensor_unwrap(results[0]), &book);
  assert_null(sp_tensor_unwrap(results[1]));
  assert_int_equal(book.releases, 0);
  sp_tensor_release(results[0]);
  sp_tensor_release(results[1]);
  assert_int_equal(book.releases, 1);
}

TEST(a_refused_object_is_not_released) {
  ledger book = {0};
  sp_tensor *tensor;
  assert_fails(sp_tensor_wrap(SP_F32, &book, close_ledger, &tensor), SP_INVALID_ARGUMENT,
               "float32");
  assert_fails(sp_tensor_wrap(SP_VARIANT, NULL, close_ledger, &tensor), SP_INVALID_ARGUMENT,
               "NULL");
  assert_int_equal(book.releases, 0);
  assert_fails(sp_status_create(SP_OK, "no failure"), SP_UNKNOWN, "no failure");
}

// "start" sets w to x1.
#define COUNTER_NODES                                                                              \
  NODE("w", "VarHandleOp", FLOAT("dtype") SHAPE()),                                                \
      NODE("start", "AssignVariableOp", INPUTS("w", "x1") FLOAT("dtype")),                         \
      NODE("one", "Const",                                                                         \
           FLOAT("dtype") "attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: 1 } } " \
                          "} " IN("c"))

TEST(the_host_may_read_a_variable_that_the_core_then_writes) {
  const char *const nodes[] = {
      INPUT_NODES, OUTPUT_NODES, COUNTER_NODES,
      NODE("answer", "ReadVariableOp", "input: 'w' " FLOAT("dtype") OUTSIDE),
      NODE("count", "AssignAddVariableOp",
           INPUTS("w", "one") "input: '^answer' " FLOAT("dtype") IN("c"))};
  check_answers(LOAD_NODES(nodes), "start", &(ledger){0}, 3 + 2, 3 + 3);
}

TEST(the_host_may_not_write_a_variable_that_the_core_writes) {
  const char *const nodes[] = {
      INPUT_NODES,
      OUTPUT_NODES,
      COUNTER_NODES,
      NODE("answer", "Identity", "input: 'x' " FLOAT("T") IN("c")),
      NODE("set", "AssignVariableOp", INPUTS("w", "x") FLOAT("dtype") OUTSIDE),
      NODE("count", "AssignAddVariableOp",
           INPUTS("w", "one") "input: '^set' " FLOAT("dtype") IN("c"))};
  assert_fails(failure_of(LOAD_NODES(nodes), true, "start"), SP_INVALID_ARGUMENT,
               "variable 'w' cannot be written in outside compilation");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_replica_calls_once_and_in_order),
      cmocka_unit_test(a_query_needs_no_declared_shape),
      cmocka_unit_test(a_call_is_never_run_just_for_its_shape),
      cmocka_unit_test(ensure_shape_on_the_core_supplies_the_shape),
      cmocka_unit_test(the_embedders_failure_keeps_its_code_and_names_the_node),
      cmocka_unit_test(a_missing_output_is_an_error),
      cmocka_unit_test(a_fetched_object_outlives_its_session),
      cmocka_unit_test(a_refused_object_is_not_released),
      cmocka_unit_test(the_host_may_read_a_variable_that_the_core_then_writes),
      cmocka_unit_test(the_host_may_not_write_a_variable_that_the_core_writes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
