// Ctrl-C and SIGTERM: the first cancels the work in hand, and the second ends the process.
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

// Call this before any other thread starts, so that every thread inherits the blocked signals.
// `cancel` must live until interrupt_stop.
bool interrupt_start(sp_cancel *cancel);
void interrupt_stop(void);

// The first signal that arrived, or 0.
int interrupt_signal(void);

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
