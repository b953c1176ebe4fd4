// TensorFlow Serving's REST API, with routes for health and metrics.
#pragma once

#include "server/service.h"

typedef struct sv_rest sv_rest;

// A zero limit means its default in default_limits.h.
typedef struct sv_rest_options {
  const char *address; // IPv4 or IPv6.
  int port;            // 0 picks a free one.
  int threads;         // 0 is one for each CPU.
  bool cors;
  const char *metrics_path; // In place of the usual ones, unless it is NULL. It may be "".
  int64_t timeout_ms;       // The deadline of a call; 0 is none.
  int64_t client_timeout_ms;
  int64_t max_connections, max_body_bytes, max_buffered_bytes;
} sv_rest_options;

// Listens, and serves on threads of its own. `service` must outlive the result.
SP_MUST_USE sp_status *sv_rest_start(const sv_rest_options *options, sv_service *service,
                                     sv_rest **out);
int sv_rest_port(const sv_rest *rest);

// Stops accepting, and closes each connection once it has been answered. It does not wait for that.
void sv_rest_drain(sv_rest *rest);
// Drains until `deadline`, by sp_now(), then cancels the calls that remain, waits for them to end
// and frees `rest`, which may be NULL.
void sv_rest_stop(sv_rest *rest, int64_t deadline);
