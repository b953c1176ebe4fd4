// A TensorFlow filesystem that serves gs:// paths from local folders.
#pragma once

#include "interface.h"

typedef struct {
  const char *prefix; // Such as gs://bucket, with no slash at the end.
  const char *folder; // Absolute.
} gcs_mount;

// Returns the mount that serves `path`, which lasts for ever, or else sets
// `status` and returns NULL.
const gcs_mount *gcs_find_mount(const char *path, TF_Status *status);

// Returns the local name of `path`, which the caller frees, or else sets
// `status` and returns NULL.
char *gcs_locate(const char *path, TF_Status *status);

// Creates the folders that lead to `local`. Returns false, with errno, if not.
bool gcs_create_parents(char *local);

// Reports errno, as the reason that something failed on `path`.
void gcs_fail(const char *path, TF_Status *status);

gcs_open_op gcs_open_to_read, gcs_open_to_write, gcs_open_to_append, gcs_open_region;
gcs_list_op gcs_children, gcs_matches;

extern const gcs_reader_ops gcs_reader;
extern const gcs_writer_ops gcs_writer;
extern const gcs_region_ops gcs_region;

// Serves `prefix` from `folder`. The longest prefix of a path wins, and among
// equals the latest. Returns false if memory ran out. Safe on any thread.
SP_API bool softpod_map_path(const char *prefix, const char *folder);

// Called by tf.experimental.register_filesystem_plugin, after softpod_tensorflow_load.
SP_API void TF_InitPlugin(gcs_plugin *plugin);
