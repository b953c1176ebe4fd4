#include "models/load.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/cancel.h"
#include "io/file.h"
#include "models/inspect.h"
#include "models/warm_up.h"

static sp_status *read_model(sp_path_list folders, const char *tags, sv_loaded *loaded) {
  const char *folder = folders.items[0];
  SP_TRY(sv_inspect(folders, tags, &loaded->arena, &loaded->signatures));
  sp_model_options options = {sizeof options, .tags = tags};
  SP_TRY(sp_model_load(folder, &options, &loaded->model));
  if (sp_model_signature_count(loaded->model)) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "%s has no signature; export it with one", folder);
}

static sp_status *warm_up(const sv_models_options *options, sp_path_list folders, sp_cancel *cancel,
                          sv_loaded *loaded) {
  const char *file;
  SP_TRY(sv_find_file(folders, "assets.extra/tf_serving_warmup_requests", &loaded->arena, &file));
  if (sp_may_be_file(file))
    SP_TRY(sv_replay_requests(loaded->version, file, options->warm_up_iterations, cancel));
  sv_warm_up_signatures(loaded->version, cancel);
  return NULL;
}

static sp_status *list_folders(const sv_models_options *options, const char *own, sp_arena *arena,
                               sp_path_list *out) {
  SP_TRY(sp_real_path(own, arena, &own));
  bool ok = SP_PUSH(arena, out, own);
  for (int i = 0; ok && i < options->readable_folders.count; i++)
    ok = SP_PUSH(arena, out, options->readable_folders.items[i]);
  return ok ? NULL : sp_out_of_memory();
}

// One thread loads every model, so an init op that never ends would hold up all the others.
static sp_status *create_in_time(const sv_models_options *options,
                                 const sv_version_options *version, sp_cancel *cancel,
                                 sv_version **out) {
  sp_cancel timed;
  sp_cancel_init(&timed, cancel);
  sp_status *status = sp_cancel_set_timeout(&timed, (double)options->load_timeout_ms / 1000);
  if (!status) status = sv_version_create(options->scheduler, version, &timed, out);
  sp_cancel_destroy(&timed);
  if (sp_status_code(status) != SP_DEADLINE_EXCEEDED) return status;
  sp_status_free(status);
  return sp_error(SP_DEADLINE_EXCEEDED,
                  "its restore and init op were stopped after %" PRId64
                  " ms; raise --load_timeout_ms if they need longer",
                  options->load_timeout_ms);
}

static sp_status *load(const sv_models_options *options, sv_version_options version,
                       const char *given, sp_cancel *cancel, sv_loaded *loaded) {
  loaded->folder = sp_arena_string(&loaded->arena, given, strlen(given));
  if (!loaded->folder) return sp_out_of_memory();
  sp_path_list folders = {0};
  SP_TRY(list_folders(options, given, &loaded->arena, &folders));
  SP_TRY(read_model(folders, options->tags, loaded));
  SP_TRY(sp_cancel_check(cancel));

  version.model = loaded->model;
  version.signatures = loaded->signatures;
  version.warm_up_timeout_ms = options->warm_up_timeout_ms;
  version.session = options->session;
  version.session.readable_folders = folders.items;
  version.session.readable_folder_count = (size_t)folders.count;
  version.session.writable_folder_count = 0;
  version.session.map_checkpoints = 0; // A server outlives its files.
  SP_TRY(create_in_time(options, &version, cancel, &loaded->version));
  if (options->warm_up) SP_TRY(warm_up(options, folders, cancel, loaded));
  return sp_cancel_check(cancel);
}

sp_status *sv_load(const sv_models_options *options, const char *name, int64_t number,
                   const char *folder, void (*on_unused)(void *loaded), sp_cancel *cancel,
                   sv_loaded **out) {
  sv_loaded *loaded = calloc(1, sizeof *loaded);
  if (!loaded) return sp_out_of_memory();
  sv_version_options version = {name, number, .on_unused = on_unused, .context = loaded};
  sp_status *status = load(options, version, folder, cancel, loaded);
  if (status) sv_unload(loaded);
  else *out = loaded;
  return status;
}

void sv_unload(sv_loaded *loaded) {
  sv_version_free(loaded->version);
  sp_model_free(loaded->model);
  sp_arena_free(&loaded->arena);
  free(loaded);
  sp_buffer_trim();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
