// sp_model_convert's arguments. tests/cli and tests/tools check what it writes.
#include "io/file.h"
#include "softpod/tools.h"
#include "support/graph_text.h"

static const char *const ECHO[] = {
    NODE("x", "Placeholder", TYPE("dtype", "DT_FLOAT")),
    NODE("core", "TPUOrdinalSelector", ""),
    NODE("y", "Identity", "input: 'x' " TYPE("T", "DT_FLOAT")),
};

static void count_warning(void *count, int is_warning, const char *message) {
  *(int *)count += is_warning && strstr(message, "no signature");
}

TEST(options_may_be_left_out) {
  sp_model *model = LOAD_NODES(ECHO);
  const char *path = scratch_path("served");
  assert_ok(sp_model_convert(model, NULL, path));
  assert_true(sp_is_file(scratch_path("served/saved_model.pb")));
  assert_fails(sp_model_convert(model, NULL, path), SP_ALREADY_EXISTS, "served");

  int warnings = 0;
  sp_convert_options options = {sizeof options, .force = 1, .on_note = count_warning,
                                .on_note_context = &warnings};
  assert_ok(sp_model_convert(model, &options, path));
  assert_int_equal(warnings, 1);
  sp_model_free(model);
}

TEST(bad_arguments_are_refused) {
  sp_model *model = LOAD_NODES(ECHO);
  const char *path = scratch_path("refused");
  assert_fails(sp_model_convert(NULL, NULL, path), SP_INVALID_ARGUMENT, "NULL");
  assert_fails(sp_model_convert(model, NULL, NULL), SP_INVALID_ARGUMENT, "NULL");
  assert_fails(sp_model_convert(model, NULL, ""), SP_INVALID_ARGUMENT, "empty");
  sp_convert_options options = {sizeof options, .init_count = 1};
  assert_fails(sp_model_convert(model, &options, path), SP_INVALID_ARGUMENT, "NULL");
  options = (sp_convert_options){sizeof options, .format = SP_CONVERT_FROZEN};
  assert_fails(sp_model_convert(model, &options, path), SP_NOT_FOUND, "no signature");
  assert_false(sp_is_file(path) || sp_is_folder(path));
  sp_model_free(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(options_may_be_left_out),
      cmocka_unit_test(bad_arguments_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
