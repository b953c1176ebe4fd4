// Writes TensorFlow checkpoints. Wherever one of these stops, by an error or a kill, `prefix` holds
// the checkpoint that it held before or the new one, whole. Missing folders are made.
#pragma once

#include "base/cancel.h"
#include "io/path.h"
#include "tensor/tensor.h"

typedef struct sp_saved_tensor {
  sp_bytes key;
  sp_bytes shape_and_slice; // As for sp_bundle_read. A key may repeat, for different slices.
  sp_tensor *tensor;        // If it is absent, it is here only while it is written.
  bool may_share; // If the same tensor was written under another key, this one points there too.
} sp_saved_tensor;

SP_MUST_USE sp_status *sp_bundle_write(const char *prefix, const sp_saved_tensor *tensors,
                                       int count, const sp_cancel *cancel);

// Joins one or more checkpoints, which are gone afterwards.
SP_MUST_USE sp_status *sp_bundle_merge(const char *prefix, sp_path_list parts);
