#include "runtime/paths.h"

#include <string.h>

#include "runtime/runtime.h"

sp_status *sp_set_paths(sp_runtime *runtime, const sp_session_options *options) {
  SP_TRY(sp_path_map_create(options->path_mappings, options->path_mapping_count, &runtime->arena,
                            &runtime->path_map));
  SP_TRY(sp_add_real_folders(&runtime->path_map, "readable", options->readable_folders,
                             options->readable_folder_count, &runtime->arena,
                             &runtime->readable_folders));
  return sp_add_real_folders(&runtime->path_map, "writable", options->writable_folders,
                             options->writable_folder_count, &runtime->arena,
                             &runtime->writable_folders);
}

// ---- Reading ----

sp_status *sp_path_to_read(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                           const char **out) {
  const char *path;
  SP_TRY(sp_local_path(&runtime->path_map, name, arena, &path));
  return sp_confine_path(runtime->readable_folders, path, arena, out);
}

sp_status *sp_checkpoint_to_read(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                                 sp_bundle **out) {
  const char *prefix;
  SP_TRY(sp_local_path(&runtime->path_map, name, arena, &prefix));
  return sp_bundle_open_within(runtime->readable_folders, prefix, out);
}

// The folders before the first wildcard, or all of a pattern that has none.
static sp_bytes fixed_start(sp_bytes pattern) {
  size_t size = 0;
  while (size < pattern.size && !strchr("*?[\\", pattern.data[size])) size++;
  if (size == pattern.size) return pattern;
  while (size && pattern.data[size - 1] != '/') size--;
  return (sp_bytes){pattern.data, size};
}

// A match that goes out and comes back would still name what is outside, so each of its folders
// after `start` counts.
static sp_status *check_match(const sp_runtime *runtime, const char *match, size_t start) {
  sp_arena scratch = {0};
  sp_status *status = NULL;
  for (size_t size = strlen(match), end = start + 1; end <= size && !status; end++)
    if (end == size || match[end] == '/')
      status = sp_path_to_read(runtime, (sp_bytes){match, end}, &scratch, &(const char *){0});
  sp_arena_free(&scratch);
  return status;
}

sp_status *sp_matching_files(const sp_runtime *runtime, sp_bytes pattern, sp_arena *arena,
                             sp_path_list *out) {
  if (!runtime->readable_folders.count)
    return sp_match_paths(&runtime->path_map, pattern, arena, out);
  sp_bytes start = fixed_start(pattern);
  sp_path_list found;
  SP_TRY(sp_path_to_read(runtime, start, arena, &(const char *){0}));
  SP_TRY(sp_match_paths(&runtime->path_map, pattern, arena, &found));
  int kept = 0;
  for (int i = 0; i < found.count; i++) {
    sp_status *status = check_match(runtime, found.items[i], start.size);
    if (status && sp_status_code(status) != SP_PERMISSION_DENIED) return status;
    if (!status) found.items[kept++] = found.items[i];
    sp_status_free(status);
  }
  found.count = kept;
  *out = found;
  return NULL;
}

// ---- Writing ----

static sp_status *local_path_to_write(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                                      const char **out) {
  SP_TRY(sp_local_path(&runtime->path_map, name, arena, out));
  if (!runtime->readable_folders.count || runtime->writable_folders.count) return NULL;
  return sp_error(SP_PERMISSION_DENIED, "the model may not write %s, or any other file", *out);
}

// Shells and other tools run what they find in hidden files, and the folder may well be a home.
static sp_status *check_writable(const sp_runtime *runtime, const char *real, bool may_be_hidden) {
  const char *problem = "; to let it, name a folder above that";
  for (int i = 0; i < runtime->writable_folders.count; i++) {
    const char *folder = runtime->writable_folders.items[i];
    size_t size = folder[1] ? strlen(folder) : 0;
    if (strncmp(real, folder, size) != 0 || real[size] != '/') continue;
    if (may_be_hidden || !strstr(real + size, "/.")) return NULL;
    problem = ", which is hidden; it can write in a hidden folder only if you name that";
  }
  return sp_error(SP_PERMISSION_DENIED,
                  "the graph may not write %s%s with "
                  "--allow-write DIR (writable_folders in the C API)",
                  real, problem);
}

sp_status *sp_path_to_write(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                            const char **out) {
  const char *path;
  SP_TRY(local_path_to_write(runtime, name, arena, &path));
  SP_TRY(sp_real_path(path, arena, &path));
  SP_TRY(check_writable(runtime, path, false));
  *out = path;
  return NULL;
}

sp_status *sp_prefix_to_write(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                              const char **out) {
  const char *path;
  SP_TRY(local_path_to_write(runtime, name, arena, &path));
  const char *folder = sp_folder_name(path, arena);
  if (!folder) return sp_out_of_memory();
  SP_TRY(sp_real_path(folder, arena, &folder));
  path = sp_arena_format(arena, "%s/%s", folder[1] ? folder : "", sp_base_name(path));
  if (!path) return sp_out_of_memory();
  SP_TRY(check_writable(runtime, path, true));
  *out = path;
  return NULL;
}
