// What the files of this folder share.
#pragma once

#include "base/cancel.h"
#include "models/registry.h"

struct sv_models {
  sv_models_options options;
  sv_registry registry;
  sp_cancel stopping;
  atomic_bool has_started; // Every model has had a version that serves.

  // The rest is the loading thread's.
  bool has_polled;
  sv_config config;
  sp_bytes config_text;
  sp_arena config_arena;
  sp_status *config_trouble;
};

// Unloads versions as they fall out of use, until `time`, by sp_now(). False if it is time to stop.
bool sv_wait_until(sv_models *models, int64_t time);

// Loads the versions that the model's policy chooses, moves its labels, and retires the others.
// Failures are logged, and kept in the entry and its slots.
void sv_update_model(sv_models *models, sv_entry *entry);
