// From gs:// paths to local ones.
#include "gcs.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// The list only grows, so readers need no lock.
typedef struct entry {
  gcs_mount mount;
  struct entry *older;
  char text[];
} entry;

static _Atomic(entry *) newest;

bool softpod_map_path(const char *prefix, const char *folder) {
  size_t prefix_size = strlen(prefix) + 1, folder_size = strlen(folder) + 1;
  entry *added = malloc(sizeof *added + prefix_size + folder_size);
  if (!added) return false;
  added->mount.prefix = memcpy(added->text, prefix, prefix_size);
  added->mount.folder = memcpy(added->text + prefix_size, folder, folder_size);
  added->older = atomic_load(&newest);
  while (!atomic_compare_exchange_weak(&newest, &added->older, added)) continue;
  return true;
}

static bool climbs(const char *path) {
  for (const char *at = path; (at = strstr(at, "/..")); at++)
    if (at[3] == '/' || at[3] == '\0') return true;
  return false;
}

static void refuse_unmapped(const char *path, TF_Status *status) {
  const char *bucket = strstr(path, "://");
  bucket = bucket ? bucket + 3 : path;
  tf_fail(status, SP_FAILED_PRECONDITION,
          "softpod never contacts Cloud Storage, and no folder serves %s; pass --map-path "
          "gs://%.*s=DIR",
          path, (int)strcspn(bucket, "/"), bucket);
}

const gcs_mount *gcs_find_mount(const char *path, TF_Status *status) {
  if (climbs(path)) {
    tf_fail(status, SP_INVALID_ARGUMENT, "%s holds '..', which names no parent in a bucket", path);
    return NULL;
  }
  const gcs_mount *best = NULL;
  size_t best_length = 0;
  for (const entry *e = atomic_load(&newest); e; e = e->older) {
    size_t length = strlen(e->mount.prefix);
    if (length > best_length && strncmp(path, e->mount.prefix, length) == 0 &&
        (path[length] == '/' || path[length] == '\0')) {
      best = &e->mount;
      best_length = length;
    }
  }
  if (!best) refuse_unmapped(path, status);
  return best;
}

char *gcs_locate(const char *path, TF_Status *status) {
  const gcs_mount *mount = gcs_find_mount(path, status);
  if (!mount) return NULL;
  char *local;
  if (asprintf(&local, "%s%s", mount->folder, path + strlen(mount->prefix)) < 0) {
    gcs_fail(path, status);
    return NULL;
  }
  return local;
}

bool gcs_create_parents(char *local) {
  for (char *slash = local; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    bool made = mkdir(local, 0777) == 0 || errno == EEXIST;
    *slash = '/';
    if (!made) return false;
  }
  return true;
}

void gcs_fail(const char *path, TF_Status *status) { tf.SetStatusFromIOError(status, errno, path); }
