// All that the REST and gRPC fronts see of the server. A front handles a request like this:
//
//   sv_find_version -> sv_find_signature -> sv_submit -> reply -> sv_call_clear, sv_version_release
//
// and reports it once to sv_record, wherever it ended. Any thread may call anything here, and
// nothing waits for a slow model. Codes and messages are TensorFlow Serving's.
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "base/arena.h"
#include "base/text.h"

typedef struct sv_service {
  struct sv_models *models;
  struct sv_scheduler *scheduler;
} sv_service;

typedef enum sv_method {
  SV_PREDICT,
  SV_CLASSIFY,
  SV_REGRESS,
  SV_GET_STATUS,
  SV_GET_METADATA,
  SV_NO_METHOD, // The request named none that exists.
} sv_method;

// ---- Versions ----

// A loaded version of a model. It stays loaded for as long as anyone holds a reference.
typedef struct sv_version sv_version;

// With neither a number nor a label, it means the latest version.
typedef struct sv_model_spec {
  sp_bytes name, label;
  bool has_number;
  int64_t number;
} sv_model_spec;

// The caller releases *out.
SP_MUST_USE sp_status *sv_find_version(sv_service *service, const sv_model_spec *spec,
                                       sv_version **out);
sv_version *sv_version_retain(sv_version *version);
// Accepts NULL.
void sv_version_release(sv_version *version);

const char *sv_version_name(const sv_version *version);
int64_t sv_version_number(const sv_version *version);
// An empty name means "serving_default". *out lives as long as the version. The failure is the one
// that sv_submit would give for `method`.
SP_MUST_USE sp_status *sv_find_signature(const sv_version *version, sv_method method, sp_bytes name,
                                         const sp_signature **out);
// For each input, the tensor that stands in when a prediction leaves it out, or NULL. The whole is
// NULL if the signature has no defaults.
sp_tensor *const *sv_defaults_of(const sv_version *version, const sp_signature *signature);

// A GetModelStatusResponse and a GetModelMetadataResponse, in `arena`.
SP_MUST_USE sp_status *sv_model_status(sv_service *service, const sv_model_spec *spec,
                                       sp_arena *arena, ProtobufCMessage **out);
SP_MUST_USE sp_status *sv_model_metadata(sv_service *service, const sv_model_spec *spec,
                                         sp_arena *arena, ProtobufCMessage **out);
// True from when every model first has a version that serves, until the server drains.
bool sv_is_ready(sv_service *service);

// ---- Calls ----

typedef struct sv_named_tensor {
  sp_bytes name;
  sp_tensor *tensor;
} sv_named_tensor;

// The front owns the call and all that its request points to, and keeps them as they are from
// sv_submit until sv_call_clear. Fields that it does not set must be zero.
typedef struct sv_call {
  sv_version *version;
  sv_method method;
  sp_bytes signature_name;
  int64_t deadline; // By sp_now(), or 0 for none.
  // Called once, on another thread, perhaps before sv_submit returns. It must not block. The
  // service holds no lock meanwhile, and does not touch the call again.
  void (*on_done)(struct sv_call *call);
  void *context;

  // To predict.
  size_t input_count, filter_count;
  const sv_named_tensor *inputs;
  const sp_bytes *output_filter; // Empty for all outputs.
  // To classify or regress: serialised Examples, and one with the features that they share.
  size_t example_count;
  const sp_bytes *examples;
  bool has_shared_example;
  sp_bytes shared_example;

  // The outcome, which lives until sv_call_clear. Only `status` is set on failure.
  sp_status *status;
  const sp_signature *signature;
  // Of a prediction, sorted by name.
  size_t output_count;
  const sv_named_tensor *outputs;
  // Of a classification: string and float32, [examples, classes]; either may be NULL.
  sp_tensor *classes, *scores;
  // Of a regression: one for each example.
  const float *values;

  struct sv_job *job; // The service's own.
} sv_call;

// True if the call has ended already, because it was refused or is so quick that it ran here; then
// on_done is not called. A full queue is UNAVAILABLE.
SP_MUST_USE bool sv_submit(sv_service *service, sv_call *call);
// Makes the call end soon, with CANCELLED unless it has ended already. It never calls on_done
// itself. Allowed, any number of times, from the return of sv_submit until sv_call_clear.
void sv_cancel(sv_call *call);
// Frees the outcome of a call that has ended, or was never submitted. Release its version later.
void sv_call_clear(sv_call *call);

// ---- Metrics and the failure log ----

typedef enum sv_protocol { SV_REST, SV_GRPC } sv_protocol;

// Counts a request that began at `start`, by sp_now(), and logs it if `status`, which is borrowed,
// is a failure. `model` is the name that the client gave, or empty.
void sv_record(sv_service *service, sv_protocol protocol, sv_method method, sp_bytes model,
               int64_t start, const sp_status *status);
// Appends all metrics in Prometheus's text format, version 0.0.4.
void sv_write_metrics(sv_service *service, sp_text *out);
