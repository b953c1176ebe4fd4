// Finding JAX's CUDA plugin, and doing for it what JAX's Python would do.
#pragma once

#include "base/arena.h"
#include "io/path.h"

typedef struct sp_cuda {
  const char *toolkit;    // The folder of bin/ptxas and nvvm; NULL leaves the search to XLA.
  sp_path_list libraries; // NVIDIA's, from pip.
} sp_cuda;

// NOT_FOUND says where it looked, and what to install.
SP_MUST_USE sp_status *sp_cuda_find_plugin(sp_arena *arena, const char **path);
// Whether the file has the name that JAX gives it.
bool sp_is_cuda_plugin(const char *path);

// Loads the libraries that pip has put beside the plugin or in the active environment, so that the
// plugin finds them. On a machine with a driver, it refuses to go on without the essential ones.
SP_MUST_USE sp_status *sp_cuda_prepare(const char *plugin, sp_arena *arena, sp_cuda *out);

// Consumes the plugin's failure to make a client, and adds the likely cause and its fix.
SP_MUST_USE sp_status *sp_cuda_explain(sp_status *status);
