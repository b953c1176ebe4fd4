// The file named "checkpoint", in which a folder says which of its checkpoints is the latest.
#pragma once

#include "io/path.h"

// Makes `prefix` the latest of its folder. The others that the file lists stay listed.
SP_MUST_USE sp_status *sp_set_latest_checkpoint(const char *prefix);

// The prefix that a local folder stands for: its latest checkpoint, or a SavedModel's variables.
// NOT_FOUND if there is neither. PERMISSION_DENIED if the file names one outside the folder.
SP_MUST_USE sp_status *sp_find_latest_checkpoint(const char *folder, sp_arena *arena,
                                                 const char **out);
