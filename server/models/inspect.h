// Looks at a version's files before it is loaded. `folders` are the real paths in which it may
// read, and the first is its own.
#pragma once

#include "io/path.h"

// The real path of a file, which need not exist. PERMISSION_DENIED if it leads out of them.
SP_MUST_USE sp_status *sv_find_file(sp_path_list folders, const char *name, sp_arena *arena,
                                    const char **out);

// Fails if the SavedModel, its checkpoint or an asset is missing, as in a folder that is half
// copied. *signatures, in `arena`, is a serialised SignatureDefMap: it has more than an
// sp_signature holds.
SP_MUST_USE sp_status *sv_inspect(sp_path_list folders, const char *tags, sp_arena *arena,
                                  sp_bytes *signatures);
