// Looks at a version's files before it is loaded. `folder` is a real path.
#pragma once

#include "base/arena.h"

// The real path of a file, which need not exist. PERMISSION_DENIED if it leads out of the folder.
SP_MUST_USE sp_status *sv_find_file(const char *folder, const char *name, sp_arena *arena,
                                    const char **out);

// Fails if the SavedModel, its checkpoint or an asset is missing, as in a folder that is half
// copied. *signatures, in `arena`, is a serialised SignatureDefMap: it has more than an
// sp_signature holds.
SP_MUST_USE sp_status *sv_inspect(const char *folder, const char *tags, sp_arena *arena,
                                  sp_bytes *signatures);
