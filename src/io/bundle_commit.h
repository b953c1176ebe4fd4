// Replacing a checkpoint, which is several files, in one step.
#pragma once

#include "io/path.h"
#include "io/table.h"

enum { SP_MOST_SHARDS = 99998 }; // Their names have five digits, and a commit needs one count more.

// Makes `prefix` the checkpoint of these entries, which lack the header, and these synced data
// files, which are moved. Wherever it stops, `prefix` is the old checkpoint or the new one.
SP_MUST_USE sp_status *sp_bundle_commit(const char *prefix, sp_table entries, sp_path_list shards,
                                        sp_arena *scratch);
