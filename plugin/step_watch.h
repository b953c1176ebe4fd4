// Cancels a launch when another node of its TensorFlow step fails. Without that, a launch that
// waits for a node which will never run would keep the step from ever ending.
//
// The C API has no cancellation, but a step that fails aborts its rendezvous. So a watch waits
// there for a tensor that only its own end will send.
#pragma once

#include "tensorflow.h"

typedef struct step_watch step_watch;

step_watch *start_step_watch(TF_OpKernelContext *context, TF_Status *status);
sp_cancel *cancel_of(const step_watch *watch);
// Call it before the kernel completes. It accepts NULL.
void end_step_watch(step_watch *watch);
