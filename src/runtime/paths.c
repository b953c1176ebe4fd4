#include "runtime/paths.h"

#include <string.h>

#include "runtime/runtime.h"

static sp_status *allow_writing(sp_runtime *runtime, const char *name) {
  if (!name || !*name) return sp_error(SP_INVALID_ARGUMENT, "a writable folder has no name");
  const char *folder;
  SP_TRY(sp_path_to_read(runtime, sp_bytes_of(name), &runtime->arena, &folder));
  SP_TRY(sp_real_path(folder, &runtime->arena, &folder));
  return SP_PUSH(&runtime->arena, &runtime->writable_folders, folder) ? NULL : sp_out_of_memory();
}

sp_status *sp_set_paths(sp_runtime *runtime, const sp_session_options *options) {
  SP_TRY(sp_path_map_create(options->path_mappings, options->path_mapping_count, &runtime->arena,
                            &runtime->path_map));
  for (size_t i = 0; i < options->writable_folder_count; i++)
    SP_TRY(allow_writing(runtime, options->writable_folders ? options->writable_folders[i] : NULL));
  return NULL;
}

sp_status *sp_path_to_read(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                           const char **out) {
  return sp_local_path(&runtime->path_map, name, arena, out);
}

sp_status *sp_matching_files(const sp_runtime *runtime, sp_bytes pattern, sp_arena *arena,
                             sp_path_list *out) {
  return sp_match_paths(&runtime->path_map, pattern, arena, out);
}

static sp_status *check_writable(const sp_runtime *runtime, const char *real) {
  for (int i = 0; i < runtime->writable_folders.count; i++) {
    const char *folder = runtime->writable_folders.items[i];
    size_t size = folder[1] ? strlen(folder) : 0;
    if (!strncmp(real, folder, size) && real[size] == '/') return NULL;
  }
  return sp_error(SP_PERMISSION_DENIED,
                  "the graph may not write %s; to let it, name a folder above that with "
                  "--allow-write DIR (writable_folders in the C API)",
                  real);
}

sp_status *sp_path_to_write(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                            const char **out) {
  const char *path;
  SP_TRY(sp_path_to_read(runtime, name, arena, &path));
  SP_TRY(sp_real_path(path, arena, &path));
  SP_TRY(check_writable(runtime, path));
  *out = path;
  return NULL;
}

sp_status *sp_prefix_to_write(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                              const char **out) {
  const char *path;
  SP_TRY(sp_path_to_read(runtime, name, arena, &path));
  const char *folder = sp_folder_name(path, arena);
  if (!folder) return sp_out_of_memory();
  SP_TRY(sp_real_path(folder, arena, &folder));
  path = sp_arena_format(arena, "%s/%s", folder[1] ? folder : "", sp_base_name(path));
  if (!path) return sp_out_of_memory();
  SP_TRY(check_writable(runtime, path));
  *out = path;
  return NULL;
}
