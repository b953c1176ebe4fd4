// The loading thread: it polls the list of models and their folders.
#include <stdlib.h>

#include "base/clock.h"
#include "models/log.h"
#include "models/state.h"
#include "models/text_file.h"
#include "tensor/tensor.h"

enum { NANOSECONDS = 1000000000 };

// ---- The list of models ----

static sp_status *adopt(sv_models *models, sv_config config) {
  sv_registry *registry = &models->registry;
  sv_prune_entries(registry);
  for (size_t i = 0; i < config.model_count; i++)
    if (!sv_ensure_entry(registry, config.models[i].name)) return sp_out_of_memory();
  for (size_t i = 0; i < registry->entries.count; i++)
    ((sv_entry *)registry->entries.items[i])->config = NULL;
  for (size_t i = 0; i < config.model_count; i++)
    sv_find_entry(registry, sp_bytes_of(config.models[i].name))->config = &config.models[i];
  models->config = config;
  return NULL;
}

// Once it has adopted a new list, *arena holds the old one.
static sp_status *read_config_into(sv_models *models, sp_arena *arena, bool *changed) {
  const char *path = models->options.config_file;
  sp_bytes text;
  SP_TRY(sv_read_text_file(path, arena, &text));
  if (models->config_text.data && sp_bytes_equal(text, models->config_text)) return NULL;
  sv_config config;
  SP_TRY(sp_annotate(sv_config_parse(text, models->options.urls, arena, &config), "%s", path));
  SP_TRY(adopt(models, config));

  sp_arena old = models->config_arena;
  models->config_arena = *arena;
  models->config_text = text;
  *arena = old;
  *changed = true;
  return NULL;
}

// A failure leaves the list as it was.
static sp_status *read_config(sv_models *models, bool *changed) {
  sp_arena arena = {0};
  sp_status *status = read_config_into(models, &arena, changed);
  sp_arena_free(&arena);
  return status;
}

static bool poll_config(sv_models *models) {
  bool changed = false;
  sv_log_if_new(&models->config_trouble,
                sp_annotate(read_config(models, &changed), "keeping the models as they are"));
  if (changed) sv_log(SP_OK, "%s has changed", models->options.config_file);
  return changed;
}

sp_status *sv_models_create(const sv_models_options *options, sv_models **out) {
  sv_models *models = calloc(1, sizeof *models);
  if (!models) return sp_out_of_memory();
  models->options = *options;
  sv_registry_init(&models->registry);
  sp_cancel_init(&models->stopping, NULL);
  sp_status *status =
      options->config_file ? read_config(models, &(bool){false}) : adopt(models, *options->config);
  if (status) sv_models_free(models);
  else *out = models;
  return status;
}

void sv_models_free(sv_models *models) {
  if (!models) return;
  sv_registry_destroy(&models->registry);
  sp_cancel_destroy(&models->stopping);
  sp_arena_free(&models->config_arena);
  sp_status_free(models->config_trouble);
  free(models);
}

// ---- Starting ----

static bool may_yet_load(const sv_models *models, const sv_entry *entry) {
  return models->options.poll_seconds && entry->config->policy != SV_ITSELF;
}

static sp_status *check_start(sv_models *models, bool *all_serve) {
  const sv_table *entries = &models->registry.entries;
  *all_serve = true;
  for (size_t i = 0; i < entries->count; i++) {
    const sv_entry *entry = entries->items[i];
    if (!entry->config) continue;
    if (entry->latest_serving && entry->label_trouble)
      return sp_error(SP_FAILED_PRECONDITION, "a label of %s has no version", entry->name);
    if (entry->latest_serving) continue;
    if (!may_yet_load(models, entry))
      return sp_error(SP_FAILED_PRECONDITION, "no version of %s could be loaded", entry->name);
    if (!models->has_polled) sv_log(SP_OK, "waiting for a version of %s", entry->name);
    *all_serve = false;
  }
  return NULL;
}

// ---- Polling ----

bool sv_wait_until(sv_models *models, int64_t time) {
  sv_registry *registry = &models->registry;
  struct timespec until = {time / NANOSECONDS, time % NANOSECONDS};
  while (!sp_is_cancelled(&models->stopping) && sp_now() < time) {
    pthread_mutex_lock(&registry->lock);
    if (!registry->unused && !sp_is_cancelled(&models->stopping))
      pthread_cond_timedwait(&registry->changed, &registry->lock, &until);
    pthread_mutex_unlock(&registry->lock);
    sv_unload_unused(registry);
  }
  return !sp_is_cancelled(&models->stopping);
}

void sv_models_stop(sv_models *models) {
  sp_cancel_request(&models->stopping);
  pthread_mutex_lock(&models->registry.lock);
  pthread_cond_broadcast(&models->registry.changed);
  pthread_mutex_unlock(&models->registry.lock);
}

static sp_status *poll_folders(sv_models *models) {
  const sv_table *entries = &models->registry.entries;
  for (size_t i = 0; i < entries->count; i++) sv_update_model(models, entries->items[i]);
  if (atomic_load(&models->has_started) || sp_is_cancelled(&models->stopping)) return NULL;

  bool all_serve;
  SP_TRY(check_start(models, &all_serve));
  models->has_polled = true;
  atomic_store(&models->has_started, all_serve);
  if (all_serve) sv_log(SP_OK, "ready");
  return NULL;
}

static int64_t after(int64_t seconds) {
  return seconds ? sp_now() + seconds * NANOSECONDS : INT64_MAX;
}

sp_status *sv_models_run(sv_models *models) {
  const sv_models_options *options = &models->options;
  int64_t folders_due = 0;
  int64_t config_due = after(options->config_file ? options->config_poll_seconds : 0);
  while (sv_wait_until(models, folders_due < config_due ? folders_due : config_due)) {
    if (sp_now() >= config_due) {
      if (poll_config(models)) folders_due = 0;
      config_due = after(options->config_poll_seconds);
    }
    if (sp_now() >= folders_due) {
      SP_TRY(poll_folders(models));
      folders_due = after(options->poll_seconds);
    }
  }
  return NULL;
}
