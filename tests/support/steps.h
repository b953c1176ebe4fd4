// Steps that a test runs only once.
#pragma once

#include "support/testing.h"

// It fills in the spec's struct_size.
SP_MUST_USE sp_status *run_once(sp_session *session, sp_step_spec spec, sp_tensor *const *feeds,
                                sp_tensor **results);

// These fail the test if the step fails. The caller releases the tensor.
void run_target(sp_session *session, const char *target);
sp_tensor *fetch_tensor(sp_session *session, const char *name);
