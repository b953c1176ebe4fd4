// A dataset cannot move, but it can be made again. In a model of several tasks, a step passes each
// dataset around as a *blueprint*: the dataset, with the node and the inputs that made it. An
// iterator on another host then gets a dataset of its own, which opens its files there.
//
// A blueprint borrows its node, so it must not outlive the run of its step.
#pragma once

#include "runtime/host.h"

// Wraps the handles among the outputs of a call that has run. `inputs` may be blueprints.
SP_MUST_USE sp_status *sp_keep_blueprints(sp_host_call *call, sp_tensor *const *inputs);

bool sp_is_blueprint(const sp_tensor *tensor);
// What was first made from it, borrowed. Any other tensor gives itself.
sp_tensor *sp_original_of(sp_tensor *tensor);

// The tensors with each blueprint replaced by an instance on `host`. The arena holds *out.
SP_MUST_USE sp_status *sp_build_on(const sp_context *context, int host, sp_tensor *const *tensors,
                                   int count, sp_arena *arena, sp_tensor *const **out);
