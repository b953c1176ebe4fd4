// What Predict, Classify and Regress mean: from a call to a job, and from its results to an
// outcome.
#pragma once

#include "scheduling/state.h"

// Checks the request, and sets call->job, which sv_call_clear frees even after a failure.
SP_MUST_USE sp_status *sv_make_job(sv_call *call);
// Checks the job's results, and sets its call's outcome if they are sound.
SP_MUST_USE sp_status *sv_deliver_job(sv_job *job);
