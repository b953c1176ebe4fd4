// Engines by name. NULL is the default. All but this file know only engine/engine.h.
#pragma once

#include "runtime/machine.h"

const char *sp_engine_name(const char *name);
// Checks that the engine exists and can serve `hosts`, which may be NULL, and switches off the
// optimisations that it is meant to run without.
SP_MUST_USE sp_status *sp_settle_for_engine(const char *name, const sp_hosts *hosts,
                                            sp_settings *settings);
sp_engine_maker sp_engine_create;
