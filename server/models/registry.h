// The table of models and their versions, in which requests look them up.
//
// Only the loading thread changes it, under the lock, and so that thread reads it without the lock.
// Members marked "private" are that thread's alone.
#pragma once

#include <pthread.h>

#include "models/load.h"

// One version number of a model, whatever has become of it.
typedef struct sv_slot {
  int64_t number;
  struct sv_entry *entry;
  sv_loaded *serving; // The registry holds a reference to its version.
  int unloading;      // How many that served here are still held by requests.
  bool is_loading, was_tried;
  sp_status *failure; // Of the last attempt.

  // Private.
  bool is_chosen;
  uint64_t failed_files; // Their fingerprint.
  int64_t retries, retry_time;
} sv_slot;

// Pointers, sorted so that they can be searched by halves.
typedef struct sv_table {
  void **items;
  size_t count, capacity;
} sv_table;

typedef struct sv_entry {
  char *name;
  sv_table slots; // The latest first.
  sv_slot *latest_serving;
  size_t label_count;
  const sv_label *labels; // Sorted by name.
  sp_arena label_arena;

  // Private.
  const sv_model_config *config; // NULL if the model is no longer listed.
  sp_status *folder_trouble, *label_trouble;
} sv_entry;

typedef struct sv_registry {
  pthread_mutex_t lock;
  pthread_cond_t changed; // Wakes the loading thread. It waits by sp_now().
  sv_table entries;       // By name.
  sv_loaded *unused;      // Any thread adds to these.
} sv_registry;

void sv_registry_init(sv_registry *registry);
// Unloads everything. Nobody else may hold a version.
void sv_registry_destroy(sv_registry *registry);

// NULL if there is none.
sv_entry *sv_find_entry(const sv_registry *registry, sp_bytes name);
sv_slot *sv_find_slot(const sv_entry *entry, int64_t number);
const sv_label *sv_find_label(const sv_entry *entry, sp_bytes name);

// ---- For the loading thread. Each takes the lock. ----

// These find or add. NULL when memory runs out.
sv_entry *sv_ensure_entry(sv_registry *registry, const char *name);
sv_slot *sv_ensure_slot(sv_registry *registry, sv_entry *entry, int64_t number);

void sv_begin_loading(sv_registry *registry, sv_slot *slot);
// Takes `failure`, which may be NULL.
void sv_end_loading(sv_registry *registry, sv_slot *slot, sp_status *failure);
// Puts `loaded`, or nothing, in place of what served. That is unloaded once its requests have
// ended.
void sv_serve(sv_registry *registry, sv_slot *slot, sv_loaded *loaded);
// Takes the arena that the labels live in.
void sv_set_labels(sv_registry *registry, sv_entry *entry, const sv_label *labels, size_t count,
                   sp_arena arena);

// The callback for sv_load. Any thread may call it.
void sv_note_unused(void *loaded);
void sv_unload_unused(sv_registry *registry);
// Forgets the oldest versions that have ended, beyond their limit, and those that never began.
void sv_prune_slots(sv_registry *registry, sv_entry *entry);
// Forgets the models that are not listed, and of which nothing is loaded.
void sv_prune_entries(sv_registry *registry);
