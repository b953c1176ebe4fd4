// Server-side batching: which jobs may run as one, and running them so.
#pragma once

#include "scheduling/state.h"

SP_MUST_USE sp_status *sv_check_batching(const sv_batching *batching);
// The most rows that one run of a model is given.
int64_t sv_batch_rows(const sv_batching *batching);

// False if the signature has no input, or declares one that is a scalar or has a fixed batch size.
bool sv_can_batch(const sp_signature *signature);
// Sets the rows of a job whose plan batches.
SP_MUST_USE sp_status *sv_count_rows(sv_job *job);
bool sv_jobs_match(const sv_job *a, const sv_job *b);

// Sets the results of `first` and of the jobs after it in its batch, or on failure of none.
SP_MUST_USE sp_status *sv_run_batch(sv_job *first, sp_cancel *cancel);

static inline sv_job *sv_next_job(const sv_job *job) { return (sv_job *)sv_next_task(&job->task); }
