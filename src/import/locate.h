// Finds the file that holds a model, from the path that a user typed.
#pragma once

#include "base/arena.h"

// A folder gives its saved_model.pb or saved_model.pbtxt, or that of its highest numbered
// subfolder. Any other path is its own answer. The result lives in the arena.
SP_MUST_USE sp_status *sp_locate_model(const char *path, sp_arena *arena, const char **out);

// The absolute path of the folder that holds `file`, so that it outlasts a change of directory.
SP_MUST_USE sp_status *sp_locate_folder_of(const char *file, sp_arena *arena, const char **out);

// INVALID_ARGUMENT: a checkpoint was given in place of a model.
SP_FAILURE sp_status *sp_checkpoint_as_model_error(const char *path);
