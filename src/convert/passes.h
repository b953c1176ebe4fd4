// The passes that free a model from the TPU, in the order in which pipeline.c runs them. Each
// leaves every body swept, and keeps the names of the graph's nodes that the meta graph refers to.
#pragma once

#include "edit/editor.h"

typedef struct sp_conversion {
  sp_editor *editor;
  void (*on_warning)(void *context, const char *message); // May be NULL.
  void *on_warning_context;
} sp_conversion;

SP_PRINTF(2, 3) void sp_conversion_warn(const sp_conversion *conversion, const char *format, ...);

// TPUPartitionedCall and BatchFunction become plain calls.
SP_MUST_USE sp_status *sp_convert_calls(sp_conversion *conversion);

// Each TPU cluster, in any body, becomes one copy for each replica, and replica 0 keeps the names.
// Collectives become arithmetic, and shards are joined.
SP_MUST_USE sp_status *sp_convert_clusters(sp_conversion *conversion);
// Infeed and outfeed become queues. It follows sp_convert_clusters, which gives each its core.
SP_MUST_USE sp_status *sp_convert_feeds(sp_conversion *conversion);
// Xla* ops, and forms of other ops that only XLA runs on a CPU, become plain ops.
SP_MUST_USE sp_status *sp_convert_xla_ops(sp_conversion *conversion);

// The ops that configure the system, pick a core or report a compilation become constants.
SP_MUST_USE sp_status *sp_convert_system_ops(sp_conversion *conversion);
// Clears the devices and attributes that mean something only with a TPU or other hosts.
SP_MUST_USE sp_status *sp_convert_placement(sp_conversion *conversion);
// Layer norms are spelt so that TensorFlow keeps their epsilon.
SP_MUST_USE sp_status *sp_convert_layer_norms(sp_conversion *conversion);
// bfloat16 becomes float32, everywhere but in the checkpoint.
SP_MUST_USE sp_status *sp_convert_to_float32(sp_conversion *conversion);
// Refuses what TensorFlow cannot run on a CPU.
SP_MUST_USE sp_status *sp_convert_verify(sp_conversion *conversion);
