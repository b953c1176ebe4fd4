// One tensor's bytes in a checkpoint's data file.
#pragma once

#include "proto/bundle.pb-c.h"
#include "tensor/tensor.h"

// Reads the tensor of that type that `entry` locates, and verifies its checksum. With
// `may_map`, a large one stays in the file where it can; see mapping.h. With a NULL `out`, only
// checks that the file can hold it.
SP_MUST_USE sp_status *sp_shard_read(const char *path, const Sp__BundleEntryProto *entry,
                                     const sp_type *type, bool may_map, sp_tensor **out);
