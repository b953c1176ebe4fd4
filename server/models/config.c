#include "models/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "models/folders.h"
#include "models/log.h"
#include "models/text_file.h"
#include "server/proto/model_server_config.pb-c.h"
#include "tensor/tensor.h"

static sp_status *read_specific(Sv__ServableVersionPolicy__Specific *specific,
                                sv_model_config *out) {
  if (!specific->n_versions)
    return sp_error(SP_INVALID_ARGUMENT, "'specific' lists no version; add one, as 'versions: 1'");
  out->policy = SV_SPECIFIC;
  out->numbers = specific->versions;
  out->count = sv_sort_numbers(specific->versions, specific->n_versions);
  int64_t lowest = out->numbers[out->count - 1];
  return lowest < 0 ? sp_error(SP_INVALID_ARGUMENT, "version %" PRId64 " is negative", lowest)
                    : NULL;
}

static sp_status *read_policy(const Sv__ServableVersionPolicy *policy, sv_model_config *out) {
  out->policy = SV_LATEST;
  out->count = 1;
  if (!policy) return NULL;
  switch (policy->policy_choice_case) {
  case SV__SERVABLE_VERSION_POLICY__POLICY_CHOICE_LATEST:
    if (policy->latest->num_versions) out->count = policy->latest->num_versions;
    return NULL;
  case SV__SERVABLE_VERSION_POLICY__POLICY_CHOICE_ALL: out->policy = SV_ALL; return NULL;
  case SV__SERVABLE_VERSION_POLICY__POLICY_CHOICE_SPECIFIC:
    return read_specific(policy->specific, out);
  default: return NULL;
  }
}

static int compare_labels(const void *a, const void *b) {
  return strcmp(((const sv_label *)a)->name, ((const sv_label *)b)->name);
}

static sp_status *read_labels(const Sv__ModelConfig *model, sp_arena *arena, sv_model_config *out) {
  size_t count = model->n_version_labels;
  sv_label *labels = SP_NEW(arena, sv_label, count);
  if (!labels) return sp_out_of_memory();
  for (size_t i = 0; i < count; i++)
    labels[i] = (sv_label){model->version_labels[i]->key, model->version_labels[i]->value};
  qsort(labels, count, sizeof *labels, compare_labels);
  for (size_t i = 0; i < count; i++) {
    if (!*labels[i].name) return sp_error(SP_INVALID_ARGUMENT, "a version label has no key");
    if (i && !compare_labels(&labels[i - 1], &labels[i]))
      return sp_error(SP_INVALID_ARGUMENT, "the label '%s' appears twice", labels[i].name);
  }
  out->label_count = count;
  out->labels = labels;
  return NULL;
}

static sp_status *check_platform(const Sv__ModelConfig *model) {
  if (model->model_type == SV__MODEL_CONFIG__MODEL_TYPE__OTHER)
    return sp_error(SP_UNIMPLEMENTED, "softpod serves only the model_type TENSORFLOW");
  if (*model->model_platform && strcmp(model->model_platform, "tensorflow") != 0)
    return sp_error(SP_UNIMPLEMENTED, "the model_platform must be 'tensorflow', not '%s'",
                    model->model_platform);
  return NULL;
}

static sp_status *set_base_path(const char *path, const sp_path_map *urls, sp_arena *arena,
                                sv_model_config *out) {
  static const int64_t only_version = 1;
  if (!*path) return sp_error(SP_INVALID_ARGUMENT, "it has no base_path");
  SP_TRY(sp_local_path(urls, sp_bytes_of(path), arena, &out->base_path));
  if (out->policy != SV_LATEST || !sv_is_saved_model(out->base_path)) return NULL;
  out->policy = SV_ITSELF;
  out->count = 1;
  out->numbers = &only_version;
  return NULL;
}

static sp_status *read_model(const Sv__ModelConfig *model, const sp_path_map *urls, sp_arena *arena,
                             sv_model_config *out) {
  out->name = model->name;
  SP_TRY(check_platform(model));
  SP_TRY(read_policy(model->model_version_policy, out));
  SP_TRY(read_labels(model, arena, out));
  if (model->logging_config)
    sv_log(SP_OK, "model %s: ignoring its logging_config; softpod keeps no requests", model->name);
  return set_base_path(model->base_path, urls, arena, out);
}

static int compare_models(const void *a, const void *b) {
  return strcmp(((const sv_model_config *)a)->name, ((const sv_model_config *)b)->name);
}

sp_status *sv_config_parse(sp_bytes text, const sp_path_map *urls, sp_arena *arena,
                           sv_config *out) {
  Sv__ModelServerConfig *file;
  SP_TRY(sv_parse_text(&sv__model_server_config__descriptor, text, arena, &file));
  // An empty file, as one is while it is being written, must not unload every model.
  const Sv__ModelConfigList *list = file->model_config_list;
  if (!list) return sp_error(SP_INVALID_ARGUMENT, "it has no model_config_list");

  sv_model_config *models = SP_NEW(arena, sv_model_config, list->n_config);
  if (!models) return sp_out_of_memory();
  for (size_t i = 0; i < list->n_config; i++) {
    const Sv__ModelConfig *model = list->config[i];
    if (!*model->name) return sp_error(SP_INVALID_ARGUMENT, "config %zu has no name", i + 1);
    SP_TRY(sp_annotate(read_model(model, urls, arena, &models[i]), "model %s", model->name));
  }
  qsort(models, list->n_config, sizeof *models, compare_models);
  for (size_t i = 1; i < list->n_config; i++)
    if (!compare_models(&models[i - 1], &models[i]))
      return sp_error(SP_INVALID_ARGUMENT, "the model %s is listed twice", models[i].name);
  *out = (sv_config){list->n_config, models};
  return NULL;
}

// `softpod serve models/resnet/7` serves version 7 of resnet.
static sp_status *name_after_folder(sp_arena *arena, sv_model_config *model) {
  char *path = sp_arena_string(arena, model->base_path, strlen(model->base_path));
  int64_t *number = SP_NEW(arena, int64_t, 1);
  if (!path || !number) return sp_out_of_memory();
  for (size_t size = strlen(path); size > 1 && path[size - 1] == '/';) path[--size] = 0;
  // A link keeps its own name, but "." and a lone number say nothing of theirs.
  const char *folder = path, *last = sp_base_name(path);
  if (!last[strspn(last, ".0123456789")]) SP_TRY(sp_real_path(path, arena, &folder));
  if (model->policy == SV_ITSELF && sv_version_of_name(sp_base_name(folder), number)) {
    model->numbers = number;
    folder = sp_folder_name(folder, arena);
    if (!folder) return sp_out_of_memory();
  }
  model->name = *sp_base_name(folder) ? sp_base_name(folder) : "default";
  return NULL;
}

sp_status *sv_config_of_one(const char *name, const char *path, const sp_path_map *urls,
                            sp_arena *arena, sv_config *out) {
  sv_model_config *model = SP_NEW(arena, sv_model_config, 1);
  if (!model) return sp_out_of_memory();
  *model = (sv_model_config){.policy = SV_LATEST, .count = 1};
  SP_TRY(set_base_path(path, urls, arena, model));
  SP_TRY(name_after_folder(arena, model));
  if (name) model->name = name;
  *out = (sv_config){1, model};
  return NULL;
}
