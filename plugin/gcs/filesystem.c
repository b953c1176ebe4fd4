// The calls on a mapped bucket's names, and the filesystem's registration.
#include "gcs.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void init(gcs_handle *system, TF_Status *status) {
  (void)status;
  system->state = NULL;
}

static void cleanup(gcs_handle *system) { (void)system; }

// The default would drop the bucket.
static char *translate(const gcs_handle *system, const char *path) {
  (void)system;
  return strdup(path);
}

// Returns false, with errno, if something else has the name.
static bool ensure_directory(const char *local) {
  struct stat facts;
  if (mkdir(local, 0777) == 0) return true;
  if (errno != EEXIST || stat(local, &facts) != 0) return false;
  errno = ENOTDIR;
  return S_ISDIR(facts.st_mode);
}

static void create_directories(const gcs_handle *system, const char *path, TF_Status *status) {
  (void)system;
  char *local = gcs_locate(path, status);
  if (!local) return;
  if (!gcs_create_parents(local) || !ensure_directory(local)) gcs_fail(path, status);
  free(local);
}

static void delete_file(const gcs_handle *system, const char *path, TF_Status *status) {
  (void)system;
  char *local = gcs_locate(path, status);
  if (local && unlink(local) != 0) gcs_fail(path, status);
  free(local);
}

static void delete_directory(const gcs_handle *system, const char *path, TF_Status *status) {
  (void)system;
  char *local = gcs_locate(path, status);
  if (local && rmdir(local) != 0) gcs_fail(path, status);
  free(local);
}

static void rename_path(const gcs_handle *system, const char *from, const char *to,
                        TF_Status *status) {
  (void)system;
  char *source = gcs_locate(from, status);
  char *target = source ? gcs_locate(to, status) : NULL;
  if (target && (!gcs_create_parents(target) || rename(source, target) != 0))
    gcs_fail(from, status);
  free(source);
  free(target);
}

static void stat_path(const gcs_handle *system, const char *path, gcs_statistics *statistics,
                      TF_Status *status) {
  (void)system;
  char *local = gcs_locate(path, status);
  if (!local) return;
  struct stat facts;
  if (stat(local, &facts) == 0) {
    *statistics = (gcs_statistics){.length = facts.st_size,
                                   .modified_ns = facts.st_mtim.tv_sec * INT64_C(1000000000) +
                                                  facts.st_mtim.tv_nsec,
                                   .is_directory = S_ISDIR(facts.st_mode)};
  } else {
    if (errno == ENOTDIR) errno = ENOENT;
    gcs_fail(path, status);
  }
  free(local);
}

static void exists(const gcs_handle *system, const char *path, TF_Status *status) {
  gcs_statistics ignored;
  stat_path(system, path, &ignored, status);
}

static const gcs_system_ops system_ops = {
    .init = init,
    .cleanup = cleanup,
    .open_to_read = gcs_open_to_read,
    .open_to_write = gcs_open_to_write,
    .open_to_append = gcs_open_to_append,
    .open_region = gcs_open_region,
    .create_directory = create_directories,
    .create_directories = create_directories,
    .delete_file = delete_file,
    .delete_directory = delete_directory,
    .rename = rename_path,
    .exists = exists,
    .stat = stat_path,
    .translate = translate,
    .children = gcs_children,
    .matches = gcs_matches,
};

// If memory runs out the table is missing, and TensorFlow refuses the scheme.
static gcs_table copy_table(const void *ops, size_t size) {
  void *copy = malloc(size);
  return (gcs_table){.size = size, .ops = copy ? memcpy(copy, ops, size) : NULL};
}

// TensorFlow refuses "gs" if its own client has the name. The drop-in then
// points that name at the filesystem that is registered as "softpod".
void TF_InitPlugin(gcs_plugin *plugin) {
  static const char *const names[] = {"softpod", "gs"};
  enum { COUNT = sizeof names / sizeof *names };
  *plugin =
      (gcs_plugin){.schemes = calloc(COUNT, sizeof(gcs_scheme)), .allocate = malloc, .free = free};
  if (!plugin->schemes) return;
  plugin->scheme_count = COUNT;
  for (size_t i = 0; i < COUNT; i++)
    plugin->schemes[i] = (gcs_scheme){.name = strdup(names[i]),
                                      .system = copy_table(&system_ops, sizeof system_ops),
                                      .reader = copy_table(&gcs_reader, sizeof gcs_reader),
                                      .writer = copy_table(&gcs_writer, sizeof gcs_writer),
                                      .region = copy_table(&gcs_region, sizeof gcs_region)};
}
