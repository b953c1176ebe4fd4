#include "scheduling/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "scheduling/escape.h"
#include "scheduling/state.h"
#include "server/default_limits.h"

enum { NAME_BUCKETS = 256 };

// Its lists only grow, and at the front, so readers need no lock.
struct sv_metrics {
  sv_model_metrics unknown;
  _Atomic(sv_model_metrics *) models, buckets[NAME_BUCKETS];
  pthread_mutex_t adding;
  int model_count;
  sp_arena arena;
};

static const char *const protocol_names[] = {[SV_REST] = "rest", [SV_GRPC] = "grpc"};
static const char *const method_names[] = {
    [SV_PREDICT] = "predict",   [SV_CLASSIFY] = "classify",     [SV_REGRESS] = "regress",
    [SV_GET_STATUS] = "status", [SV_GET_METADATA] = "metadata", [SV_NO_METHOD] = "unknown"};

// ---- Models ----

sp_status *sv_metrics_create(sv_metrics **out) {
  sv_metrics *metrics = calloc(1, sizeof *metrics);
  if (!metrics) return sp_out_of_memory();
  pthread_mutex_init(&metrics->adding, NULL);
  metrics->unknown.label = "";
  metrics->models = &metrics->unknown;
  *out = metrics;
  return NULL;
}

void sv_metrics_free(sv_metrics *metrics) {
  if (!metrics) return;
  sp_arena_free(&metrics->arena);
  pthread_mutex_destroy(&metrics->adding);
  free(metrics);
}

static size_t bucket_of(sp_bytes name) {
  size_t hash = 0;
  for (size_t i = 0; i < name.size; i++) hash = 31 * hash + (unsigned char)name.data[i];
  return hash % NAME_BUCKETS;
}

static sv_model_metrics *find_model(sv_metrics *metrics, sp_bytes name) {
  sv_model_metrics *model = metrics->buckets[bucket_of(name)];
  while (model && !sp_bytes_equal(model->name, name)) model = model->next_in_bucket;
  return model ? model : &metrics->unknown;
}

static sp_status *add_model(sv_metrics *metrics, sp_bytes name) {
  if (find_model(metrics, name) != &metrics->unknown ||
      metrics->model_count == SV_MAX_COUNTED_MODELS)
    return NULL;
  sv_model_metrics *model = SP_NEW(&metrics->arena, sv_model_metrics, 1);
  if (!model) return sp_out_of_memory();
  sp_text label = {0};
  sv_escape_label(name, &label);
  if (!label.failed) model->label = sp_arena_format(&metrics->arena, "%s", sp_text_string(&label));
  sp_text_free(&label);
  model->name = (sp_bytes){sp_arena_string(&metrics->arena, name.data, name.size), name.size};
  if (!model->label || !model->name.data) return sp_out_of_memory();
  model->next = metrics->models;
  model->next_in_bucket = metrics->buckets[bucket_of(name)];
  metrics->buckets[bucket_of(name)] = model;
  metrics->models = model;
  metrics->model_count++;
  return NULL;
}

sp_status *sv_metrics_add_model(sv_metrics *metrics, const char *name, sv_model_metrics **out) {
  pthread_mutex_lock(&metrics->adding);
  sp_status *status = add_model(metrics, sp_bytes_of(name));
  pthread_mutex_unlock(&metrics->adding);
  if (!status) *out = find_model(metrics, sp_bytes_of(name));
  return status;
}

// ---- Counting ----

// The upper bounds of a histogram's buckets, in `unit`s. The last bucket, where they end, has none.
typedef struct {
  double unit;
  int64_t bounds[SV_MOST_BUCKETS];
} scale;

static const scale microseconds = {1e-6,
                                   {50, 100, 250, 500, 1000, 2500, 5000, 10000, 25000, 50000,
                                    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000,
                                    30000000}};
static const scale rows_scale = {1, {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}};

static void observe(sv_histogram *histogram, const scale *s, int64_t value) {
  int bucket = 0;
  while (s->bounds[bucket] && value > s->bounds[bucket]) bucket++;
  atomic_fetch_add_explicit(&histogram->counts[bucket], 1, memory_order_relaxed);
  atomic_fetch_add_explicit(&histogram->sum, value, memory_order_relaxed);
}

void sv_observe_time(sv_histogram *histogram, int64_t nanoseconds) {
  observe(histogram, &microseconds, (sp_max_i64(nanoseconds, 0) + 500) / 1000);
}

void sv_observe_rows(sv_histogram *histogram, int64_t rows) {
  observe(histogram, &rows_scale, rows);
}

// One write, so that the lines of different threads stay whole.
static void log_failure(sv_protocol protocol, sv_method method, sp_bytes model, int64_t nanoseconds,
                        const sp_status *status) {
  enum { LONGEST_NAME = 100 };
  sp_text line = {0};
  sp_text_format(&line, "softpod: %s: %s %s of \"", sp_code_name(sp_status_code(status)),
                 protocol_names[protocol], method_names[method]);
  sv_escape_for_log(model, LONGEST_NAME, true, &line);
  sp_text_format(&line, "\" failed after %.1f ms: ", (double)nanoseconds / 1e6);
  sv_escape_for_log(sp_bytes_of(sp_status_message(status)), SV_MAX_LOGGED_BYTES, false, &line);
  sp_text_format(&line, "\n");
  if (!line.failed) fwrite(line.data, 1, line.size, stderr);
  sp_text_free(&line);
}

void sv_record(sv_service *service, sv_protocol protocol, sv_method method, sp_bytes name,
               int64_t start, const sp_status *status) {
  sv_model_metrics *model = find_model(service->scheduler->metrics, name);
  int code = (int)sp_status_code(status);
  int64_t taken = sp_now() - start;
  atomic_fetch_add_explicit(&model->requests[protocol][method][code < SV_CODES ? code : SP_UNKNOWN],
                            1, memory_order_relaxed);
  sv_observe_time(&model->latency[method], taken);
  if (status) log_failure(protocol, method, name, taken, status);
}

// ---- Prometheus's text ----

typedef struct {
  sp_text *out;
  const char *family;
  const sv_model_metrics *model;
} page;

// Writes up to the brace that ends the labels.
static void begin_sample(const page *p, const char *suffix, const char *key, const char *value) {
  sp_text_format(p->out, "%s%s{model=\"%s\"", p->family, suffix, p->model->label);
  if (key) sp_text_format(p->out, ",%s=\"%s\"", key, value);
}

// One that is empty is left out.
static void write_histogram(const page *p, const sv_histogram *histogram, const scale *s,
                            const char *key, const char *value) {
  int64_t totals[SV_MOST_BUCKETS], total = 0;
  for (int i = 0; i < SV_MOST_BUCKETS; i++) totals[i] = total += histogram->counts[i];
  if (!total) return;
  for (int i = 0; s->bounds[i]; i++) {
    begin_sample(p, "_bucket", key, value);
    sp_text_format(p->out, ",le=\"%g\"} %" PRId64 "\n", (double)s->bounds[i] * s->unit, totals[i]);
  }
  begin_sample(p, "_bucket", key, value);
  sp_text_format(p->out, ",le=\"+Inf\"} %" PRId64 "\n", total);
  begin_sample(p, "_sum", key, value);
  sp_text_format(p->out, "} %.15g\n", (double)histogram->sum * s->unit);
  begin_sample(p, "_count", key, value);
  sp_text_format(p->out, "} %" PRId64 "\n", total);
}

static void write_number(const page *p, int64_t value) {
  if (!value && !p->model->name.size) return;
  begin_sample(p, "", NULL, NULL);
  sp_text_format(p->out, "} %" PRId64 "\n", value);
}

static void write_requests(const page *p) {
  for (int protocol = 0; protocol < SV_PROTOCOLS; protocol++)
    for (int method = 0; method < SV_METHODS; method++)
      for (int code = 0; code < SV_CODES; code++) {
        int64_t count = p->model->requests[protocol][method][code];
        if (!count) continue;
        begin_sample(p, "", "protocol", protocol_names[protocol]);
        sp_text_format(p->out, ",method=\"%s\",code=\"%s\"} %" PRId64 "\n", method_names[method],
                       sp_code_name((sp_code)code), count);
      }
}

static void write_latency(const page *p) {
  for (int method = 0; method < SV_METHODS; method++)
    write_histogram(p, &p->model->latency[method], &microseconds, "method", method_names[method]);
}

static void write_queue_depth(const page *p) { write_number(p, p->model->queue_depth); }

static void write_queue_wait(const page *p) {
  write_histogram(p, &p->model->queue_wait, &microseconds, NULL, NULL);
}

static void write_batch_sizes(const page *p) {
  write_histogram(p, &p->model->server_batches, &rows_scale, "batcher", "server");
  write_histogram(p, &p->model->model_batches, &rows_scale, "batcher", "model");
}

static void write_compilations(const page *p) { write_number(p, p->model->compilations); }

static const struct {
  const char *name, *type, *help;
  void (*write)(const page *p);
} families[] = {
    {"softpod_requests_total", "counter", "Requests that have ended.", write_requests},
    {"softpod_request_duration_seconds", "histogram", "From a request's arrival to its reply.",
     write_latency},
    {"softpod_queue_depth", "gauge", "Requests that are waiting to run.", write_queue_depth},
    {"softpod_queue_wait_seconds", "histogram", "How long requests waited to run.",
     write_queue_wait},
    {"softpod_batch_size", "histogram", "Rows in a batch, before padding.", write_batch_sizes},
    {"softpod_compilations_total", "counter", "Programs that were compiled.", write_compilations},
};

static void write_heading(sp_text *out, const char *name, const char *type, const char *help) {
  sp_text_format(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_cores(const sp_session *system, sp_text *out) {
  const char *launches = "softpod_core_launches_total", *busy = "softpod_core_busy_seconds_total";
  write_heading(out, launches, "counter", "Programs that have run on a core.");
  for (int core = 0; core < sp_session_core_count(system); core++)
    sp_text_format(out, "%s{core=\"%d\"} %" PRId64 "\n", launches, core,
                   sp_session_launch_count(system, core));
  write_heading(out, busy, "counter", "How long programs have held a core.");
  for (int core = 0; core < sp_session_core_count(system); core++)
    sp_text_format(out, "%s{core=\"%d\"} %.9f\n", busy, core,
                   (double)sp_session_busy_nanoseconds(system, core) / 1e9);
}

void sv_write_metrics(sv_service *service, sp_text *out) {
  for (int i = 0; i < SP_LENGTH(families); i++) {
    write_heading(out, families[i].name, families[i].type, families[i].help);
    page p = {out, families[i].name, service->scheduler->metrics->models};
    for (; p.model; p.model = p.model->next) families[i].write(&p);
  }
  write_cores(service->scheduler->system, out);
}
