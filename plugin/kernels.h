// The compute functions of the ops. The kernel of either launch op is a program.
#pragma once

#include "tensorflow.h"

// `cancel` may be NULL. A failure goes to the context.
void launch(void *kernel, TF_OpKernelContext *context, sp_cancel *cancel);

tf_kernel compute_launch;
tf_async_kernel compute_blocking_launch;
