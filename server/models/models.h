// The life of models: which versions should serve, and loading, swapping and unloading them. This
// folder also implements service.h's sv_find_version, sv_model_status, sv_model_metadata and
// sv_is_ready.
#pragma once

#include "models/config.h"
#include "scheduling/scheduler.h"

typedef struct sv_models sv_models;

// All that it points to outlives the models.
typedef struct sv_models_options {
  sv_scheduler *scheduler;
  sp_session_options session;    // For every version, which is also confined to its folder.
  const sp_path_map *urls;       // For base paths.
  sp_path_list readable_folders; // Real paths, where every version may read as well.
  const char *tags;              // NULL picks the TPU meta graph, if there is one.
  int64_t load_timeout_ms;
  bool warm_up;
  int64_t warm_up_iterations, warm_up_timeout_ms;
  bool allow_labels_for_unavailable;
  // A version that fails is tried again when its files change, and this often if they do not.
  int64_t retries, retry_microseconds;

  // Either the models to serve, or a file that lists them.
  const sv_config *config;
  const char *config_file;
  // How long to wait before looking again at the base folders and at the file; 0 is for ever.
  int64_t poll_seconds, config_poll_seconds;
} sv_models_options;

// Reads the list of models and loads none.
SP_MUST_USE sp_status *sv_models_create(const sv_models_options *options, sv_models **out);
// Loads, swaps and unloads versions on this thread, until sv_models_stop. It fails only before the
// server is first ready, when it finds that it never will be.
SP_MUST_USE sp_status *sv_models_run(sv_models *models);
// Abandons any loading, and makes sv_is_ready false. The versions go on serving.
void sv_models_stop(sv_models *models);
// For when nobody holds a version. Accepts NULL.
void sv_models_free(sv_models *models);
