// Threads that carry on with a step while another of its threads is blocked. One is started only
// when none is idle, so there are as many as were ever blocked at once. They do not replace the
// pool: any real computing that they start runs there too.
#pragma once

#include "base/status.h"

typedef struct sp_standby sp_standby;

SP_MUST_USE sp_status *sp_standby_create(sp_standby **out);
// Waits for the jobs that are running.
void sp_standby_free(sp_standby *standby);

// Starts job(argument) at once, on another thread.
SP_MUST_USE sp_status *sp_standby_run(sp_standby *standby, void (*job)(void *), void *argument);
