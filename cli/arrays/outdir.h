// --outdir: each result as FOLDER/KEY.npy, with "/" and "%" in a key written %2F and %25.
#pragma once

#include "cli/common/names.h"
#include "softpod/softpod.h"

// Makes the folder, and finds out whether the files could be written.
bool outdir_prepare(const char *folder, const name_list *keys, bool may_overwrite);
bool outdir_write(const char *folder, const char *key, sp_tensor *tensor);
