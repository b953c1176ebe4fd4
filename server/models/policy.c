// Brings one model into line with its policy. What serves is retired only after its replacement
// serves, so a request always finds a version.
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "models/folders.h"
#include "models/log.h"
#include "models/state.h"
#include "server/default_limits.h"
#include "tensor/tensor.h"

// ---- Loading ----

static sp_status *check_unchanged(const char *folder, uint64_t files) {
  uint64_t present;
  SP_TRY(sv_fingerprint(folder, &present));
  if (present == files) return NULL;
  return sp_error(SP_ABORTED, "the files in %s changed while they were read", folder);
}

// Whether the files keep this fingerprint for a moment. A copy that is under way seldom does.
static bool has_settled(sv_models *models, const char *folder, uint64_t files) {
  if (!models->has_polled || !models->options.poll_seconds) return true;
  if (!sv_wait_until(models, sp_now() + SV_SETTLE_MILLISECONDS * INT64_C(1000000))) return false;
  sp_status *change = check_unchanged(folder, files);
  bool is_same = !change;
  sp_status_free(change);
  return is_same;
}

static sp_status *load_unchanged(sv_models *models, const sv_slot *slot, const char *folder,
                                 uint64_t files, sv_loaded **out) {
  sv_loaded *loaded;
  SP_TRY(sv_load(&models->options, slot->entry->name, slot->number, folder, sv_note_unused,
                 &models->stopping, &loaded));
  sp_status *status = check_unchanged(folder, files);
  if (status) sv_unload(loaded);
  else *out = loaded;
  return status;
}

static void report_failure(sv_models *models, const sv_slot *slot, const sp_status *failure) {
  bool is_repeat =
      slot->retries && !strcmp(sp_status_message(failure), sp_status_message(slot->failure));
  if (is_repeat || sp_is_cancelled(&models->stopping)) return;
  sv_log(sp_status_code(failure), "cannot load version %" PRId64 " of %s: %s", slot->number,
         slot->entry->name, sp_status_message(failure));
}

static void load(sv_models *models, sv_slot *slot, const char *folder, uint64_t files) {
  int64_t start = sp_now();
  sv_begin_loading(&models->registry, slot);
  sv_loaded *loaded = NULL;
  sp_status *failure = load_unchanged(models, slot, folder, files, &loaded);
  if (failure) {
    slot->retries = slot->failure && slot->failed_files == files ? slot->retries + 1 : 0;
    slot->failed_files = files;
    slot->retry_time = sp_now() + models->options.retry_microseconds * 1000;
    report_failure(models, slot, failure);
  } else {
    sv_log(SP_OK, "loaded version %" PRId64 " of %s from %s in %.2f s", slot->number,
           slot->entry->name, folder, (double)(sp_now() - start) * 1e-9);
    sv_serve(&models->registry, slot, loaded);
  }
  sv_end_loading(&models->registry, slot, failure);
}

// A failure may also pass by itself, as a lack of memory does.
static bool is_worth_trying(const sv_models *models, const sv_slot *slot, uint64_t files) {
  if (!slot->failure || slot->failed_files != files) return true;
  return slot->retries < models->options.retries && sp_now() >= slot->retry_time;
}

// Until the next poll.
static void give_up(const sv_entry *entry, sv_version_folder folder, sp_status *failure) {
  sv_log(sp_status_code(failure), "cannot load version %" PRId64 " of %s: %s", folder.number,
         entry->name, sp_status_message(failure));
  sp_status_free(failure);
}

// Whether the version serves afterwards. One that serves from this folder is never read again.
static bool choose(sv_models *models, sv_entry *entry, sv_version_folder folder) {
  sv_slot *slot = sv_ensure_slot(&models->registry, entry, folder.number);
  if (!slot) {
    give_up(entry, folder, sp_out_of_memory());
    return false;
  }
  slot->is_chosen = true;
  if (slot->serving && !strcmp(slot->serving->folder, folder.path)) {
    if (slot->failure) sv_end_loading(&models->registry, slot, NULL);
    return true;
  }
  uint64_t files;
  sp_status *failure = sv_fingerprint(folder.path, &files);
  if (failure) give_up(entry, folder, failure);
  else if (is_worth_trying(models, slot, files) && has_settled(models, folder.path, files))
    load(models, slot, folder.path, files);
  return slot->serving;
}

// ---- Policies ----

// Both lists are in falling order. A version that has no folder is given one, to fail in.
static sp_status *keep_specific(const sv_model_config *config, sp_arena *arena,
                                sv_version_folders *folders) {
  sv_version_folders kept = {0};
  int next = 0;
  for (size_t i = 0; i < config->count; i++) {
    sv_version_folder wanted = {config->numbers[i]};
    while (next < folders->count && folders->items[next].number > wanted.number) next++;
    bool exists = next < folders->count && folders->items[next].number == wanted.number;
    wanted.path = exists ? folders->items[next].path
                         : sp_arena_format(arena, "%s/%" PRId64, config->base_path, wanted.number);
    if (!wanted.path || !SP_PUSH(arena, &kept, wanted)) return sp_out_of_memory();
  }
  *folders = kept;
  return NULL;
}

static sp_status *list_candidates(const sv_model_config *config, sp_arena *arena,
                                  sv_version_folders *out) {
  if (config->policy == SV_ITSELF) {
    sv_version_folder only = {config->numbers[0], config->base_path};
    return SP_PUSH(arena, out, only) ? NULL : sp_out_of_memory();
  }
  SP_TRY(sv_list_versions(config->base_path, arena, out));
  if (config->policy == SV_SPECIFIC) return keep_specific(config, arena, out);
  if (out->count) return NULL;
  return sp_error(SP_NOT_FOUND,
                  "%s holds no version; each is a SavedModel in a folder with a number for a name",
                  config->base_path);
}

// Chooses up to `most` versions above `number` that serve although their folders have gone.
// *cursor is a place among the slots.
static size_t keep_newer(sv_entry *entry, int64_t number, size_t most, size_t *cursor) {
  size_t kept = 0;
  for (; *cursor < entry->slots.count && kept < most; ++*cursor) {
    sv_slot *slot = entry->slots.items[*cursor];
    if (slot->number <= number) break;
    if (!slot->serving || slot->is_chosen) continue;
    slot->is_chosen = true;
    kept++;
  }
  return kept;
}

// Returns how many other versions go on serving, in place of those that cannot.
static size_t choose_versions(sv_models *models, sv_entry *entry, sv_version_folders candidates) {
  const sv_model_config *config = entry->config;
  size_t count = (size_t)candidates.count, wanted = count, serving = 0, cursor = 0;
  if (config->policy == SV_LATEST && config->count < wanted) wanted = config->count;
  for (size_t i = 0; i < count && serving < wanted; i++) {
    if (sp_is_cancelled(&models->stopping)) return SIZE_MAX;
    // Past those that are wanted, one has failed. That is no reason to go back to an older version.
    if (i >= wanted)
      serving += keep_newer(entry, candidates.items[i].number, wanted - serving, &cursor);
    if (serving < wanted) serving += choose(models, entry, candidates.items[i]);
  }
  if (!serving) return SIZE_MAX;
  return config->policy == SV_ALL ? 0 : wanted - serving;
}

static void retire_unchosen(sv_models *models, sv_entry *entry, size_t stand_ins) {
  for (size_t i = 0; i < entry->slots.count; i++) {
    sv_slot *slot = entry->slots.items[i];
    if (!slot->serving || slot->is_chosen) continue;
    if (stand_ins) stand_ins--;
    else sv_serve(&models->registry, slot, NULL);
  }
}

// ---- Labels ----

static bool serves(const sv_entry *entry, int64_t number) {
  const sv_slot *slot = sv_find_slot(entry, number);
  return slot && slot->serving;
}

// A label moves only to a version that serves. Until then it keeps its old one, and keeps it
// loaded. False if it has no version to name.
static bool place_label(const sv_models *models, const sv_entry *entry, sv_label *label,
                        sp_status **trouble) {
  const sv_label *old = sv_find_label(entry, sp_bytes_of(label->name));
  if (serves(entry, label->number) || (old && old->number == label->number)) return true;
  if (!old && models->options.allow_labels_for_unavailable) return true;
  if (!*trouble)
    *trouble = sp_error(SP_FAILED_PRECONDITION,
                        "the label '%s' names version %" PRId64 " of %s, which does not serve%s",
                        label->name, label->number, entry->name,
                        old ? "" : "; see --allow_version_labels_for_unavailable_models");
  if (!old) return false;
  label->number = old->number;
  if (serves(entry, old->number)) sv_find_slot(entry, old->number)->is_chosen = true;
  return true;
}

static sp_status *move_labels(sv_models *models, sv_entry *entry) {
  size_t wanted = entry->config ? entry->config->label_count : 0, count = 0;
  if (!wanted && !entry->label_count) return NULL;
  sp_arena arena = {0};
  sp_status *trouble = NULL;
  sv_label *labels = SP_NEW(&arena, sv_label, wanted);
  for (size_t i = 0; labels && i < wanted; i++) {
    sv_label label = entry->config->labels[i];
    if (!place_label(models, entry, &label, &trouble)) continue;
    label.name = sp_arena_string(&arena, label.name, strlen(label.name));
    labels[count++] = label;
    if (!label.name) labels = NULL;
  }
  if (!labels) {
    sp_arena_free(&arena);
    sp_status_free(trouble);
    return sp_out_of_memory();
  }
  sv_set_labels(&models->registry, entry, labels, count, arena);
  return trouble;
}

// ---- The whole ----

static size_t follow_config(sv_models *models, sv_entry *entry) {
  sp_arena arena = {0};
  sv_version_folders candidates = {0};
  sp_status *trouble = list_candidates(entry->config, &arena, &candidates);
  size_t stand_ins = trouble ? SIZE_MAX : choose_versions(models, entry, candidates);
  sv_log_if_new(&entry->folder_trouble, sp_annotate(trouble, "model %s", entry->name));
  sp_arena_free(&arena);
  return stand_ins;
}

void sv_update_model(sv_models *models, sv_entry *entry) {
  for (size_t i = 0; i < entry->slots.count; i++)
    ((sv_slot *)entry->slots.items[i])->is_chosen = false;
  size_t stand_ins = entry->config ? follow_config(models, entry) : 0;
  if (sp_is_cancelled(&models->stopping)) return;
  sv_log_if_new(&entry->label_trouble, move_labels(models, entry));
  retire_unchosen(models, entry, stand_ins);
  sv_unload_unused(&models->registry);
  sv_prune_slots(&models->registry, entry);
}
