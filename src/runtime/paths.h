// Every path that a graph reads or writes goes through here: the session maps its URLs to local
// folders, and confines what it touches. Results live in `arena`. Any thread may call these.
#pragma once

#include "io/bundle.h"
#include "runtime/host.h"

// Call this once, before any step runs.
SP_MUST_USE sp_status *sp_set_paths(sp_runtime *runtime, const sp_session_options *options);

// UNIMPLEMENTED for a URL that is not mapped. PERMISSION_DENIED if the session has readable folders
// and it lies outside them.
SP_MUST_USE sp_status *sp_path_to_read(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                                       const char **out);
// The same holds for each of the checkpoint's files. The caller closes *out.
SP_MUST_USE sp_status *sp_checkpoint_to_read(const sp_runtime *runtime, sp_bytes name,
                                             sp_arena *arena, sp_bundle **out);
// As sp_match_paths, without what cannot be read. Each match is a name for sp_path_to_read.
SP_MUST_USE sp_status *sp_matching_files(const sp_runtime *runtime, sp_bytes pattern,
                                         sp_arena *arena, sp_path_list *out);

// The real path of a file, which need not exist; io/output.h writes it and makes its folders.
// PERMISSION_DENIED unless it lies inside a writable folder, with no hidden name below that.
SP_MUST_USE sp_status *sp_path_to_write(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                                        const char **out);
// The same for the start of several files' names, such as a checkpoint's prefix. It may be hidden.
// Only its folder is resolved, so open those files without following a symbolic link, as
// io/output.h does.
SP_MUST_USE sp_status *sp_prefix_to_write(const sp_runtime *runtime, sp_bytes name, sp_arena *arena,
                                          const char **out);
