// The objects that the files of this folder share.
//
//   version  a session, and the plans of its signatures
//   plan     a signature with a choice of outputs: one step, and one lane of the queue
//   job      a call that has been checked, with its feeds in the order of the plan
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "scheduling/metrics.h"
#include "scheduling/queue.h"
#include "scheduling/scheduler.h"
#include "tensor/tensor.h"

struct sv_scheduler {
  sp_arena arena;
  sv_queue *queue;
  sv_metrics *metrics;
  const sp_session *system;
  const sv_batching *batching; // NULL for none.
  int threads, max_queued_calls;
  atomic_int quick_runs, slow_runs; // See quick.h.
};

enum { SV_REMEMBERED_SHAPES = 16 };

typedef struct sv_plan {
  sv_version *version;
  const sp_signature *signature;
  size_t fetch_count;
  const size_t *fetches; // Rising indices of the signature's outputs.
  sv_lane lane;
  struct sv_plan *next; // Of the same signature.

  pthread_mutex_t preparing;
  _Atomic(sp_step *) step;
  atomic_uint_least64_t quick_inputs[SV_REMEMBERED_SHAPES]; // Fingerprints.
  uint64_t warmed_inputs;                                   // The last warm-up's, or 0.
} sv_plan;

// The plans of one signature. The list only grows.
typedef struct sv_plans {
  sv_plan *whole;
  _Atomic(sv_plan *) filtered;
  int filtered_count;
  sp_tensor **defaults; // As sv_defaults_of gives them.
} sv_plans;

struct sv_version {
  atomic_int references;
  sv_scheduler *scheduler;
  sv_version_options options;
  sp_session *session;
  sv_model_metrics *metrics;
  atomic_int_least64_t counted_compilations;
  sp_map plans; // A signature's name to its sv_plans.

  pthread_mutex_t mutex; // For adding plans.
  sp_arena arena;
};

typedef struct sv_job {
  sv_task task;
  sv_call *call;
  sv_plan *plan;
  uint64_t fingerprint;
  bool has_run; // On a worker, which a warm-up never does.

  sp_tensor **feeds; // Borrowed from the call, but for `examples`.
  sp_tensor *examples;
  sp_tensor **results; // By the plan's fetches.
  size_t output_count;
  size_t *wanted;           // Rising indices of the signature's outputs.
  sv_named_tensor *outputs; // Borrowed from `results`.
} sv_job;
