#include "cli/steps/paths.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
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

// A URL stands for a local path, by the longest mapping that fits.
static bool names_folder(const run_paths *paths, const char *name) {
  static const char file_scheme[] = "file://";
  const char *folder = "";
  size_t taken = strncmp(name, file_scheme, strlen(file_scheme)) ? 0 : strlen(file_scheme);
  for (size_t i = 0; i < paths->mapping_count; i++) {
    const char *url = paths->mappings[i].url;
    size_t size = strlen(url);
    while (size && url[size - 1] == '/') size--;
    if (size < taken || strncmp(name, url, size) != 0 || (name[size] && name[size] != '/'))
      continue;
    folder = paths->mappings[i].folder;
    taken = size;
  }
  char local[PATH_MAX];
  struct stat info;
  return snprintf(local, sizeof local, "%s%s", folder, name + taken) < PATH_MAX &&
         !stat(local, &info) && S_ISDIR(info.st_mode);
}

// Whoever confines the reading still means --restore to be read.
static bool list_readable(const run_options *options, run_paths *out) {
  for (size_t i = 0; i < options->readable_folders.count; i++)
    if (!names_add(&out->readable_folders, options->readable_folders.items[i])) return false;
  if (!out->readable_folders.count || !options->restore) return true;
  bool is_folder = names_folder(out, options->restore);
  out->restore_folder = is_folder ? strdup(options->restore) : folder_of(options->restore);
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
