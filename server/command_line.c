#include "command_line.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"
#include "base/words.h"
#include "cli/common/common_flags.h"
#include "cli/common/report.h"
#include "server/default_limits.h"

// ---- Flags of TensorFlow Serving's that mean nothing here ----

static const char *const ignored[] = {
    "enable_per_model_batching_parameters",
    "enable_profiler",
    "enable_signature_method_name_check",
    "flush_filesystem_caches",
    "grpc_channel_arguments",
    "grpc_max_threads",
    "mixed_precision",
    "num_load_threads",
    "num_tflite_interpreters_per_pool",
    "num_tflite_pools",
    "num_unload_threads",
    "per_process_gpu_memory_fraction",
    "platform_config_file",
    "prefer_tflite_model",
    "remove_unused_fields_from_bundle_metagraph",
    "rest_api_num_threads",
    "skip_initialize_tpu",
    "tensorflow_inter_op_parallelism",
    "tensorflow_intra_op_parallelism",
    "tensorflow_session_config_file",
    "tensorflow_session_parallelism",
    "thread_pool_factory_config_file",
    "xla_cpu_compilation_enabled",
    "xla_gpu_compilation_enabled",
};

static const struct {
  const char *name, *reason;
} refused[] = {
    {"ssl_config_file", "softpod has no TLS; put a proxy that has it in front"},
    {"use_alts_credentials", "softpod checks no credentials; put a proxy that does in front"},
    {"grpc_socket_path", "softpod listens only on TCP; use --port"},
};

// ---- The table ----

// What each of the switches was given.
typedef struct {
  const char *batching, *warm_up, *labels, *cors, *tensor_content, *health, *version;
} switch_values;

enum { MOST_FLAGS = 56 };
typedef struct {
  flag items[MOST_FLAGS];
} flag_table;

#define SWITCH(where) .value_name = "true|false", .text = (where), .implied = "true"

static flag_table flags_of(sv_command_line *c, switch_values *s) {
  return (flag_table){{
      FLAG_GROUP("Models"),
      {"model_name", "NAME", "the model's name in requests", .text = &c->model_name},
      {"model_base_path", "DIR", "a folder of versions", .text = &c->model_base_path},
      {"model_config_file", "FILE", "several models, with policies and labels",
       .text = &c->model_config_file},
      TAGS_FLAG(&c->saved_model_tags),
      {"saved_model_tags", "A,B", "the same as --tags", .text = &c->saved_model_tags},
      MAP_PATH_FLAG(&c->path_mappings),
      {"allow-read", "DIR", "let models read there too; repeatable", .list = &c->readable_folders},

      FLAG_GROUP("Listening"),
      {"host", "ADDRESS", "where (default: 127.0.0.1); 0.0.0.0 is everywhere", .text = &c->host},
      {"port", "PORT", "for gRPC (default: 8500); 0 is off, 'any' a free one", .text = &c->port},
      {"rest_api_port", "PORT", "for REST (default: 8501 with MODEL, else off)",
       .text = &c->rest_api_port},
      {"rest_api_timeout_in_ms", "MS", "the deadline of a REST call (default: 30000)",
       .number = &c->rest_timeout_ms, 0, INT32_MAX},
      {"rest_api_enable_cors_support", .help = "let pages from any site call it", SWITCH(&s->cors)},
      {"enable_serialization_as_tensor_content", .help = "gRPC replies with raw bytes",
       SWITCH(&s->tensor_content)},
      {"monitoring_config_file", "FILE", "where Prometheus finds the metrics",
       .text = &c->monitoring_config_file},

      FLAG_GROUP("The TPU system"),
      CORES_FLAG(&c->cores, "8"),
      THREADS_FLAG(&c->threads),
      ENGINE_FLAG(&c->engine),
      PRECISION_FLAG(&c->precision),

      FLAG_GROUP("Batching"),
      {"enable_batching", .help = "run concurrent requests together", SWITCH(&s->batching)},
      {"batching_parameters_file", "FILE", "the sizes and timeout of batches",
       .text = &c->batching_parameters_file},

      FLAG_GROUP("Versions"),
      {"file_system_poll_wait_seconds", "S",
       "how often to look for versions (default: 1); 0 is once", .number = &c->poll_seconds, 0,
       INT32_MAX},
      {"model_config_file_poll_wait_seconds", "S",
       "how often to reread that file (default: 0, never)", .number = &c->config_poll_seconds, 0,
       INT32_MAX},
      {"allow_version_labels_for_unavailable_models",
       .help = "a new label may name a version that does not serve", SWITCH(&s->labels)},
      {"load_timeout_ms", "MS", "for a version's restore and init op (default: 900000)",
       .number = &c->load_timeout_ms, 1, INT32_MAX},
      {"enable_model_warmup", .help = "compile before a version serves (default: true)",
       SWITCH(&s->warm_up)},
      {"num_request_iterations_for_warmup", "N", "runs of each warm-up request (default: 1)",
       .number = &c->warm_up_iterations, 0, INT32_MAX},
      {"warmup_timeout_ms", "MS", "how long one may take (default: 300000)",
       .number = &c->warm_up_timeout_ms, 1, INT32_MAX},
      {"max_num_load_retries", "N", "further attempts on unchanged files (default: 5)",
       .number = &c->retries, 0, INT32_MAX},
      {"load_retry_interval_micros", "US", "the time between them (default: 60000000)",
       .number = &c->retry_microseconds, 0, INT64_MAX / 4000},

      FLAG_GROUP("Limits"),
      MEMORY_LIMIT_FLAG(&c->memory_limit),
      {"max_connections", "N", "for each port (default: 4096)", .number = &c->max_connections, 1,
       INT32_MAX},
      {"max_body_bytes", "N", "of one request (default: 128 MiB)", .number = &c->max_body_bytes, 1,
       INT32_MAX},
      {"max_buffered_bytes", "N", "of all requests on a port (default: 1 GiB)",
       .number = &c->max_buffered_bytes, 1, INT64_MAX / 4},
      {"max_queued_calls", "N", "for each model (default: 256)", .number = &c->max_queued_calls, 1,
       INT32_MAX},
      {"client_timeout_ms", "MS", "how long a slow client may take (default: 60000)",
       .number = &c->client_timeout_ms, 1, INT32_MAX},
      {"drain_seconds", "S", "how long requests may go on after SIGTERM (default: 30)",
       .number = &c->drain_seconds, 0, INT32_MAX},

      FLAG_GROUP("Others of TensorFlow Serving's"),
      {"enable_grpc_healthcheck_service", .help = "no effect: that service is always on",
       SWITCH(&s->health)},
      {"version", .help = "print softpod's version, and exit", SWITCH(&s->version)},
  }};
}

static void print_ignored_flags(void) {
  enum { WIDTH = 80 };
  putchar('\n');
  int column = printf("These flags of TensorFlow Serving's are accepted, and ignored:");
  for (int i = 0; i < SP_LENGTH(ignored); i++) {
    bool fits = column + (int)(strlen(" --,") + strlen(ignored[i])) <= WIDTH;
    putchar(fits ? ' ' : '\n');
    column = (fits ? column + 1 : 0) +
             printf("--%s%c", ignored[i], i + 1 < SP_LENGTH(ignored) ? ',' : '.');
  }
  putchar('\n');
}

void sv_print_usage(void) {
  puts("Usage: softpod serve MODEL [flags]\n"
       "       softpod serve --model_name=NAME --model_base_path=DIR [flags]\n"
       "       softpod serve --model_config_file=FILE [flags]\n\n"
       "Serves SavedModels to TensorFlow Serving's REST and gRPC clients. MODEL is a\n"
       "SavedModel, or a folder with one for each version.");
  flag_table flags = flags_of(&(sv_command_line){0}, &(switch_values){0});
  flags_print(flags.items);
  print_ignored_flags();
  puts("\nExamples:\n"
       "  softpod serve saved_model\n"
       "  softpod serve --model_name=cnn --model_base_path=models --rest_api_port=8501");
}

// ---- Spellings ----

static bool is_true(const char *word) { return !strcasecmp(word, "true") || !strcmp(word, "1"); }
static bool is_false(const char *word) { return !strcasecmp(word, "false") || !strcmp(word, "0"); }

static const flag *find_flag(const flag *flags, const char *word) {
  while (flags->name && !flag_is_named_by(flags->name, word)) flags++;
  return flags->name ? flags : NULL;
}

static bool is_foreign(const char *word) {
  for (int i = 0; i < SP_LENGTH(ignored); i++)
    if (flag_is_named_by(ignored[i], word)) return true;
  for (int i = 0; i < SP_LENGTH(refused); i++)
    if (flag_is_named_by(refused[i].name, word)) return true;
  return false;
}

static bool pass_over(const char *word, const char *value) {
  if (value && (!*value || is_false(value))) return true;
  for (int i = 0; i < SP_LENGTH(refused); i++)
    if (flag_is_named_by(refused[i].name, word))
      return FAIL_USAGE("--%s is not supported: %s", refused[i].name, refused[i].reason);
  report(SP_OK, "ignoring %.*s, which has no meaning for softpod", (int)strcspn(word, "="), word);
  return true;
}

// The next word, if it is the value of the flag before it.
static const char *take_value(char *const **words, bool only_truth) {
  const char *next = **words;
  if (!next || !strncmp(next, "--", 2)) return NULL;
  if (only_truth && !is_true(next) && !is_false(next)) return NULL;
  ++*words;
  return next;
}

static bool is_foreign_switch(const char *word) {
  static const char *const starts[] = {"--enable", "--flush", "--prefer", "--remove",
                                       "--skip",   "--use",   "--xla"};
  for (int i = 0; i < SP_LENGTH(starts); i++)
    if (sp_starts_with(word, starts[i])) return true;
  return false;
}

// Leaves the words that flags_parse knows. A launch script writes "--flag=" for a flag that it does
// not mean, and may put a space before a switch's value.
static bool respell(const flag *flags, char *const *words, sp_arena *arena, char **out) {
  while (*words && strcmp(*words, "--") != 0) {
    char *word = *words++;
    const char *equals = strchr(word, '=');
    const flag *known = find_flag(flags, word);
    if (is_foreign(word)) {
      if (!pass_over(word, equals ? equals + 1 : take_value(&words, is_foreign_switch(word))))
        return false;
    } else if (known && known->implied && !equals) {
      const char *value = take_value(&words, true);
      *out = sp_arena_format(arena, "%s=%s", word, value ? value : known->implied);
      if (!*out++) return FAIL_NO_MEMORY();
    } else if (!known || !known->text || known->implied || !equals || equals[1]) {
      *out++ = word;
    }
  }
  while (*words) *out++ = *words++;
  return true;
}

static bool check_switches(const flag *flags) {
  for (const flag *f = flags; f->name; f++)
    if (f->implied && !is_true(*f->text) && !is_false(*f->text))
      return FAIL_USAGE("--%s takes true or false, not '%s'", f->name, *f->text);
  return true;
}

static bool parse(const flag *flags, char *const *words, sp_arena *arena, sv_command_line *out) {
  size_t count = 0;
  while (words[count]) count++;
  char **respelt = SP_NEW(arena, char *, count + 1);
  if (!respelt) return FAIL_NO_MEMORY();
  name_list operands = {0};
  bool ok = respell(flags, words, arena, respelt) && flags_parse(flags, respelt, &operands) &&
            check_switches(flags);
  if (ok && operands.count > 1)
    ok = FAIL_USAGE("'%s' would be a second MODEL; list several in a --model_config_file",
                    operands.items[1]);
  if (ok && operands.count) out->model = operands.items[0];
  free(operands.items);
  bool is_held = sp_arena_defer(arena, free, out->path_mappings.items);
  is_held &= sp_arena_defer(arena, free, out->readable_folders.items);
  return (is_held || FAIL_NO_MEMORY()) && ok;
}

bool sv_parse_command_line(char *const *words, sp_arena *arena, sv_command_line *out) {
  *out = (sv_command_line){.poll_seconds = SV_POLL_SECONDS,
                           .retries = SV_LOAD_RETRIES,
                           .retry_microseconds = SV_LOAD_RETRY_MICROSECONDS,
                           .rest_timeout_ms = SV_REST_CALL_TIMEOUT_MS,
                           .load_timeout_ms = SV_LOAD_TIMEOUT_MS,
                           .warm_up_timeout_ms = SV_WARMUP_TIMEOUT_MS,
                           .drain_seconds = SV_DRAIN_SECONDS};
  switch_values s = {"false", .warm_up = "true", "false", "false", "false", "false", "false"};
  flag_table flags = flags_of(out, &s);
  if (!parse(flags.items, words, arena, out)) return false;
  out->enable_batching = is_true(s.batching);
  out->enable_model_warmup = is_true(s.warm_up);
  out->allow_labels_for_unavailable = is_true(s.labels);
  out->enable_cors = is_true(s.cors);
  out->uses_tensor_content = is_true(s.tensor_content);
  out->version = is_true(s.version);
  return true;
}
