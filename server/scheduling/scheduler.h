// The scheduler runs the calls of all versions: it queues them, batches them and ends them at their
// deadlines. This is what the rest of the server needs of it, beside service.h.
#pragma once

#include "service.h"

typedef struct sv_scheduler sv_scheduler;

// TensorFlow Serving's BatchingParameters. Zero is a value here, and no default.
typedef struct sv_batching {
  int64_t max_batch_size, batch_timeout_micros, max_enqueued_batches, num_batch_threads;
  bool enable_large_batch_splitting, pad_variable_length_inputs;
  int64_t max_execution_batch_size; // Used only with splitting.
  size_t allowed_batch_size_count;
  const int64_t *allowed_batch_sizes;
} sv_batching;

// What an empty --batching_parameters_file means.
sv_batching sv_default_batching(void);

typedef struct sv_scheduler_options {
  const sp_session *system;    // Any session on the shared TPU system. It outlives the scheduler.
  const sv_batching *batching; // NULL for none. It is copied.
  int threads;                 // That compute; 0 for as many as there are CPUs.
  int max_queued_calls;        // For each model; 0 for the default.
} sv_scheduler_options;

// INVALID_ARGUMENT if the batching parameters contradict each other.
SP_MUST_USE sp_status *sv_scheduler_create(const sv_scheduler_options *options, sv_scheduler **out);
// From now on, a batch does not wait to be filled.
void sv_scheduler_hurry(sv_scheduler *scheduler);
// Refuses new calls with UNAVAILABLE, runs unfilled batches at once, and returns when every call
// has ended. Those that are left at `deadline`, by sp_now(), are stopped with UNAVAILABLE.
void sv_scheduler_drain(sv_scheduler *scheduler, int64_t deadline);
// Free its versions first. Accepts NULL.
void sv_scheduler_free(sv_scheduler *scheduler);

// ---- Versions ----

typedef struct sv_version_options {
  const char *name; // It is copied.
  int64_t number;
  const sp_model *model; // It outlives the version.
  sp_bytes signatures;   // Its serialised SignatureDefMap.
  sp_session_options session;
  int64_t warm_up_timeout_ms; // For each call of sv_warm_up.
  // Called when the last reference is released, on any thread, so it must not block. Its job is to
  // have sv_version_free called elsewhere. May be NULL.
  void (*on_unused)(void *context);
  void *context;
} sv_version_options;

// Creates the version's session. *out has one reference.
SP_MUST_USE sp_status *sv_version_create(sv_scheduler *scheduler, const sv_version_options *options,
                                         sp_cancel *cancel, sv_version **out);
// For a version that nobody else holds. Accepts NULL.
void sv_version_free(sv_version *version);
void *sv_version_context(const sv_version *version);

// Runs a warm-up request on this thread, and then again at every allowed batch size, the server's
// and those of the model's BatchFunctions. It needs no sv_call_clear. `cancel` may be NULL.
// DEADLINE_EXCEEDED if all that outlasts the version's limit.
SP_MUST_USE sp_status *sv_warm_up(const sv_call *call, sp_cancel *cancel);
// The same with zeros, for each signature that no request has warmed, that has no effects, and
// whose shapes are known but for the batch size. A model may refuse zeros, so failures are ignored,
// but for a line in the log if the time runs out.
void sv_warm_up_signatures(sv_version *version, sp_cancel *cancel);
