// Updates in place, as a user of the public interface sees them.
#include "base/thread.h"
#include "support/graph_text.h"
#include "support/programs.h"
#include "support/steps.h"

enum { ROWS = 512, WIDTH = 16 };

#define VARIABLE(name)                                                                             \
  NODE(name, "VarHandleOp",                                                                        \
       TYPE("dtype", "DT_FLOAT") SHAPE(                                                            \
           "dim { size: 512 } dim { size: 16 }") "attr { key: 'shared_name' value { s: '" name     \
                                                 "' } } ")                                         \
  NODE(name "/set", "AssignVariableOp", INPUTS(name, "start") TYPE("dtype", "DT_FLOAT"))           \
  NODE(name "/read", "ReadVariableOp", "input: '" name "' " TYPE("dtype", "DT_FLOAT"))

// Each of two replicas adds `amount` to two rows of its own variable.
#define CLUSTER(name)                                                                              \
  NODE(name "/metadata", "TPUReplicateMetadata", NUMBER("num_replicas", 2) IN(name))               \
  NODE(name "/table", "TPUReplicatedInput",                                                        \
       INPUTS("w0", "w1") NUMBER("N", 2) TYPE("T", "DT_RESOURCE"))                                 \
  NODE(name "/rows", "TPUReplicatedInput",                                                         \
       INPUTS("rows0", "rows1") NUMBER("N", 2) TYPE("T", "DT_INT32"))                              \
  NODE(name, "ResourceScatterAdd",                                                                 \
       INPUTS(name "/table", name "/rows") "input: 'amount' input: '^" name                        \
                                           "/metadata' " TYPE("dtype", "DT_FLOAT")                 \
                                               TYPE("Tindices", "DT_INT32") IN(name))

static const char *const NODES[] = {
    NODE("start", "Placeholder", TYPE("dtype", "DT_FLOAT")),
    NODE("rows0", "Placeholder", TYPE("dtype", "DT_INT32")),
    NODE("rows1", "Placeholder", TYPE("dtype", "DT_INT32")),
    NODE(
        "amount", "Const",
        TYPE(
            "dtype",
            "DT_FLOAT") "attr { key: 'value' value { tensor { dtype: DT_FLOAT float_val: 1 } } } "),
    VARIABLE("w0"),
    VARIABLE("w1"),
    NODE("init", "NoOp", INPUTS("^w0/set", "^w1/set")),
    CLUSTER("update"),
    CLUSTER("doomed"),
    NODE("starved", "InfeedDequeue",
         "input: '^doomed' " TYPE("dtype", "DT_FLOAT") SHAPE("") IN("doomed")),
};

typedef struct {
  sp_model *model;
  sp_session *session;
} fixture;

// Both variables start as `zeros`, which is borrowed.
static fixture open_tables(const float *zeros, sp_session_options options) {
  fixture f = {LOAD_NODES(NODES)};
  options.struct_size = sizeof options;
  assert_ok(sp_session_create(f.model, &options, &f.session));
  sp_tensor *start;
  assert_ok(sp_tensor_borrow(SP_F32, 2, (int64_t[]){ROWS, WIDTH}, zeros, NULL, NULL, &start));
  sp_step_spec init = {0, (const char *[]){"start"}, 1, .targets = (const char *[]){"init"}, 1};
  assert_ok(run_once(f.session, init, &start, NULL));
  sp_tensor_release(start);
  return f;
}

static void close_tables(const fixture *f) {
  sp_session_free(f->session);
  sp_model_free(f->model);
}

// Each replica adds one to the last row, and to row `first` or `second`.
static sp_status *update(const fixture *f, const char *target, int first, int second) {
  sp_tensor *rows[2];
  for (int i = 0; i < 2; i++)
    SP_TRY(sp_tensor_copy_from(SP_I32, 1, (int64_t[]){2}, (int32_t[]){i ? second : first, ROWS - 1},
                               &rows[i]));
  sp_step_spec spec = {0, (const char *[]){"rows0", "rows1"}, 2, .targets = &target, 1};
  sp_status *status = run_once(f->session, spec, rows, NULL);
  sp_tensor_release_all(rows, 2);
  return status;
}

static float row_of(const sp_tensor *table, int64_t row) {
  return ((const float *)sp_tensor_data(table))[row * WIDTH + WIDTH - 1];
}

static float read_row(const fixture *f, const char *name, int row) {
  sp_tensor *table = fetch_tensor(f->session, name);
  float value = row_of(table, row);
  sp_tensor_release(table);
  return value;
}

static uintptr_t address_of(const fixture *f, const char *name) {
  sp_tensor *table = fetch_tensor(f->session, name);
  uintptr_t address = (uintptr_t)sp_tensor_data(table);
  sp_tensor_release(table);
  return address;
}

static const float ZEROS[ROWS * WIDTH];

TEST(a_table_that_nothing_else_holds_changes_in_place_unless_that_is_switched_off) {
  for (int off = 0; off < 2; off++) {
    fixture f =
        open_tables(ZEROS, (sp_session_options){.disabled_optimisations = off ? "patch" : NULL});
    assert_ok(update(&f, "update", 3, 3)); // It would crash on writing to ZEROS.
    uintptr_t before = address_of(&f, "w0/read");
    assert_ok(update(&f, "update", 3, 3));
    assert_int_equal(address_of(&f, "w0/read") == before, !off);
    assert_int_equal(address_of(&f, "w0/read"), address_of(&f, "w1/read"));
    assert_true(read_row(&f, "w1/read", 3) == 2 && read_row(&f, "w1/read", 4) == 0);
    close_tables(&f);
  }
}

TEST(a_fetched_table_never_changes) {
  fixture f = open_tables(ZEROS, (sp_session_options){0});
  assert_ok(update(&f, "update", 3, 3));
  sp_tensor *held = fetch_tensor(f.session, "w1/read");
  for (int i = 0; i < 2; i++) assert_ok(update(&f, "update", 3, 3));
  assert_true(row_of(held, 3) == 1 && read_row(&f, "w1/read", 3) == 3);
  sp_tensor_release(held);
  close_tables(&f);
}

// A mark in a row that no update touches survives only in memory that is reused without a copy.
TEST(a_table_whose_current_value_is_always_held_is_not_copied) {
  enum { MARKED = 100, STEPS = 6 };
  fixture f = open_tables(ZEROS, (sp_session_options){0});
  for (int step = 0; step < STEPS; step++) {
    sp_tensor *held = fetch_tensor(f.session, "w0/read");
    assert_ok(update(&f, "update", step, step));
    for (int row = 0; row < STEPS; row++) assert_true(row_of(held, row) == (row < step));
    assert_true(row_of(held, ROWS - 1) == step);
    assert_true(row_of(held, MARKED) == (step > 1 && step % 2));
    if (step == 1) ((float *)held->data)[MARKED * WIDTH + WIDTH - 1] = 1;
    sp_tensor_release(held);
  }
  close_tables(&f);
}

TEST(every_version_that_is_held_stays_as_it_was) {
  enum { STEPS = 5 };
  fixture f = open_tables(ZEROS, (sp_session_options){0});
  sp_tensor *versions[STEPS];
  for (int step = 0; step < STEPS; step++) {
    versions[step] = fetch_tensor(f.session, "w0/read");
    assert_ok(update(&f, "update", 3, 3));
  }
  close_tables(&f);
  for (int step = 0; step < STEPS; step++) assert_true(row_of(versions[step], 3) == step);
  sp_tensor_release_all(versions, STEPS);
}

TEST(a_change_in_place_between_two_held_versions_is_not_lost) {
  fixture f = open_tables(ZEROS, (sp_session_options){0});
  for (int step = 0; step < 8; step++) {
    sp_tensor *held = step % 3 == 2 ? NULL : fetch_tensor(f.session, "w0/read");
    assert_ok(update(&f, "update", 3, 3));
    sp_tensor_release(held);
    assert_true(read_row(&f, "w0/read", 3) == step + 1);
  }
  close_tables(&f);
}

TEST(replicas_that_shared_a_table_part_when_their_changes_differ) {
  fixture f = open_tables(ZEROS, (sp_session_options){0});
  assert_ok(update(&f, "update", 3, 3));
  for (int i = 0; i < 3; i++) assert_ok(update(&f, "update", 3, 4));
  assert_true(read_row(&f, "w0/read", 3) == 4 && read_row(&f, "w0/read", 4) == 0);
  assert_true(read_row(&f, "w1/read", 3) == 1 && read_row(&f, "w1/read", 4) == 3);
  close_tables(&f);
}

TEST(a_launch_that_fails_after_its_update_changes_nothing) {
  fixture f = open_tables(ZEROS, (sp_session_options){.one_step_at_a_time = 1});
  assert_ok(update(&f, "update", 3, 3));
  assert_fails(update(&f, "starved", 3, 3), SP_OUT_OF_RANGE, "");
  assert_true(read_row(&f, "w0/read", 3) == 1);
  close_tables(&f);
}

enum { UPDATES = 200 };

static void *update_repeatedly(void *f) {
  for (int i = 0; i < UPDATES; i++) SP_TRY(update(f, "update", 0, 0));
  return NULL;
}

TEST(a_concurrent_reader_sees_whole_values) {
  fixture f = open_tables(ZEROS, (sp_session_options){0});
  pthread_t writer;
  assert_ok(sp_thread_start("writer", update_repeatedly, &f, &writer));
  for (int i = 0; i < 2 * UPDATES; i++) {
    sp_tensor *table = fetch_tensor(f.session, i % 2 ? "w0/read" : "w1/read");
    assert_true(row_of(table, 0) == row_of(table, ROWS - 1));
    sp_tensor_release(table);
  }
  void *status;
  pthread_join(writer, &status);
  assert_ok(status);
  assert_true(read_row(&f, "w0/read", 0) == UPDATES);
  close_tables(&f);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(
          a_table_that_nothing_else_holds_changes_in_place_unless_that_is_switched_off),
      cmocka_unit_test(a_fetched_table_never_changes),
      cmocka_unit_test(a_table_whose_current_value_is_always_held_is_not_copied),
      cmocka_unit_test(every_version_that_is_held_stays_as_it_was),
      cmocka_unit_test(a_change_in_place_between_two_held_versions_is_not_lost),
      cmocka_unit_test(replicas_that_shared_a_table_part_when_their_changes_differ),
      cmocka_unit_test(a_launch_that_fails_after_its_update_changes_nothing),
      cmocka_unit_test(a_concurrent_reader_sees_whole_values),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
