// Checkpoints of a model that has no saver. A variable's key is its shared name, else its node's
// name; outside the default container, "CONTAINER/" comes first. Prefixes are local paths.
#pragma once

#include "api/session.h"

// FAILED_PRECONDITION if no variable is initialised.
SP_MUST_USE sp_status *sp_save_named_variables(sp_session *session, const char *prefix,
                                               sp_cancel *cancel, sp_arena *scratch);
// Sets the variables that the checkpoint holds: all of them or, on failure, none.
// NOT_FOUND if it holds none.
SP_MUST_USE sp_status *sp_restore_named_variables(sp_session *session, const char *prefix,
                                                  sp_cancel *cancel, sp_arena *scratch);
