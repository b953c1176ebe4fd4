// Finding a file that pip has installed, from a process that need not be Python.
#pragma once

#include "base/arena.h"
#include "io/path.h"

// Adds the folders of packages that exist, best first: those of the active virtual environment, the
// active conda environment, the running program, softpod's own installation and PYTHONPATH.
SP_MUST_USE sp_status *sp_near_python_folders(sp_arena *arena, sp_path_list *folders);
// Adds those of the python3 on the PATH, which it runs to ask, then the user's and the system's.
SP_MUST_USE sp_status *sp_far_python_folders(sp_arena *arena, sp_path_list *folders);
