// Compiling a version's programs before it serves.
#include <inttypes.h>
#include <string.h>

#include "base/cancel.h"
#include "base/numbers.h"
#include "models/log.h"
#include "scheduling/batching.h"
#include "scheduling/job.h"
#include "scheduling/quick.h"
#include "scheduling/rows.h"
#include "scheduling/version.h"
#include "server/default_limits.h"

static sp_status *run_with_rows(const sv_job *job, int64_t rows, sp_arena *arena,
                                sp_cancel *cancel) {
  size_t count = job->plan->signature->input_count;
  sp_tensor **feeds = SP_NEW(arena, sp_tensor *, count);
  if (!feeds) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    SP_TRY(sv_take_rows(job->feeds[i], 0, 1, rows, &feeds[i]));
    if (!sp_arena_hold_tensor(arena, feeds[i])) return sp_out_of_memory();
  }
  return sp_step_warm_up(job->plan->step, feeds, cancel);
}

static sp_status *run_allowed_sizes(const sv_job *job, sp_cancel *cancel) {
  const sv_batching *batching = job->plan->version->scheduler->batching;
  for (size_t i = 0; i < batching->allowed_batch_size_count; i++) {
    sp_arena scratch = {0};
    sp_status *status = run_with_rows(job, batching->allowed_batch_sizes[i], &scratch, cancel);
    sp_arena_free(&scratch);
    if (status) return status;
  }
  return NULL;
}

static sp_status *run_job(sv_job *job, sp_cancel *cancel) {
  sv_plan *plan = job->plan;
  uint64_t inputs = sv_hash_inputs(job);
  if (job->task.rows && inputs != plan->warmed_inputs) SP_TRY(run_allowed_sizes(job, cancel));
  plan->warmed_inputs = inputs;
  // An ordinary run would sit out the BatchFunction's timeout.
  if (sp_step_batch_capacity(plan->step)) return sp_step_warm_up(plan->step, job->feeds, cancel);
  SP_TRY(job->task.rows ? sv_run_batch(job, cancel)
                        : sp_step_run(plan->step, job->feeds, job->results, cancel));
  return sv_deliver_job(job);
}

static sp_status *run_job_in_time(sv_job *job, sp_cancel *cancel) {
  int64_t limit = job->plan->version->options.warm_up_timeout_ms;
  sp_cancel timed;
  sp_cancel_init(&timed, cancel);
  sp_status *status = sp_cancel_set_timeout(&timed, (double)limit / 1000);
  if (!status) status = run_job(job, &timed);
  sp_cancel_destroy(&timed);
  if (sp_status_code(status) != SP_DEADLINE_EXCEEDED) return status;
  sp_status_free(status);
  return sp_error(SP_DEADLINE_EXCEEDED,
                  "signature '%s' was stopped after %" PRId64
                  " ms; raise --warmup_timeout_ms if it needs longer",
                  job->plan->signature->name, limit);
}

sp_status *sv_warm_up(const sv_call *request, sp_cancel *cancel) {
  sv_call call = *request;
  sp_status *status = sv_make_job(&call);
  if (!status) status = sv_prepare_plan(call.job->plan);
  if (!status) {
    sv_begin_slow_run(call.version->scheduler);
    status = run_job_in_time(call.job, cancel);
    sv_end_slow_run(call.version->scheduler);
  }
  sv_count_compilations(call.version);
  sv_call_clear(&call);
  return status;
}

// ---- Without requests ----

// NULL if its shape is not known, or without memory.
static sp_tensor *make_zeros(const sp_tensor_spec *spec, sp_arena *arena) {
  if (spec->rank < 0 || spec->rank > SP_MAX_RANK ||
      !sp_dtype_in(spec->dtype, SP_PLAIN | SP_STRINGS))
    return NULL;
  sp_type type = {spec->dtype, spec->rank};
  int64_t bytes = (int64_t)sp_dtype_size(type.dtype);
  for (int axis = 0; axis < type.rank; axis++) {
    type.dims[axis] = !axis && spec->dims[0] < 0 ? 1 : spec->dims[axis];
    if (type.dims[axis] < 0) return NULL;
    bytes = sp_saturating_mul(bytes, type.dims[axis]);
  }
  sp_tensor *zeros = NULL;
  if (bytes <= SV_MAX_EXPANDED_BYTES) sp_status_free(sp_tensor_create(&type, &zeros));
  if (!zeros || !sp_arena_hold_tensor(arena, zeros)) return NULL;
  if (type.dtype != SP_STRING) memset(zeros->data, 0, (size_t)bytes);
  return zeros;
}

// Zeros might keep a loop going until the time limit, so only a BatchFunction's sizes are worth
// that risk.
static bool is_safe_with_zeros(const sp_step *step) {
  return !sp_step_has_effects(step) && (!sp_step_may_linger(step) || sp_step_batch_capacity(step));
}

static sp_status *warm_up_with_zeros(sv_plan *plan, sp_arena *arena, sp_cancel *cancel) {
  const sp_signature *signature = plan->signature;
  SP_TRY(sv_prepare_plan(plan));
  sv_named_tensor *inputs = SP_NEW(arena, sv_named_tensor, signature->input_count);
  if (!inputs || !is_safe_with_zeros(plan->step)) return NULL;
  sp_tensor *const *defaults = sv_defaults_of(plan->version, signature);
  for (size_t i = 0; i < signature->input_count; i++) {
    inputs[i].name = sp_bytes_of(signature->input_keys[i]);
    inputs[i].tensor =
        defaults && defaults[i] ? defaults[i] : make_zeros(&signature->input_specs[i], arena);
    if (!inputs[i].tensor) return NULL;
  }
  sv_call call = {plan->version, SV_PREDICT, sp_bytes_of(signature->name),
                  .input_count = signature->input_count, .inputs = inputs};
  return sv_warm_up(&call, cancel);
}

void sv_warm_up_signatures(sv_version *version, sp_cancel *cancel) {
  const sp_model *model = version->options.model;
  for (size_t i = 0; i < sp_model_signature_count(model) && !sp_is_cancelled(cancel); i++) {
    const sv_plans *plans = sp_map_get_name(&version->plans, sp_model_signature(model, i)->name);
    if (plans->whole->warmed_inputs) continue;
    sp_arena scratch = {0};
    sp_status *status = warm_up_with_zeros(plans->whole, &scratch, cancel);
    if (sp_status_code(status) == SP_DEADLINE_EXCEEDED)
      sv_log(SP_OK, "gave up warming version %" PRId64 " of %s on zeros: %s",
             version->options.number, version->options.name, sp_status_message(status));
    sp_status_free(status);
    sp_arena_free(&scratch);
  }
}
