#include "options.h"

#include <string.h>

#include "cli/common/report.h"
#include "io/file.h"
#include "models/folders.h"
#include "models/text_file.h"
#include "server/proto/batching_parameters.pb-c.h"
#include "server/proto/model_server_config.pb-c.h"
#include "softpod/tools.h"

// ---- Flags ----

// To TensorFlow Serving port 0 is none, so a free one is spelt "any".
static bool read_port(const char *flag, const char *text, bool *is_on, int *port) {
  int64_t number = 0;
  bool is_any = !strcmp(text, "any");
  if (!is_any && (!sv_version_of_name(text, &number) || number > UINT16_MAX))
    return FAIL_USAGE("--%s takes a number up to 65535, or 'any', not '%s'", flag, text);
  *is_on = is_any || number;
  *port = (int)number;
  return true;
}

static bool read_ports(const sv_command_line *given, sv_options *o) {
  const char *rest = given->rest_api_port ? given->rest_api_port : given->model ? "8501" : "0";
  if (!read_port("port", given->port ? given->port : "8500", &o->has_grpc, &o->grpc.port) ||
      !read_port("rest_api_port", rest, &o->has_rest, &o->rest.port))
    return false;
  if (!o->has_grpc && !o->has_rest)
    return FAIL_USAGE("both --port and --rest_api_port are 0, which is off; 'any' is a free port");
  if (o->grpc.port && o->grpc.port == o->rest.port)
    return FAIL_USAGE("--port and --rest_api_port must differ, but both are %d", o->rest.port);
  return true;
}

static bool read_precision(const char *name, sp_precision *out) {
  if (!name || !strcmp(name, "float32")) return true;
  *out = SP_PRECISION_TPU;
  return !strcmp(name, "tpu") || FAIL_USAGE("--precision takes float32 or tpu, not '%s'", name);
}

static bool check_engine(const char *name) {
  sp_status *status = sp_validate_engine_name(name);
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return succeeded(status);
  bool ok = !status || FAIL_USAGE("%s", sp_status_message(status));
  sp_status_free(status);
  return ok;
}

static bool check_flags(const sv_command_line *given) {
  if (!given->model && !given->model_base_path && !given->model_config_file)
    return FAIL_USAGE("give a MODEL, --model_base_path or --model_config_file");
  if (given->model && (given->model_base_path || given->model_config_file))
    return FAIL_USAGE("give either the MODEL '%s' or --%s", given->model,
                      given->model_base_path ? "model_base_path" : "model_config_file");
  if (given->batching_parameters_file && !given->enable_batching)
    return FAIL_USAGE("--batching_parameters_file needs --enable_batching");
  return true;
}

bool sv_options_from_flags(const sv_command_line *given, sv_options *out) {
  const char *host = given->host ? given->host : "127.0.0.1";
  *out = (sv_options){
      .rest = {.address = host,
               .cors = given->enable_cors,
               .timeout_ms = given->rest_timeout_ms,
               .client_timeout_ms = given->client_timeout_ms,
               .max_connections = given->max_connections,
               .max_body_bytes = given->max_body_bytes,
               .max_buffered_bytes = given->max_buffered_bytes},
      .grpc = {.address = host,
               .uses_tensor_content = given->uses_tensor_content,
               .client_timeout_ms = given->client_timeout_ms,
               .max_connections = given->max_connections,
               .max_body_bytes = given->max_body_bytes,
               .max_buffered_bytes = given->max_buffered_bytes},
      .system = {sizeof out->system, .cores = (int)given->cores, .threads = (int)given->threads,
                 .engine = given->engine},
      .scheduler = {.threads = (int)given->threads,
                    .max_queued_calls = (int)given->max_queued_calls},
      .models = {.session = {sizeof out->models.session},
                 .tags = given->saved_model_tags,
                 .load_timeout_ms = given->load_timeout_ms,
                 .warm_up = given->enable_model_warmup,
                 .warm_up_iterations = given->warm_up_iterations ? given->warm_up_iterations : 1,
                 .warm_up_timeout_ms = given->warm_up_timeout_ms,
                 .allow_labels_for_unavailable = given->allow_labels_for_unavailable,
                 .retries = given->retries,
                 .retry_microseconds = given->retry_microseconds,
                 .config_file = given->model_config_file,
                 .poll_seconds = given->poll_seconds,
                 .config_poll_seconds = given->config_poll_seconds},
      .drain_seconds = given->drain_seconds,
  };
  return check_flags(given) && read_ports(given, out) && check_engine(given->engine) &&
         read_precision(given->precision, &out->system.precision);
}

// ---- Models ----

static sp_status *map_urls(const name_list *pairs, sp_arena *arena, sv_models_options *options) {
  sp_path_mapping *mappings = SP_NEW(arena, sp_path_mapping, pairs->count);
  sp_path_map *urls = SP_NEW(arena, sp_path_map, 1);
  if (!mappings || !urls) return sp_out_of_memory();
  for (size_t i = 0; i < pairs->count; i++) {
    size_t size = strcspn(pairs->items[i], "=");
    mappings[i].url = sp_arena_string(arena, pairs->items[i], size);
    mappings[i].folder = pairs->items[i] + size + 1;
    if (!mappings[i].url) return sp_out_of_memory();
  }
  options->urls = urls;
  options->session.path_mappings = mappings;
  options->session.path_mapping_count = pairs->count;
  return sp_path_map_create(mappings, pairs->count, arena, urls);
}

// A launch script may start before its folder is filled, but someone who types a MODEL that does
// not exist has made a mistake.
static sp_status *check_typed_model(const char *path) {
  if (sp_is_folder(path)) return NULL;
  if (!sp_is_file(path)) return sp_error(SP_NOT_FOUND, "there is no folder %s", path);
  return sp_error(SP_INVALID_ARGUMENT,
                  "%s is a file; give the folder of a SavedModel, or a folder of versions", path);
}

static sp_status *configure_one_model(const sv_command_line *given, sp_arena *arena,
                                      sv_models_options *options) {
  sv_config *config = SP_NEW(arena, sv_config, 1);
  if (!config) return sp_out_of_memory();
  options->config = config;
  if (!given->model)
    return sv_config_of_one(given->model_name ? given->model_name : "default",
                            given->model_base_path, options->urls, arena, config);
  SP_TRY(sv_config_of_one(given->model_name, given->model, options->urls, arena, config));
  return check_typed_model(config->models->base_path);
}

// ---- Files ----

static sp_status *read_message(const ProtobufCMessageDescriptor *descriptor, const char *path,
                               sp_arena *arena, void *out) {
  sp_bytes text;
  SP_TRY(sv_read_text_file(path, arena, &text));
  return sp_annotate(sv_parse_text(descriptor, text, arena, out), "%s", path);
}

static void override(int64_t *number, const Sv__Int64Value *given) {
  if (given) *number = given->value;
}

static sp_status *read_batching(const char *path, sp_arena *arena, sv_scheduler_options *options) {
  sv_batching *batching = SP_NEW(arena, sv_batching, 1);
  if (!batching) return sp_out_of_memory();
  *batching = sv_default_batching();
  options->batching = batching;
  if (!path) return NULL;

  Sv__BatchingParameters *file;
  SP_TRY(read_message(&sv__batching_parameters__descriptor, path, arena, &file));
  override(&batching->max_batch_size, file->max_batch_size);
  override(&batching->batch_timeout_micros, file->batch_timeout_micros);
  override(&batching->max_enqueued_batches, file->max_enqueued_batches);
  override(&batching->num_batch_threads, file->num_batch_threads);
  override(&batching->max_execution_batch_size, file->max_execution_batch_size);
  if (file->enable_large_batch_splitting)
    batching->enable_large_batch_splitting = file->enable_large_batch_splitting->value;
  batching->pad_variable_length_inputs = file->pad_variable_length_inputs;
  batching->allowed_batch_size_count = file->n_allowed_batch_sizes;
  batching->allowed_batch_sizes = file->allowed_batch_sizes;
  return NULL;
}

static sp_status *read_monitoring(const char *path, sp_arena *arena, sv_rest_options *options) {
  Sv__MonitoringConfig *file;
  SP_TRY(read_message(&sv__monitoring_config__descriptor, path, arena, &file));
  const Sv__MonitoringConfig__PrometheusConfig *prometheus = file->prometheus_config;
  bool is_enabled = prometheus && prometheus->enable;
  if (!is_enabled) options->metrics_path = "";
  if (!is_enabled || !*prometheus->path) return NULL;
  options->metrics_path = prometheus->path;
  if (*prometheus->path == '/') return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "%s: the path '%s' must begin with a slash", path,
                  prometheus->path);
}

sp_status *sv_options_from_files(const sv_command_line *given, sp_arena *arena,
                                 sv_options *options) {
  SP_TRY(map_urls(&given->path_mappings, arena, &options->models));
  SP_TRY(sp_add_real_folders(options->models.urls, "readable", given->readable_folders.items,
                             given->readable_folders.count, arena,
                             &options->models.readable_folders));
  if (!given->model_config_file) SP_TRY(configure_one_model(given, arena, &options->models));
  if (given->enable_batching)
    SP_TRY(read_batching(given->batching_parameters_file, arena, &options->scheduler));
  if (given->monitoring_config_file)
    SP_TRY(read_monitoring(given->monitoring_config_file, arena, &options->rest));
  return NULL;
}
