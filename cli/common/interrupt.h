// Ctrl-C and SIGTERM: the first cancels the work in hand, and the second ends the process.
// A timeout acts as the first signal when it passes, and as the second a little later.
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

// Call this before any other thread starts, so that every thread inherits the blocked signals.
// `cancel` must live until interrupt_stop; with NULL, the first signal ends the process. `timeout`
// is in seconds, or 0. If `saves`, the work gets time to finish a step and write a checkpoint.
bool interrupt_start(sp_cancel *cancel, double timeout, bool saves);
void interrupt_stop(void);

// The first signal that arrived, or 0. A timeout counts as SIGALRM.
int interrupt_signal(void);
// Whether there was one, and `status` is NULL or only its effect.
bool interrupt_caused(const sp_status *status);
// For reporting it: CANCELLED and "interrupted", or the same for a timeout.
sp_code interrupt_code(void);
const char *interrupt_reason(void);
// For a command that has failed, with or without an interrupt.
int interrupt_exit_status(void);

// Acts as the first signal would, if none has arrived.
void interrupt_raise(int number);
// Has `observe`, which may be NULL, told of the first signal. It waits for a call under way.
void interrupt_set_observer(void (*observe)(void *context, int number), void *context);

// Names the unfinished file that a second signal removes, or NULL. The path is not copied.
void interrupt_guard_file(const char *path);
// Removes that file. The process must then exit.
void interrupt_remove_file(void);

// What to say when the first signal arrives, or NULL. The text is not copied.
void interrupt_set_notice(const char *text);
