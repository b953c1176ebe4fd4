#include "cli/arrays/outdir.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/arrays/npz.h"
#include "cli/common/output_file.h"
#include "cli/common/report.h"

// A model chooses its keys, so none may lead out of the folder.
static char *path_of(const char *folder, const char *key) {
  char *path = allocate(strlen(folder) + strlen("%2F") * strlen(key) + sizeof "/.npy", 1);
  if (!path) return NULL;
  char *end = stpcpy(stpcpy(path, folder), "/");
  for (; *key; key++) {
    if (*key == '/' || *key == '%') end = stpcpy(end, *key == '/' ? "%2F" : "%25");
    else *end++ = *key;
  }
  stpcpy(end, ".npy");
  return path;
}

static bool make_folders(const char *folder) {
  char *path = path_of(folder, "");
  bool ok = path;
  for (char *end = path; ok && (end = strchr(end + 1, '/'));) {
    *end = '\0';
    ok = !access(path, F_OK) || !mkdir(path, 0777) ||
         FAIL_ERRNO(errno, "cannot make the folder %s", path);
    *end = '/';
  }
  free(path);
  return ok;
}

static bool check_absent(const char *path) {
  if (!access(path, F_OK))
    return FAIL(SP_ALREADY_EXISTS, "%s exists; add --overwrite to replace it", path);
  return errno == ENOENT || FAIL_ERRNO(errno, "cannot write %s", path);
}

bool outdir_prepare(const char *folder, const name_list *keys, bool may_overwrite) {
  bool ok = make_folders(folder);
  for (size_t i = 0; ok && i < keys->count; i++) {
    char *path = path_of(folder, keys->items[i]);
    ok = path && output_file_check(path) && (may_overwrite || check_absent(path));
    free(path);
  }
  return ok;
}

bool outdir_write(const char *folder, const char *key, sp_tensor *tensor) {
  char *path = path_of(folder, key);
  bool ok = path && npy_write(path, tensor);
  free(path);
  return ok;
}
