// What --map-path, --allow-write, --allow-read, --restore and --save tell the library about paths.
#pragma once

#include "cli/steps/run_options.h"
#include "softpod/softpod.h"

typedef struct {
  sp_path_mapping *mappings;
  size_t mapping_count;
  name_list writable_folders, readable_folders;
  char *save_folder, *restore_folder;
} run_paths;

// Also finds out, where it can, whether --save could be written.
// Free `out` whether or not this succeeds; the options must outlive it.
bool paths_prepare(const run_options *options, run_paths *out);
void paths_free(run_paths *paths);
