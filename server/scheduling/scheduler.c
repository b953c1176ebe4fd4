// Takes each call from sv_submit to its end, on the caller's thread or through the queue.
#include <stdlib.h>

#include "base/allowance.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "scheduling/batching.h"
#include "scheduling/job.h"
#include "scheduling/quick.h"
#include "scheduling/version.h"
#include "server/default_limits.h"

static sp_status *run_alone(sv_job *job, sp_cancel *cancel) {
  int64_t start = sp_now();
  SP_TRY(sp_step_run(job->plan->step, job->feeds, job->results, cancel));
  sv_note_run_time(job, sp_now() - start);
  return NULL;
}

// ---- The queue's hooks ----

static bool match(const sv_task *a, const sv_task *b) {
  return sv_jobs_match((const sv_job *)a, (const sv_job *)b);
}

static void count_waits(sv_job *first) {
  int64_t now = sp_now();
  for (sv_job *job = first; job; job = sv_next_job(job)) {
    if (!job->has_run)
      sv_observe_time(&job->plan->version->metrics->queue_wait, now - job->task.arrival);
    job->has_run = true;
  }
}

static sp_status *run(sv_task *task, sp_cancel *cancel) {
  sv_job *first = (sv_job *)task;
  sv_version *version = first->plan->version;
  count_waits(first);
  SP_TRY(sv_prepare_plan(first->plan));
  bool is_slow = !sv_is_quick(first);
  if (is_slow) sv_begin_slow_run(version->scheduler);
  sp_status *status = task->rows ? sv_run_batch(first, cancel) : run_alone(first, cancel);
  if (is_slow) sv_end_slow_run(version->scheduler);
  sv_count_compilations(version);
  return status;
}

static void finish(sv_task *task, sp_status *status) {
  sv_job *job = (sv_job *)task;
  job->call->status = status ? status : sv_deliver_job(job);
  job->call->on_done(job->call);
}

// ---- Calls ----

static sp_status *accept_call(sv_scheduler *scheduler, sv_call *call) {
  int64_t now = sp_now();
  if (sv_queue_is_draining(scheduler->queue)) return sv_stop_status(SP_UNAVAILABLE);
  if (call->deadline && call->deadline <= now) return sv_stop_status(SP_DEADLINE_EXCEEDED);
  SP_TRY(sv_make_job(call));
  call->job->task.arrival = now;
  call->job->task.deadline = call->deadline;
  call->job->fingerprint = sv_hash_inputs(call->job);
  return NULL;
}

static sp_status *run_here(sv_scheduler *scheduler, sv_job *job) {
  sv_observe_time(&job->plan->version->metrics->queue_wait, 0);
  sp_status *status = run_alone(job, NULL);
  sv_end_quick_run(scheduler);
  sv_count_compilations(job->plan->version);
  return status ? status : sv_deliver_job(job);
}

bool sv_submit(sv_service *service, sv_call *call) {
  sv_scheduler *scheduler = service->scheduler;
  sp_status *status = accept_call(scheduler, call);
  if (!status && sv_is_quick(call->job) && sv_begin_quick_run(scheduler)) {
    status = run_here(scheduler, call->job);
  } else if (!status) {
    status = sv_queue_add(scheduler->queue, &call->job->task);
    if (!status) return false; // The call may have gone already.
  }
  call->status = status;
  return true;
}

void sv_cancel(sv_call *call) {
  if (call->job) sv_queue_cancel(call->version->scheduler->queue, &call->job->task);
}

// ---- The scheduler ----

static sp_status *copy_batching(sv_scheduler *scheduler, const sv_batching *given) {
  SP_TRY(sv_check_batching(given));
  sv_batching *copy = sp_arena_copy(&scheduler->arena, given, 1, sizeof *given);
  if (!copy) return sp_out_of_memory();
  scheduler->batching = copy;
  if (!given->allowed_batch_size_count) return NULL;
  copy->allowed_batch_sizes = sp_arena_copy(&scheduler->arena, given->allowed_batch_sizes,
                                            given->allowed_batch_size_count, sizeof(int64_t));
  return copy->allowed_batch_sizes ? NULL : sp_out_of_memory();
}

static sp_status *start(sv_scheduler *scheduler, const sv_batching *batching) {
  if (batching) SP_TRY(copy_batching(scheduler, batching));
  SP_TRY(sv_metrics_create(&scheduler->metrics));
  sv_queue_options options = {batching ? sp_saturating_mul(batching->batch_timeout_micros, 1000)
                                       : 0,
                              SV_MAX_WORKERS, match, run, finish};
  return sv_queue_create(&options, &scheduler->queue);
}

sp_status *sv_scheduler_create(const sv_scheduler_options *options, sv_scheduler **out) {
  sv_scheduler *scheduler = calloc(1, sizeof *scheduler);
  if (!scheduler) return sp_out_of_memory();
  scheduler->system = options->system;
  scheduler->threads = options->threads ? options->threads : sp_usable_cpus();
  scheduler->max_queued_calls =
      options->max_queued_calls ? options->max_queued_calls : SV_MAX_QUEUED_CALLS;
  sp_status *status = start(scheduler, options->batching);
  if (status) sv_scheduler_free(scheduler);
  else *out = scheduler;
  return status;
}

void sv_scheduler_hurry(sv_scheduler *scheduler) { sv_queue_hurry(scheduler->queue); }

void sv_scheduler_drain(sv_scheduler *scheduler, int64_t deadline) {
  sv_queue_drain(scheduler->queue, deadline);
}

void sv_scheduler_free(sv_scheduler *scheduler) {
  if (!scheduler) return;
  sv_queue_free(scheduler->queue);
  sv_metrics_free(scheduler->metrics);
  sp_arena_free(&scheduler->arena);
  free(scheduler);
}
