// When plugins may be called. exit() destroys a plugin's globals under its running threads, so it
// first waits for the work in hand; and a forked child has none of those threads.
#pragma once

#include <stdbool.h>

#include "base/status.h"

// Makes exit() wait, before any handler that is registered so far, or on the main thread before any
// at all. If work is still going on after a second, the process flushes its streams and ends
// without them.
void sp_pjrt_guard_exit(void);

// Begins a call or a piece of queued work. It fails after exit() has begun, and in a forked child.
SP_MUST_USE sp_status *sp_pjrt_enter(void);
// Begins work that the plugin has already accepted.
void sp_pjrt_hold(void);
// Ends either.
void sp_pjrt_leave(void);

bool sp_pjrt_is_exiting(void);
