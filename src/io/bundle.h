// Reads TensorFlow checkpoints ("tensor bundles"): PREFIX.index and PREFIX.data-*.
// Several threads may read one bundle at once. Every error names the file.
#pragma once

#include "io/path.h"
#include "io/table.h"
#include "tensor/tensor.h"

typedef struct sp_bundle sp_bundle;

// Reads the index. `prefix` may also be the name of the index or of a data file.
// NOT_FOUND: there is no such checkpoint. UNIMPLEMENTED: it has the V1 format.
SP_MUST_USE sp_status *sp_bundle_open(const char *prefix, sp_bundle **out);
// The same, with each of its files subject to sp_confine_path. The folders outlive the bundle.
SP_MUST_USE sp_status *sp_bundle_open_within(sp_path_list folders, const char *prefix,
                                             sp_bundle **out);
// Accepts NULL.
void sp_bundle_close(sp_bundle *bundle);

// From now on, large tensors may be mapped, not copied. Whoever uses them must watch
// sp_mapping_losses. They may outlive the bundle.
void sp_bundle_allow_mapping(sp_bundle *bundle);

// The type of the whole tensor stored under `key`. NOT_FOUND: no such key.
SP_MUST_USE sp_status *sp_bundle_type(const sp_bundle *bundle, sp_bytes key, sp_type *out);

// Reads a tensor and verifies its checksum. The caller releases *out.
// `shape_and_slice` is as for RestoreV2: empty for the whole tensor, else the whole shape and then
// "START,LENGTH" or "-" for each dimension, as in "4 6 0,2:-". It need not be a stored slice.
// NOT_FOUND: no such key, or a missing data file. DATA_LOSS: a file is truncated or corrupt.
SP_MUST_USE sp_status *sp_bundle_read(const sp_bundle *bundle, sp_bytes key,
                                      sp_bytes shape_and_slice, sp_tensor **out);

// How much of `path` is left without the ending of an index or a data file; all, if it has neither.
size_t sp_bundle_prefix_size(const char *path);

// The header, under the empty key, and then a BundleEntryProto for each tensor and slice.
const sp_table *sp_bundle_index(const sp_bundle *bundle);
int sp_bundle_shard_count(const sp_bundle *bundle);
// The name of a data file. NULL without memory.
const char *sp_bundle_shard_path(const char *prefix, int shard, int count, sp_arena *arena);
