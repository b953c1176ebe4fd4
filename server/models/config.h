// Which models to serve, and which of their versions.
#pragma once

#include "io/path.h"

typedef enum sv_policy {
  SV_LATEST,
  SV_ALL,
  SV_SPECIFIC,
  SV_ITSELF, // The base path is a SavedModel, which serves as version 1.
} sv_policy;

typedef struct sv_label {
  const char *name;
  int64_t number;
} sv_label;

typedef struct sv_model_config {
  const char *name, *base_path; // The path is local.
  sv_policy policy;
  size_t count;           // Of the latest versions, or of `numbers`.
  const int64_t *numbers; // For SV_SPECIFIC and SV_ITSELF: distinct, in falling order.
  size_t label_count;
  const sv_label *labels; // Sorted by name.
} sv_model_config;

typedef struct sv_config {
  size_t model_count;
  const sv_model_config *models; // Sorted by name.
} sv_config;

// Reads a ModelServerConfig in the text format. *out lives in `arena`.
SP_MUST_USE sp_status *sv_config_parse(sp_bytes text, const sp_path_map *urls, sp_arena *arena,
                                       sv_config *out);
// The latest version under `path`, or `path` itself if it is a SavedModel. A NULL `name` means that
// of the folder, or for a version's folder that of the one above.
SP_MUST_USE sp_status *sv_config_of_one(const char *name, const char *path, const sp_path_map *urls,
                                        sp_arena *arena, sv_config *out);
