#pragma once

#include "base/arguments.h"
#include "import/model.h"
#include "runtime/runtime.h"

struct sp_session {
  const sp_model *model;
  sp_runtime *runtime;
  sp_hosts *hosts; // NULL on one host.
  bool one_step_at_a_time;
};

// Runs the model's init op or one of its saver's. `prefix` is the checkpoint's, or NULL.
SP_MUST_USE sp_status *sp_run_model_op(sp_session *session, const char *op, const char *prefix,
                                       sp_cancel *cancel);
