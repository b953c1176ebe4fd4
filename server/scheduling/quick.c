#include "scheduling/quick.h"

#include <time.h>

#include "server/default_limits.h"

static uint64_t mix(uint64_t hash, int64_t value) {
  hash = (hash + (uint64_t)value + 1) * UINT64_C(0x9e3779b97f4a7c15);
  return hash ^ hash >> 32;
}

static uint64_t mix_tensor(uint64_t hash, const sp_tensor *tensor) {
  const sp_type *type = &tensor->type;
  int64_t count = sp_type_elements(type);
  hash = mix(hash, type->rank);
  for (int axis = 0; axis < type->rank; axis++) hash = mix(hash, type->dims[axis]);
  if (type->dtype == SP_STRING) {
    uint64_t bytes = 255;
    for (int64_t i = 0; i < count; i++) bytes += ((const sp_bytes *)tensor->data)[i].size;
    return mix(hash, __builtin_clzll(bytes));
  }
  if (type->rank <= 1 && count <= SP_MAX_RANK && sp_dtype_in(type->dtype, SP_INTEGERS | SP_BOOLS))
    for (int64_t i = 0; i < count; i++) hash = mix(hash, sp_tensor_int(tensor, i));
  return hash;
}

uint64_t sv_hash_inputs(const sv_job *job) {
  uint64_t hash = 0;
  for (size_t i = 0; i < job->plan->signature->input_count; i++)
    hash = mix_tensor(hash, job->feeds[i]);
  return hash | UINT64_C(1) << 63;
}

static atomic_uint_least64_t *slot_of(const sv_job *job) {
  return &job->plan->quick_inputs[job->fingerprint % SV_REMEMBERED_SHAPES];
}

bool sv_is_quick(const sv_job *job) { return job->fingerprint == *slot_of(job); }

void sv_note_run_time(const sv_job *job, int64_t nanoseconds) {
  if (job->plan->lane.batch_rows || sp_step_may_linger(job->plan->step)) return;
  bool is_quick = nanoseconds < SV_QUICK_NANOSECONDS;
  if (is_quick != sv_is_quick(job)) *slot_of(job) = is_quick ? job->fingerprint : 0;
}

// Each side counts itself before it looks at the other, so at least one of them sees the other.
bool sv_begin_quick_run(sv_scheduler *scheduler) {
  if (scheduler->slow_runs) return false;
  scheduler->quick_runs++;
  if (!scheduler->slow_runs) return true;
  sv_end_quick_run(scheduler);
  return false;
}

void sv_end_quick_run(sv_scheduler *scheduler) { scheduler->quick_runs--; }

void sv_begin_slow_run(sv_scheduler *scheduler) {
  scheduler->slow_runs++;
  while (scheduler->quick_runs) nanosleep(&(struct timespec){0, SV_QUICK_NANOSECONDS / 4}, NULL);
}

void sv_end_slow_run(sv_scheduler *scheduler) { scheduler->slow_runs--; }
