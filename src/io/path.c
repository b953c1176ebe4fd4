#include "io/path.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/words.h"
#include "io/file.h"

static const char FILE_SCHEME[] = "file://";

// What is absent or forbidden is passed over, as a shell does.
static bool is_trouble(int error) { return error && error != EACCES && !sp_means_absent(error); }

const char *sp_base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *sp_folder_name(const char *path, sp_arena *arena) {
  size_t size = (size_t)(sp_base_name(path) - path);
  return size ? sp_arena_string(arena, path, size > 1 ? size - 1 : size) : ".";
}

bool sp_stays_in_folder(const char *name) {
  if (*name == '/') return false;
  while (*name) {
    size_t size = strcspn(name, "/");
    if (size == 2 && !strncmp(name, "..", size)) return false;
    name += size + (name[size] == '/');
  }
  return true;
}

// ---- URLs ----

// The size of "gs://" in a URL; 0 in a plain path.
static size_t scheme_size(const char *path) {
  size_t size = strcspn(path, ":/");
  return size && !strncmp(path + size, "://", 3) ? size + 3 : 0;
}

static const char *without_last_slashes(const char *path, size_t kept, sp_arena *arena) {
  size_t size = strlen(path);
  while (size > kept && path[size - 1] == '/') size--;
  return sp_arena_string(arena, path, size);
}

sp_status *sp_path_map_create(const sp_path_mapping *mappings, size_t count, sp_arena *arena,
                              sp_path_map *out) {
  sp_path_map map = {0};
  for (size_t i = 0; i < count; i++) {
    if (!mappings || !mappings[i].url || !mappings[i].folder)
      return sp_error(SP_INVALID_ARGUMENT, "path mapping %zu is NULL", i);
    const char *url = mappings[i].url, *folder = mappings[i].folder;
    if (!scheme_size(url) || !*folder || scheme_size(folder))
      return sp_error(SP_INVALID_ARGUMENT,
                      "cannot map '%s' to '%s'; a URL such as gs://bucket maps to a local folder",
                      url, folder);
    sp_path_mapping copy = {without_last_slashes(url, scheme_size(url), arena),
                            without_last_slashes(folder, 0, arena)};
    if (!copy.url || !copy.folder || !SP_PUSH(arena, &map, copy)) return sp_out_of_memory();
  }
  *out = map;
  return NULL;
}

// A path as `stem`, which stands for `folder`, and then `rest`. Both are empty in a plain path.
typedef struct {
  const char *stem, *folder, *rest;
} split_path;

static sp_status *refuse_url(const char *url) {
  size_t scheme = scheme_size(url);
  return sp_error(SP_UNIMPLEMENTED,
                  "%s is a URL, and softpod uses only local files; point it at a local folder with "
                  "--map-path %.*s=DIR",
                  url, (int)(scheme + strcspn(url + scheme, "/")), url);
}

static sp_status *split_url(const sp_path_map *map, const char *url, sp_arena *arena,
                            split_path *out) {
  size_t longest = 0;
  for (int i = 0; i < map->count; i++) {
    const sp_path_mapping *mapping = &map->items[i];
    size_t size = strlen(mapping->url);
    if (size < longest || strncmp(url, mapping->url, size) != 0) continue;
    if (url[size] && url[size] != '/' && url[size - 1] != '/') continue;
    *out = (split_path){mapping->url, mapping->folder, url + size};
    longest = size;
  }
  if (!longest) return refuse_url(url);
  if (url[longest - 1] == '/') out->folder = sp_arena_format(arena, "%s/", out->folder);
  return out->folder ? NULL : sp_out_of_memory();
}

static sp_status *split(const sp_path_map *map, sp_bytes name, sp_arena *arena, split_path *out) {
  const char *path = sp_arena_string(arena, name.data, name.size);
  *out = (split_path){"", "", path ? path : ""};
  if (!path) return sp_out_of_memory();
  if (strlen(path) != name.size)
    return sp_error(SP_INVALID_ARGUMENT, "the path that begins '%s' holds a NUL byte", path);
  if (!sp_starts_with(path, FILE_SCHEME))
    return scheme_size(path) ? split_url(map, path, arena, out) : NULL;
  *out = (split_path){FILE_SCHEME, "", path + strlen(FILE_SCHEME)};
  return NULL;
}

sp_status *sp_local_path(const sp_path_map *map, sp_bytes name, sp_arena *arena, const char **out) {
  split_path parts;
  SP_TRY(split(map, name, arena, &parts));
  *out = sp_arena_format(arena, "%s%s", parts.folder, parts.rest);
  return *out ? NULL : sp_out_of_memory();
}

// ---- Patterns ----

// The folder is a name, not a pattern, so its wildcards are escaped.
static const char *local_pattern(const split_path *parts, sp_arena *arena) {
  size_t rest_size = strlen(parts->rest) + 1;
  char *pattern = SP_NEW(arena, char, 2 * strlen(parts->folder) + rest_size), *end = pattern;
  if (!pattern) return NULL;
  for (const char *c = parts->folder; *c; c++) {
    if (strchr("*?[\\", *c)) *end++ = '\\';
    *end++ = *c;
  }
  memcpy(end, parts->rest, rest_size);
  return pattern;
}

static bool add_matches(const glob_t *found, const split_path *parts, sp_arena *arena,
                        sp_path_list *out) {
  for (size_t i = 0; i < found->gl_pathc; i++) {
    const char *path = found->gl_pathv[i], *name = sp_base_name(path);
    if (!strcmp(name, ".") || !strcmp(name, "..")) continue;
    path = sp_arena_format(arena, "%s%s", parts->stem, path + strnlen(path, strlen(parts->folder)));
    if (!path || !SP_PUSH(arena, out, path)) return false;
  }
  return true;
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sp_sort_paths(sp_path_list *paths) {
  if (paths->count) qsort(paths->items, (size_t)paths->count, sizeof *paths->items, compare_paths);
}

// glob recurses, with a copy of the pattern on the stack, once for each of its folders.
static sp_status *check_pattern(const char *pattern) {
  enum { MOST_FOLDERS = 64 };
  int folders = 0;
  for (const char *c = pattern; *c; c++) folders += *c == '/';
  if (folders <= MOST_FOLDERS && strlen(pattern) < PATH_MAX) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "a pattern has at most %d folders and %d bytes",
                  MOST_FOLDERS, PATH_MAX - 1);
}

// glob would take what it fails to read for absent, and a dataset would silently lose files. Its
// callbacks have no context.
static _Thread_local int glob_error;

static bool noted(bool succeeded) {
  if (!succeeded && is_trouble(errno)) glob_error = errno;
  return succeeded;
}

static void *open_folder(const char *path) {
  DIR *folder = opendir(path);
  noted(folder);
  return folder;
}

static struct dirent *read_folder(void *folder) {
  errno = 0;
  struct dirent *entry = readdir(folder);
  noted(entry);
  return entry;
}

static void close_folder(void *folder) { closedir(folder); }
static int look_up(const char *path, struct stat *out) { return noted(!stat(path, out)) ? 0 : -1; }
static int look_at(const char *path, struct stat *out) { return noted(!lstat(path, out)) ? 0 : -1; }

// Returns an errno value.
static int find_matches(const char *pattern, glob_t *out) {
  *out = (glob_t){.gl_opendir = open_folder,
                  .gl_readdir = read_folder,
                  .gl_closedir = close_folder,
                  .gl_stat = look_up,
                  .gl_lstat = look_at};
  glob_error = 0;
  int result = glob(pattern, GLOB_NOSORT | GLOB_PERIOD | GLOB_ALTDIRFUNC, NULL, out);
  return result == GLOB_NOSPACE ? ENOMEM : glob_error;
}

sp_status *sp_match_paths(const sp_path_map *map, sp_bytes pattern, sp_arena *arena,
                          sp_path_list *out) {
  split_path parts;
  SP_TRY(split(map, pattern, arena, &parts));
  const char *local = local_pattern(&parts, arena);
  if (!local) return sp_out_of_memory();
  SP_TRY(check_pattern(local));
  glob_t found;
  sp_path_list paths = {0};
  int error = find_matches(local, &found);
  if (!error && !add_matches(&found, &parts, arena, &paths)) error = ENOMEM;
  globfree(&found);
  if (error == ENOMEM) return sp_out_of_memory();
  if (error) return sp_errno_error(error, "cannot list %s", local);
  sp_sort_paths(&paths);
  *out = paths;
  return NULL;
}

// ---- Real paths ----

// Extends the real path `real` by one part. Returns an errno value.
static int descend(char real[PATH_MAX], const char *part, size_t size) {
  char joined[PATH_MAX];
  size_t used = real[1] ? strlen(real) : 0;
  if (used + size + 2 > PATH_MAX) return ENAMETOOLONG;
  memcpy(joined, real, used);
  joined[used] = '/';
  memcpy(joined + used + 1, part, size);
  joined[used + 1 + size] = '\0';

  struct stat info = {0};
  if (size == 2 && !strncmp(part, "..", size)) real[sp_base_name(real) - real - 1] = '\0';
  else if (size == 1 && *part == '.') return 0;
  else if (lstat(joined, &info) && is_trouble(errno)) return errno;
  else if (S_ISLNK(info.st_mode)) return realpath(joined, real) ? 0 : errno;
  else memcpy(real, joined, used + size + 2);
  if (!*real) memcpy(real, "/", 2);
  return 0;
}

sp_status *sp_real_path(const char *path, sp_arena *arena, const char **out) {
  char real[PATH_MAX] = "/";
  int error = *path == '/' || realpath(".", real) ? 0 : errno;
  for (const char *part = path; *part && !error;) {
    size_t size = strcspn(part, "/");
    if (size) error = descend(real, part, size);
    part += size + (part[size] == '/');
  }
  if (error) return sp_errno_error(error, "cannot follow the path %s", path);
  *out = sp_arena_string(arena, real, strlen(real));
  return *out ? NULL : sp_out_of_memory();
}

sp_status *sp_add_real_folders(const sp_path_map *map, const char *kind, const char *const *names,
                               size_t count, sp_arena *arena, sp_path_list *folders) {
  for (size_t i = 0; i < count; i++) {
    if (!*names[i]) return sp_error(SP_INVALID_ARGUMENT, "a %s folder has no name", kind);
    const char *folder;
    SP_TRY(sp_local_path(map, (sp_bytes){names[i], strlen(names[i])}, arena, &folder));
    SP_TRY(sp_real_path(folder, arena, &folder));
    if (!SP_PUSH(arena, folders, folder)) return sp_out_of_memory();
  }
  return NULL;
}

static bool is_within(sp_path_list folders, const char *real) {
  for (int i = 0; i < folders.count; i++) {
    const char *folder = folders.items[i];
    size_t size = folder[1] ? strlen(folder) : 0;
    if (!strncmp(real, folder, size) && (!real[size] || real[size] == '/')) return true;
  }
  return false;
}

// The refusal tells nothing of what is outside: neither where a link leads, nor if that exists.
sp_status *sp_confine_path(sp_path_list folders, const char *path, sp_arena *arena,
                           const char **out) {
  const char *real = path;
  sp_status *status = folders.count ? sp_real_path(path, arena, &real) : NULL;
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  if (!folders.count || (!status && is_within(folders, real))) {
    *out = real;
    return NULL;
  }
  sp_status_free(status);
  return sp_error(SP_PERMISSION_DENIED,
                  "the model may not read %s, which does not lead into %s%s; to let it, name a "
                  "folder with --allow-read DIR (readable_folders in the C API)",
                  path, folders.items[0], folders.count > 1 ? " or its other folders" : "");
}
