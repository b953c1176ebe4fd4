#pragma once

#include "runtime/machine.h"

// The machine that a session's options ask for: a new one, or a new reference to another session's.
SP_MUST_USE sp_status *sp_machine_for(const sp_model *model, const sp_session_options *options,
                                      sp_machine **out);
