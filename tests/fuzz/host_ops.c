#include "fuzz/host_ops.h"

#include "support/files.h"

static void keep(void *object) { REQUIRE(sp_arena_copy(test_arena(), &object, 1, sizeof object)); }

sp_session *open_session(const char *name) {
  sp_model *model;
  sp_session *session;
  REQUIRE_OK(
      sp_model_load(sp_arena_format(test_arena(), TESTS_FOLDER "/fuzz/%s", name), NULL, &model));
  REQUIRE_OK(sp_session_create(
      model, &(sp_session_options){sizeof(sp_session_options), .threads = 1}, &session));
  keep(model);
  keep(session);
  return session;
}

static const char **numbered(const char *stem, const char *joint, int count) {
  const char **names = SP_NEW(test_arena(), const char *, count);
  for (int i = 0; i < count; i++)
    names[i] = sp_arena_format(test_arena(), "%s%s%d", stem, joint, i);
  return names;
}

sp_step *open_step(sp_session *session, int feed_count, const char *node, int output_count) {
  sp_step_spec spec = {sizeof spec, numbered("arg", "", feed_count), (size_t)feed_count,
                       numbered(node, ":", output_count), (size_t)output_count};
  sp_step *step;
  REQUIRE_OK(sp_step_create(session, &spec, &step));
  return step;
}
