// Turns one version's folder into a version that is ready for requests.
#pragma once

#include "models/models.h"

typedef struct sv_loaded {
  sv_version *version; // Its context is this struct.
  const char *folder;  // As it was given.
  sp_bytes signatures; // A serialised SignatureDefMap.

  // For whoever loaded it.
  struct sv_registry *registry;
  struct sv_slot *slot;
  struct sv_loaded *next_unused;

  sp_model *model;
  sp_arena arena;
} sv_loaded;

// The session may read only `folder`, and has its own copy of the checkpoint. `on_unused` receives
// *out when the one reference that this gives, and every later one, has been released.
SP_MUST_USE sp_status *sv_load(const sv_models_options *options, const char *name, int64_t number,
                               const char *folder, void (*on_unused)(void *loaded),
                               sp_cancel *cancel, sv_loaded **out);
// For a version that nobody else holds. It gives the memory back to the system.
void sv_unload(sv_loaded *loaded);
