#include "cli/steps/paths.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/common/report.h"
#include "cli/common/text.h"

static bool split_mappings(const name_list *words, run_paths *out) {
  out->mappings = allocate(words->count, sizeof *out->mappings);
  if (!out->mappings) return false;
  for (size_t i = 0; i < words->count; i++) {
    size_t size = strcspn(words->items[i], "=");
    char *url = strndup(words->items[i], size);
    if (!url) return FAIL_NO_MEMORY();
    out->mappings[out->mapping_count++] = (sp_path_mapping){url, words->items[i] + size + 1};
  }
  return true;
}

// Hours of training should not end in finding that they cannot be kept.
static bool check_prefix(const char *prefix) {
  struct stat info;
  if (ends_with(prefix, "/") || (!stat(prefix, &info) && S_ISDIR(info.st_mode)))
    return FAIL(SP_INVALID_ARGUMENT,
                "--save %s is a folder; add a name for the checkpoint, as in FOLDER/model.ckpt",
                prefix);
  if (strstr(prefix, "://")) return true;
  char *copy = strdup(prefix);
  if (!copy) return FAIL_NO_MEMORY();
  char *folder = dirname(copy);
  while (access(folder, F_OK) != 0 && errno == ENOENT && strcmp(folder, ".") != 0)
    folder = dirname(folder);
  bool is_file = !stat(folder, &info) && !S_ISDIR(info.st_mode);
  bool ok = (!is_file && !access(folder, W_OK | X_OK)) ||
            FAIL_ERRNO(is_file ? ENOTDIR : errno, "cannot save in %s", folder);
  free(copy);
  return ok;
}

static char *folder_of(const char *prefix) {
  const char *slash = strrchr(prefix, '/');
  return slash ? strndup(prefix, (size_t)(slash + 1 - prefix)) : strdup(".");
}

// `path` as the library will read it. A URL that is not mapped stays.
static char *local_name(const run_paths *paths, const char *path) {
  const char *folder = "";
  size_t longest = 0;
  for (size_t i = 0; i < paths->mapping_count; i++) {
    const char *url = paths->mappings[i].url;
    size_t size = strlen(url);
    while (size && url[size - 1] == '/') size--;
    if (size < longest || strncmp(path, url, size) != 0 || (path[size] && path[size] != '/'))
      continue;
    folder = paths->mappings[i].folder;
    longest = size;
  }
  if (!strncmp(path, "file://", strlen("file://"))) {
    folder = "";
    longest = strlen("file://");
  }
  char *name;
  return asprintf(&name, "%s%s", folder, path + longest) < 0 ? NULL : name;
}

// --restore is a prefix, or else a folder that stands for its latest checkpoint.
static char *folder_to_restore(const run_paths *paths, const char *restore) {
  char *local = local_name(paths, restore), *index;
  if (!local || asprintf(&index, "%s.index", local) < 0) {
    free(local);
    return NULL;
  }
  struct stat info;
  bool is_folder = !stat(local, &info) && S_ISDIR(info.st_mode) && access(index, F_OK) != 0;
  // The library refuses a URL that is not mapped, and should quote all of it.
  char *folder = is_folder || strstr(local, "://") ? strdup(local) : folder_of(local);
  free(local);
  free(index);
  return folder;
}

// Whoever confines the reading still means --restore to be read.
static bool list_readable(const run_options *options, run_paths *out) {
  for (size_t i = 0; i < options->readable_folders.count; i++)
    if (!names_add(&out->readable_folders, options->readable_folders.items[i])) return false;
  if (!out->readable_folders.count || !options->restore) return true;
  out->restore_folder = folder_to_restore(out, options->restore);
  return out->restore_folder ? names_add(&out->readable_folders, out->restore_folder)
                             : FAIL_NO_MEMORY();
}

bool paths_prepare(const run_options *options, run_paths *out) {
  *out = (run_paths){0};
  if (!split_mappings(&options->path_mappings, out) || !list_readable(options, out)) return false;
  for (size_t i = 0; i < options->writable_folders.count; i++)
    if (!names_add(&out->writable_folders, options->writable_folders.items[i])) return false;
  if (!options->save) return true;
  out->save_folder = folder_of(options->save);
  if (!out->save_folder) return FAIL_NO_MEMORY();
  return check_prefix(options->save) && names_add(&out->writable_folders, out->save_folder);
}

void paths_free(run_paths *paths) {
  for (size_t i = 0; i < paths->mapping_count; i++) free((char *)paths->mappings[i].url);
  free(paths->mappings);
  free(paths->writable_folders.items);
  free(paths->readable_folders.items);
  free(paths->save_folder);
  free(paths->restore_folder);
}
