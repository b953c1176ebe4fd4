// Listing a mapped bucket. Both kinds of list are made by glob(3).
#include "gcs.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

// Returns a pattern that is `folder`, taken literally, and then `pattern`.
static char *pattern_under(const char *folder, const char *pattern) {
  size_t pattern_size = strlen(pattern) + 1;
  char *joined = malloc(2 * strlen(folder) + pattern_size), *end = joined;
  if (!joined) return NULL;
  for (; *folder; folder++) {
    if (strchr("*?[\\", *folder)) *end++ = '\\';
    *end++ = *folder;
  }
  memcpy(end, pattern, pattern_size);
  return joined;
}

// A wildcard that matches hidden files also matches "." and "..".
static bool has_dots(const char *name) {
  for (const char *at = name; (at = strstr(at, "/.")); at++) {
    char after = at[at[2] == '.' ? 3 : 2];
    if (after == '/' || after == '\0') return true;
  }
  return false;
}

// Copies the names, with `head` in place of their first `cut` bytes.
static int copy_names(const glob_t *found, size_t folder_length, size_t cut, const char *head,
                      char ***out) {
  char **names = calloc(found->gl_pathc + 1, sizeof *names);
  if (!names) return -1;
  int count = 0;
  for (size_t i = 0; i < found->gl_pathc; i++) {
    const char *name = found->gl_pathv[i];
    if (has_dots(name + folder_length)) continue;
    names[count] = malloc(strlen(head) + strlen(name + cut) + 1);
    if (!names[count]) {
      while (count) free(names[--count]);
      free(names);
      return -1;
    }
    stpcpy(stpcpy(names[count++], head), name + cut);
  }
  *out = names;
  return count;
}

// Lists what `pattern` matches under `folder`. With no `head`, names are
// relative and folders end in a slash, as Cloud Storage lists them.
static int list(const char *folder, const char *pattern, const char *head, char ***names) {
  char *whole = pattern_under(folder, pattern);
  if (!whole) return -1;
  glob_t found = {0};
  int outcome = glob(whole, GLOB_PERIOD | (head ? 0 : GLOB_MARK), NULL, &found);
  free(whole);
  size_t length = strlen(folder);
  int count = outcome == GLOB_NOSPACE
                  ? -1
                  : copy_names(&found, length, head ? length : length + 1, head ? head : "", names);
  globfree(&found);
  if (count < 0) errno = ENOMEM;
  return count;
}

int gcs_children(const gcs_handle *system, const char *path, char ***names, TF_Status *status) {
  (void)system;
  char *local = gcs_locate(path, status);
  if (!local) return -1;
  for (size_t end = strlen(local); end && local[end - 1] == '/';) local[--end] = '\0';
  int count = list(local, "/*", NULL, names);
  if (count < 0) gcs_fail(path, status);
  free(local);
  return count;
}

int gcs_matches(const gcs_handle *system, const char *pattern, char ***names, TF_Status *status) {
  (void)system;
  const gcs_mount *mount = gcs_find_mount(pattern, status);
  if (!mount) return -1;
  int count = list(mount->folder, pattern + strlen(mount->prefix), mount->prefix, names);
  if (count < 0) gcs_fail(pattern, status);
  return count;
}
