#include "models/registry.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/words.h"
#include "models/log.h"
#include "server/default_limits.h"
#include "tensor/tensor.h"

// ---- Tables ----

typedef int comparison(const void *key, const void *item);

// The place of the first item that is not before `key`.
static size_t place_of(const sv_table *table, const void *key, comparison *compare) {
  size_t low = 0, high = table->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (compare(key, table->items[middle]) > 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

static void *find(const sv_table *table, const void *key, comparison *compare) {
  size_t place = place_of(table, key, compare);
  return place < table->count && !compare(key, table->items[place]) ? table->items[place] : NULL;
}

static bool make_room(sv_table *table) {
  if (table->count < table->capacity) return true;
  size_t capacity = 2 * table->capacity + 4;
  void **items = reallocarray(table->items, capacity, sizeof *items);
  if (items) *table = (sv_table){items, table->count, capacity};
  return items;
}

static bool insert(sv_registry *registry, sv_table *table, const void *key, comparison *compare,
                   void *item) {
  size_t place = place_of(table, key, compare);
  pthread_mutex_lock(&registry->lock);
  bool fits = make_room(table);
  if (fits) {
    memmove(table->items + place + 1, table->items + place, (table->count++ - place) * sizeof item);
    table->items[place] = item;
  }
  pthread_mutex_unlock(&registry->lock);
  return fits;
}

static int compare_entry(const void *name, const void *entry) {
  return sp_bytes_order(*(const sp_bytes *)name, sp_bytes_of(((const sv_entry *)entry)->name));
}

static int compare_label(const void *name, const void *label) {
  return sp_bytes_order(*(const sp_bytes *)name, sp_bytes_of(((const sv_label *)label)->name));
}

static int compare_slot(const void *number, const void *slot) {
  int64_t a = *(const int64_t *)number, b = ((const sv_slot *)slot)->number;
  return (a < b) - (a > b);
}

sv_entry *sv_find_entry(const sv_registry *registry, sp_bytes name) {
  return find(&registry->entries, &name, compare_entry);
}

sv_slot *sv_find_slot(const sv_entry *entry, int64_t number) {
  return find(&entry->slots, &number, compare_slot);
}

const sv_label *sv_find_label(const sv_entry *entry, sp_bytes name) {
  if (!entry->label_count) return NULL;
  return bsearch(&name, entry->labels, entry->label_count, sizeof(sv_label), compare_label);
}

// ---- Adding and forgetting ----

static void free_slot(sv_slot *slot) {
  sp_status_free(slot->failure);
  free(slot);
}

static void free_entry(sv_entry *entry) {
  for (size_t i = 0; i < entry->slots.count; i++) free_slot(entry->slots.items[i]);
  free(entry->slots.items);
  sp_arena_free(&entry->label_arena);
  sp_status_free(entry->folder_trouble);
  sp_status_free(entry->label_trouble);
  free(entry->name);
  free(entry);
}

sv_entry *sv_ensure_entry(sv_registry *registry, const char *name) {
  sp_bytes key = {name, strlen(name)};
  sv_entry *entry = sv_find_entry(registry, key);
  if (entry) return entry;
  entry = calloc(1, sizeof *entry);
  if (!entry) return NULL;
  entry->name = strdup(name);
  if (entry->name && insert(registry, &registry->entries, &key, compare_entry, entry)) return entry;
  free_entry(entry);
  return NULL;
}

sv_slot *sv_ensure_slot(sv_registry *registry, sv_entry *entry, int64_t number) {
  sv_slot *slot = sv_find_slot(entry, number);
  if (slot) return slot;
  slot = malloc(sizeof *slot);
  if (!slot) return NULL;
  *slot = (sv_slot){.number = number, .entry = entry};
  if (insert(registry, &entry->slots, &number, compare_slot, slot)) return slot;
  free_slot(slot);
  return NULL;
}

static bool is_empty(const sv_slot *slot) { return !slot->serving && !slot->unloading; }

void sv_prune_slots(sv_registry *registry, sv_entry *entry) {
  sv_table *slots = &entry->slots;
  pthread_mutex_lock(&registry->lock);
  size_t kept = 0, ended = 0;
  for (size_t i = 0; i < slots->count; i++) {
    sv_slot *slot = slots->items[i];
    bool is_over = is_empty(slot) && !slot->is_chosen;
    if (is_over && (!slot->was_tried || ++ended > SV_MAX_ENDED_VERSIONS)) free_slot(slot);
    else slots->items[kept++] = slot;
  }
  slots->count = kept;
  pthread_mutex_unlock(&registry->lock);
}

static bool is_in_use(const sv_entry *entry) {
  for (size_t i = 0; i < entry->slots.count; i++)
    if (!is_empty(entry->slots.items[i])) return true;
  return entry->config;
}

void sv_prune_entries(sv_registry *registry) {
  sv_table *entries = &registry->entries;
  pthread_mutex_lock(&registry->lock);
  size_t kept = 0;
  for (size_t i = 0; i < entries->count; i++) {
    if (is_in_use(entries->items[i])) entries->items[kept++] = entries->items[i];
    else free_entry(entries->items[i]);
  }
  entries->count = kept;
  pthread_mutex_unlock(&registry->lock);
}

// ---- Changes of state ----

void sv_begin_loading(sv_registry *registry, sv_slot *slot) {
  pthread_mutex_lock(&registry->lock);
  slot->is_loading = true;
  pthread_mutex_unlock(&registry->lock);
}

void sv_end_loading(sv_registry *registry, sv_slot *slot, sp_status *failure) {
  sp_status *before = slot->failure;
  pthread_mutex_lock(&registry->lock);
  slot->is_loading = false;
  slot->was_tried = true;
  slot->failure = failure;
  pthread_mutex_unlock(&registry->lock);
  sp_status_free(before);
}

static sv_slot *latest_serving_from(const sv_entry *entry, int64_t number) {
  for (size_t i = place_of(&entry->slots, &number, compare_slot); i < entry->slots.count; i++) {
    sv_slot *slot = entry->slots.items[i];
    if (slot->serving) return slot;
  }
  return NULL;
}

void sv_serve(sv_registry *registry, sv_slot *slot, sv_loaded *loaded) {
  sv_entry *entry = slot->entry;
  sv_loaded *before = slot->serving;
  if (loaded) {
    loaded->registry = registry;
    loaded->slot = slot;
  }
  pthread_mutex_lock(&registry->lock);
  slot->serving = loaded;
  if (before) slot->unloading++;
  if (!entry->latest_serving || slot->number >= entry->latest_serving->number)
    entry->latest_serving = latest_serving_from(entry, slot->number);
  pthread_mutex_unlock(&registry->lock);
  if (before) sv_version_release(before->version);
}

void sv_set_labels(sv_registry *registry, sv_entry *entry, const sv_label *labels, size_t count,
                   sp_arena arena) {
  sp_arena before = entry->label_arena;
  pthread_mutex_lock(&registry->lock);
  entry->labels = labels;
  entry->label_count = count;
  entry->label_arena = arena;
  pthread_mutex_unlock(&registry->lock);
  sp_arena_free(&before);
}

// ---- Unloading ----

void sv_note_unused(void *context) {
  sv_loaded *loaded = context;
  sv_registry *registry = loaded->registry;
  pthread_mutex_lock(&registry->lock);
  loaded->next_unused = registry->unused;
  registry->unused = loaded;
  pthread_cond_broadcast(&registry->changed);
  pthread_mutex_unlock(&registry->lock);
}

static sv_loaded *take_unused(sv_registry *registry) {
  pthread_mutex_lock(&registry->lock);
  sv_loaded *loaded = registry->unused;
  if (loaded) registry->unused = loaded->next_unused;
  pthread_mutex_unlock(&registry->lock);
  return loaded;
}

void sv_unload_unused(sv_registry *registry) {
  for (sv_loaded *loaded; (loaded = take_unused(registry));) {
    sv_slot *slot = loaded->slot;
    sv_unload(loaded);
    sv_log(SP_OK, "unloaded version %" PRId64 " of %s", slot->number, slot->entry->name);
    pthread_mutex_lock(&registry->lock);
    slot->unloading--;
    pthread_mutex_unlock(&registry->lock);
  }
}

void sv_registry_init(sv_registry *registry) {
  *registry = (sv_registry){.lock = PTHREAD_MUTEX_INITIALIZER};
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&registry->changed, &attributes);
  pthread_condattr_destroy(&attributes);
}

void sv_registry_destroy(sv_registry *registry) {
  sv_unload_unused(registry);
  for (size_t i = 0; i < registry->entries.count; i++) {
    sv_entry *entry = registry->entries.items[i];
    for (size_t k = 0; k < entry->slots.count; k++) {
      const sv_slot *slot = entry->slots.items[k];
      if (slot->serving) sv_unload(slot->serving);
    }
    free_entry(entry);
  }
  free(registry->entries.items);
  pthread_cond_destroy(&registry->changed);
  pthread_mutex_destroy(&registry->lock);
}
