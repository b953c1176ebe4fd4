// The folders in which a session may read and write.
#include <unistd.h>

#include "io/output.h"
#include "support/graph_text.h"

static const char *const COPIER[] = {
    NODE("from", "Placeholder", TYPE("dtype", "DT_STRING")),
    NODE("to", "Placeholder", TYPE("dtype", "DT_STRING")),
    NODE("read", "ReadFile", "input: 'from' "),
    NODE("copy", "WriteFile", INPUTS("to", "read")),
};

static sp_tensor *path_tensor(const char *name) {
  const char *path = scratch_path(name);
  sp_tensor *tensor = NULL;
  assert_ok(sp_tensor_copy_from(SP_STRING, 0, NULL, &(sp_bytes){path, strlen(path)}, &tensor));
  return tensor;
}

static sp_status *copy(sp_session *session, const char *from, const char *to) {
  sp_step_spec spec = {sizeof spec, (const char *[]){"from", "to"}, 2,
                       .targets = (const char *[]){"copy"}, 1};
  sp_step *step = NULL;
  assert_ok(sp_step_create(session, &spec, &step));
  sp_tensor *feeds[] = {path_tensor(from), path_tensor(to)};
  sp_status *status = sp_step_run(step, feeds, NULL, NULL);
  sp_tensor_release(feeds[0]);
  sp_tensor_release(feeds[1]);
  sp_step_free(step);
  return status;
}

static void reading_and_writing_are_confined_each_to_its_own_folders(void **state) {
  (void)state;
  assert_ok(sp_write_file(scratch_path("a/file"), BYTES("a")));
  assert_ok(sp_write_file(scratch_path("b/file"), BYTES("b")));
  assert_ok(sp_write_file(scratch_path("ab/file"), BYTES("ab")));
  sp_model *model = LOAD_NODES(COPIER);
  sp_session_options options = {
      sizeof options,
      .writable_folders = (const char *[]){scratch_path("out")},
      .writable_folder_count = 1,
      .readable_folders = (const char *[]){scratch_path("a"), scratch_path("b/")},
      .readable_folder_count = 2,
  };
  sp_session *session = NULL;
  assert_ok(sp_session_create(model, &options, &session));

  assert_ok(copy(session, "a/../b/file", "out/file"));
  assert_bytes_equal(file_content(scratch_path("out/file")), BYTES("b"));
  assert_fails(copy(session, "ab/file", "out/file"), SP_PERMISSION_DENIED, "may not read");
  assert_fails(copy(session, "out/file", "out/other"), SP_PERMISSION_DENIED, "may not read");
  assert_fails(copy(session, "a/file", "b/file"), SP_PERMISSION_DENIED, "may not write");

  // A folder stands for the checkpoint that its list names.
  assert_int_equal(symlink("../ab/file", scratch_path("a/checkpoint")), 0);
  assert_fails(sp_session_restore(session, scratch_path("a"), NULL), SP_PERMISSION_DENIED,
               "checkpoint");
  assert_fails(sp_session_restore(session, scratch_path("ab/x"), NULL), SP_PERMISSION_DENIED,
               "ab/x");
  sp_session_free(session);

  options.readable_folders = (const char *[]){scratch_path("a"), ""};
  assert_fails(sp_session_create(model, &options, &session), SP_INVALID_ARGUMENT, "has no name");
  sp_model_free(model);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reading_and_writing_are_confined_each_to_its_own_folders),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
