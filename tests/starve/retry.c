// Shows that a failure leaves the library usable: the call of the C API that met it is made again,
// and the program goes on as if nothing had happened.
#include <stdio.h>

#include "softpod/softpod.h"
#include "starve/shortage.h"

static _Thread_local int depth; // The library makes some of these calls itself.

// If so, prints the failure and frees it.
static bool is_to_retry(sp_status *status, bool had_failed) {
  if (!status || depth > 1 || !this_trial->retries || had_failed || !this_trial->failures ||
      atomic_exchange(&this_trial->is_relieved, true))
    return false;
  fprintf(stderr, "softpod: %s: %s\nretrying\n", sp_code_name(sp_status_code(status)),
          sp_status_message(status));
  sp_status_free(status);
  return true;
}

#define RETRY(call)                                                                                \
  bool had_failed = this_trial->failures;                                                          \
  depth++;                                                                                         \
  sp_status *status = call;                                                                        \
  if (is_to_retry(status, had_failed)) status = call;                                              \
  depth--;                                                                                         \
  return status

WRAP(sp_status *, sp_model_load, const char *path, const sp_model_options *o, sp_model **out) {
  RETRY(REAL(sp_model_load)(path, o, out));
}

WRAP(sp_status *, sp_session_create, const sp_model *model, const sp_session_options *o,
     sp_session **out) {
  RETRY(REAL(sp_session_create)(model, o, out));
}

WRAP(sp_status *, sp_session_restore, sp_session *session, const char *prefix, sp_cancel *cancel) {
  RETRY(REAL(sp_session_restore)(session, prefix, cancel));
}

WRAP(sp_status *, sp_session_save, sp_session *session, const char *prefix, sp_cancel *cancel) {
  RETRY(REAL(sp_session_save)(session, prefix, cancel));
}

WRAP(sp_status *, sp_step_create, sp_session *session, const sp_step_spec *spec, sp_step **out) {
  RETRY(REAL(sp_step_create)(session, spec, out));
}

// A step may fail after it has had its effects, so the right result may be that of a repeated run.
WRAP(sp_status *, sp_step_run, sp_step *step, sp_tensor *const *feeds, sp_tensor **results,
     sp_cancel *cancel) {
  static atomic_int runs;
  bool had_failed = this_trial->failures;
  int run = depth++ ? -1 : ++runs;
  sp_status *status = run == this_trial->repeated_run ? sp_step_warm_up(step, feeds, cancel) : NULL;
  if (!status) status = REAL(sp_step_run)(step, feeds, results, cancel);
  if (is_to_retry(status, had_failed)) {
    if (sp_step_has_effects(step)) this_trial->retried_run = run;
    status = REAL(sp_step_run)(step, feeds, results, cancel);
  }
  depth--;
  return status;
}
