#include "support/steps.h"

sp_status *run_once(sp_session *session, sp_step_spec spec, sp_tensor *const *feeds,
                    sp_tensor **results) {
  sp_step *step;
  spec.struct_size = sizeof spec;
  SP_TRY(sp_step_create(session, &spec, &step));
  sp_status *status = sp_step_run(step, feeds, results, NULL);
  sp_step_free(step);
  return status;
}

void run_target(sp_session *session, const char *target) {
  assert_ok(run_once(session, (sp_step_spec){.targets = &target, .target_count = 1}, NULL, NULL));
}

sp_tensor *fetch_tensor(sp_session *session, const char *name) {
  sp_tensor *value = NULL;
  assert_ok(run_once(session, (sp_step_spec){.fetches = &name, .fetch_count = 1}, NULL, &value));
  return value;
}
