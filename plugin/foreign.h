// The way back into TensorFlow: its resources and variants, and the nodes that it runs for a
// program.
#pragma once

#include "tensorflow.h"

// These two leave their argument to the caller, who also releases or deletes the result.
sp_tensor *foreign_from_tensorflow(const TF_Tensor *tensor, TF_Status *status);
TF_Tensor *foreign_to_tensorflow(const sp_tensor *tensor, TF_Status *status);

// Calls run in this context from now on, so it must never be deleted.
void use_eager_context(TFE_Context *context);

// A session's on_foreign_call, for the requests that dropin/rewrite/foreign.py writes. It waits for
// TensorFlow's inter-op threads, so it must not run on one: such a program is a blocking launch.
sp_status *call_tensorflow(void *unused, const sp_foreign_call *call);
// Whether this thread is inside call_tensorflow, and so may be holding up cores.
bool is_in_foreign_call(void);
