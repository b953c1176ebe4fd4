#include "scheduling/version.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "scheduling/batching.h"
#include "scheduling/defaults.h"
#include "server/default_limits.h"

// ---- Plans ----

// Runs share one pool of threads. Two for each thread keep it busy through their serial parts, and
// more would only make each slower. Runs that linger should not shut others out of idle cores.
static int most_running(const sv_plan *plan, const sp_step *step) {
  const sv_scheduler *scheduler = plan->version->scheduler;
  int64_t threads = scheduler->threads, cores = sp_session_core_count(scheduler->system);
  int64_t most = sp_clamp_i64(cores, sp_max_i64(threads, 2), 2 * threads);
  if (plan->lane.batch_rows) most = scheduler->batching->num_batch_threads;
  else if (step && sp_step_may_linger(step)) most = sp_max_i64(most, cores);
  // Calls wait inside a BatchFunction, where one batch should fill while the others run.
  int64_t inside =
      sp_saturating_mul(step ? sp_step_batch_capacity(step) : 0, sp_max_i64(threads, 2) + 1);
  most = sp_max_i64(most, sp_min_i64(inside, SV_MAX_CALLS_IN_BATCHES));
  return (int)sp_min_i64(most, SV_MAX_WORKERS);
}

static void open_lane(sv_plan *plan) {
  const sv_scheduler *scheduler = plan->version->scheduler;
  sv_lane *lane = &plan->lane;
  lane->waiting_tasks = &plan->version->metrics->queue_depth;
  lane->most_waiting = scheduler->max_queued_calls;
  if (scheduler->batching && sv_can_batch(plan->signature)) {
    lane->batch_rows = sv_batch_rows(scheduler->batching);
    lane->most_waiting =
        sp_saturating_mul(scheduler->batching->max_enqueued_batches, lane->batch_rows);
  }
  lane->most_running = most_running(plan, NULL);
  sv_lane_init(lane);
}

static void destroy_plan(void *object) {
  sv_plan *plan = object;
  sp_step_free(plan->step);
  pthread_mutex_destroy(&plan->preparing);
}

// NULL `outputs` are all of them. NULL without memory.
static sv_plan *make_plan(sv_version *version, const sp_signature *signature, const size_t *outputs,
                          size_t count) {
  sv_plan *plan = SP_NEW(&version->arena, sv_plan, 1);
  size_t *fetches = SP_NEW(&version->arena, size_t, count);
  if (!plan || !fetches) return NULL;
  for (size_t i = 0; i < count; i++) fetches[i] = outputs ? outputs[i] : i;
  *plan = (sv_plan){version, signature, count, fetches, .preparing = PTHREAD_MUTEX_INITIALIZER};
  open_lane(plan);
  return sp_arena_defer(&version->arena, destroy_plan, plan) ? plan : NULL;
}

static sv_plan *find_filtered(const sv_plans *plans, const size_t *outputs, size_t count) {
  sv_plan *plan = plans->filtered;
  while (plan && (plan->fetch_count != count ||
                  memcmp(plan->fetches, outputs, count * sizeof *outputs) != 0))
    plan = plan->next;
  return plan;
}

static sv_plan *add_filtered(sv_version *version, sv_plans *plans, const size_t *outputs,
                             size_t count) {
  sv_plan *plan = find_filtered(plans, outputs, count);
  if (plan) return plan;
  if (plans->filtered_count == SV_MAX_OUTPUT_FILTERS) return plans->whole;
  plan = make_plan(version, plans->whole->signature, outputs, count);
  if (!plan) return NULL;
  plan->next = plans->filtered;
  plans->filtered = plan;
  plans->filtered_count++;
  return plan;
}

sp_status *sv_find_plan(sv_version *version, const sp_signature *signature, const size_t *outputs,
                        size_t count, sv_plan **out) {
  sv_plans *plans = sp_map_get_name(&version->plans, signature->name);
  *out = plans->whole;
  if (count == signature->output_count) return NULL;
  *out = find_filtered(plans, outputs, count);
  if (*out) return NULL;
  pthread_mutex_lock(&version->mutex);
  *out = add_filtered(version, plans, outputs, count);
  pthread_mutex_unlock(&version->mutex);
  return *out ? NULL : sp_out_of_memory();
}

// TensorFlow checks no shape of a feed, and its own examples send more rows than they declare.
static sp_status *make_step(sv_plan *plan) {
  const sp_signature *signature = plan->signature;
  const char **fetches = calloc(plan->fetch_count + 1, sizeof(char *));
  if (!fetches) return sp_out_of_memory();
  for (size_t i = 0; i < plan->fetch_count; i++)
    fetches[i] = signature->output_tensors[plan->fetches[i]];
  sp_step_spec spec = {sizeof spec, signature->input_tensors, signature->input_count,
                       fetches,     plan->fetch_count,        .any_batch_size = true};
  sp_step *step;
  sp_status *status = sp_step_create(plan->version->session, &spec, &step);
  free(fetches);
  if (status) return sp_annotate(status, "signature '%s'", signature->name);
  sv_lane_adjust(plan->version->scheduler->queue, &plan->lane, most_running(plan, step),
                 sp_step_may_linger(step));
  plan->step = step;
  return NULL;
}

sp_status *sv_prepare_plan(sv_plan *plan) {
  if (plan->step) return NULL;
  pthread_mutex_lock(&plan->preparing);
  sp_status *status = plan->step ? NULL : make_step(plan);
  pthread_mutex_unlock(&plan->preparing);
  return status;
}

// ---- Versions ----

static void count_batch(void *context, int64_t rows) {
  sv_model_metrics *metrics = context;
  sv_observe_rows(&metrics->model_batches, rows);
}

static sp_status *add_signature(sv_version *version, const sp_signature *signature) {
  sv_plans *plans = SP_NEW(&version->arena, sv_plans, 1);
  if (plans) plans->whole = make_plan(version, signature, NULL, signature->output_count);
  bool added = plans && plans->whole &&
               sp_map_put_name(&version->plans, &version->arena, signature->name, plans);
  return added ? NULL : sp_out_of_memory();
}

static sp_status *start(sv_version *version, sp_cancel *cancel) {
  sv_version_options *options = &version->options;
  options->name = sp_arena_format(&version->arena, "%s", options->name);
  if (!options->name) return sp_out_of_memory();
  SP_TRY(sv_metrics_add_model(version->scheduler->metrics, options->name, &version->metrics));
  sp_session_options session = options->session;
  session.on_batch = count_batch;
  session.on_batch_context = version->metrics;
  session.cancel = cancel;
  SP_TRY(sp_session_create(options->model, &session, &version->session));
  for (size_t i = 0; i < sp_model_signature_count(options->model); i++)
    SP_TRY(add_signature(version, sp_model_signature(options->model, i)));
  return sv_read_defaults(version);
}

sp_status *sv_version_create(sv_scheduler *scheduler, const sv_version_options *options,
                             sp_cancel *cancel, sv_version **out) {
  sv_version *version = malloc(sizeof *version);
  if (!version) return sp_out_of_memory();
  *version = (sv_version){1, scheduler, *options, .mutex = PTHREAD_MUTEX_INITIALIZER};
  sp_status *status = start(version, cancel);
  if (status) sv_version_free(version);
  else *out = version;
  return status;
}

void sv_version_free(sv_version *version) {
  if (!version) return;
  sp_arena_free(&version->arena);
  sp_session_free(version->session);
  pthread_mutex_destroy(&version->mutex);
  free(version);
}

sv_version *sv_version_retain(sv_version *version) {
  atomic_fetch_add_explicit(&version->references, 1, memory_order_relaxed);
  return version;
}

void sv_version_release(sv_version *version) {
  if (version && atomic_fetch_sub(&version->references, 1) == 1 && version->options.on_unused)
    version->options.on_unused(version->options.context);
}

const char *sv_version_name(const sv_version *version) { return version->options.name; }
int64_t sv_version_number(const sv_version *version) { return version->options.number; }
void *sv_version_context(const sv_version *version) { return version->options.context; }

void sv_count_compilations(sv_version *version) {
  int64_t total = sp_session_compile_count(version->session);
  int_least64_t counted = version->counted_compilations;
  while (counted < total)
    if (atomic_compare_exchange_weak(&version->counted_compilations, &counted, total)) {
      version->metrics->compilations += total - counted;
      return;
    }
}
