// Where a converted model goes: never over its input, and whole or not at all.
#pragma once

#include "io/path.h"

typedef struct sp_destination {
  const char *path;    // Without symbolic links.
  const char *staging; // A new folder beside it, which goes with the arena.
  bool force;
} sp_destination;

// INVALID_ARGUMENT if `path` is one of `inputs`, lies in one or holds one, wherever links lead.
// ALREADY_EXISTS if something is there, unless `force` is set and it is of the same kind.
SP_MUST_USE sp_status *sp_check_destination(const char *path, bool is_folder, bool force,
                                            sp_path_list inputs, sp_arena *arena);
// Checks, and makes the staging folder.
SP_MUST_USE sp_status *sp_destination_open(const char *path, bool is_folder, bool force,
                                           sp_path_list inputs, sp_arena *arena,
                                           sp_destination *out);
// Moves a file or folder from the staging folder to the destination.
SP_MUST_USE sp_status *sp_destination_publish(const sp_destination *destination,
                                              const char *staged);

// Copies a file, or a folder with all that is in it, following links, which must lead into
// `folders`. If `from` does not exist, this does nothing.
SP_MUST_USE sp_status *sp_copy_tree(const char *from, const char *to, sp_path_list folders,
                                    const sp_cancel *cancel);
