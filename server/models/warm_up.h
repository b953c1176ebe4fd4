// Replays the requests that a SavedModel brings for its warm-up.
#pragma once

#include "scheduling/scheduler.h"

// `path` is a TFRecord file of PredictionLogs. Fails if any request does.
SP_MUST_USE sp_status *sv_replay_requests(sv_version *version, const char *path, int64_t iterations,
                                          sp_cancel *cancel);
