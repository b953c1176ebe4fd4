// Ctrl-C. TensorFlow's C API has no cancellation, so Python asks for it here.
#pragma once

#include "softpod/softpod.h"

// Lives on the stack of a launch.
typedef struct interruptible {
  struct interruptible *next;
  sp_cancel *cancel;
} interruptible;

// Between these calls, interrupt_launches requests `cancel`.
void begin_interruptible(interruptible *launch, sp_cancel *cancel);
void end_interruptible(interruptible *launch);

void interrupt_launches(void);
