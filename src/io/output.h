// Writing files that appear whole or not at all, even if the process or the machine dies.
#pragma once

#include "base/arena.h"

// A file that is being written as PATH.tmp. That name is fixed, so a killed writer leaves one such
// file at most, which the next writer takes over; a living writer holds a lock on it.
typedef struct sp_output {
  const char *path, *temporary;
  int descriptor;
  int64_t size;
} sp_output;

// Makes any missing folders, and waits for any other writer of the path. Freeing the arena discards
// the file, unless it was committed.
SP_MUST_USE sp_status *sp_output_open(const char *path, sp_arena *arena, sp_output **out);
SP_MUST_USE sp_status *sp_output_write(sp_output *file, const void *data, size_t size);
SP_MUST_USE sp_status *sp_output_sync(sp_output *file);
// Syncs the file, gives it its name and syncs the folder. It replaces a symbolic link.
SP_MUST_USE sp_status *sp_output_commit(sp_output *file);

// All of the above.
SP_MUST_USE sp_status *sp_write_file(const char *path, sp_bytes content);

// Adds to a log that was opened with O_APPEND. An entry that does not fit is taken back, so that
// later ones can be read.
SP_MUST_USE sp_status *sp_append_whole(int descriptor, const char *path, sp_bytes entry);

// Keeps out any other holder of the same path and purpose, in any process, until the arena is
// freed.
SP_MUST_USE sp_status *sp_lock_name(const char *path, const char *purpose, sp_arena *arena);

// Makes the missing folders on the way to `path`.
SP_MUST_USE sp_status *sp_make_folders_for(const char *path);
// Makes the names in the folder of `path` durable.
SP_MUST_USE sp_status *sp_sync_folder_of(const char *path);
