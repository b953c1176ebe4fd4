// The flags of `softpod serve`, as they were typed. Most are tensorflow_model_server's.
#pragma once

#include "base/arena.h"
#include "cli/common/names.h"

// Text is NULL where the flag is absent.
typedef struct sv_command_line {
  const char *model; // The operand.
  const char *model_name, *model_base_path, *model_config_file, *saved_model_tags;
  const char *host, *port, *rest_api_port, *engine, *precision;
  const char *batching_parameters_file, *monitoring_config_file;
  name_list path_mappings, readable_folders;
  size_t memory_limit;
  bool enable_batching, enable_model_warmup, allow_labels_for_unavailable, enable_cors;
  bool uses_tensor_content, version;
  int64_t cores, threads;
  int64_t poll_seconds, config_poll_seconds, retries, retry_microseconds, warm_up_iterations;
  int64_t rest_timeout_ms, client_timeout_ms, load_timeout_ms, warm_up_timeout_ms, drain_seconds;
  int64_t max_connections, max_body_bytes, max_buffered_bytes, max_queued_calls;
} sv_command_line;

// `words` ends with NULL. *out refers to them and to `arena`. If it is false, it has said why.
bool sv_parse_command_line(char *const *words, sp_arena *arena, sv_command_line *out);
void sv_print_usage(void);
