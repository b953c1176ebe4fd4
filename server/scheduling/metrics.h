// What the server counts. Counting takes no lock, and only a model that was loaded gets series.
#pragma once

#include <stdatomic.h>

#include "service.h"

enum {
  SV_MOST_BUCKETS = 20,
  SV_PROTOCOLS = SV_GRPC + 1,
  SV_METHODS = SV_NO_METHOD + 1,
  SV_CODES = SP_DATA_LOSS + 1,
};

typedef struct sv_histogram {
  atomic_int_least64_t counts[SV_MOST_BUCKETS], sum;
} sv_histogram;

// It lasts as long as the server, so its counters go on from one version to the next.
typedef struct sv_model_metrics {
  sp_bytes name;
  const char *label; // The name, escaped.
  struct sv_model_metrics *next, *next_in_bucket;

  atomic_int_least64_t requests[SV_PROTOCOLS][SV_METHODS][SV_CODES];
  sv_histogram latency[SV_METHODS], queue_wait, server_batches, model_batches;
  atomic_int queue_depth;
  atomic_int_least64_t compilations;
} sv_model_metrics;

typedef struct sv_metrics sv_metrics;

SP_MUST_USE sp_status *sv_metrics_create(sv_metrics **out);
// Accepts NULL.
void sv_metrics_free(sv_metrics *metrics);

// Finds or adds it. Past SV_MAX_COUNTED_MODELS, names share the metrics of unknown ones.
SP_MUST_USE sp_status *sv_metrics_add_model(sv_metrics *metrics, const char *name,
                                            sv_model_metrics **out);

void sv_observe_time(sv_histogram *histogram, int64_t nanoseconds);
void sv_observe_rows(sv_histogram *histogram, int64_t rows);
