// A model as it was read from disk, whatever its format.
#pragma once

#include "io/path.h"
#include "proto/saved_model.pb-c.h"

// A string to feed: an asset's path.
typedef struct sp_asset {
  const char *tensor, *path;
} sp_asset;

struct sp_model {
  sp_arena arena; // Holds everything below.
  const char *path;
  const Sp__GraphDef *graph;
  // The chosen meta graph, whose graph_def is `graph`; NULL for a GraphDef or MLIR. The fields that
  // src/proto leaves out are kept as unknown fields, if the file was binary.
  const Sp__MetaGraphDef *meta;
  const Sp__SavedModel *saved_model; // With all its meta graphs, or NULL.
  const char *folder;                // A SavedModel's, as an absolute path, or NULL.
  sp_bytes all_modules;              // The text of an MLIR file that has several, else empty.
  const char *entry_function;        // The MLIR function that became the graph, or NULL.

  const sp_signature *signatures; // Sorted by name, without the init and train op entries.
  int signature_count;

  // The saver, or NULL: feeding a checkpoint's prefix and running an op restores or saves the
  // variables.
  const char *saver_prefix_tensor, *restore_op, *save_op;

  // What a SavedModel does on loading. Each is NULL or empty if the model has none.
  const char *variables_prefix;
  const char *init_op;
  const sp_asset *assets;
  int asset_count;
};

// Adds the real paths of the folders that hold a SavedModel's files. There are two if its graph is
// a link, as in Bazel's trees and Hugging Face's cache, whose other links lead to the same place.
SP_MUST_USE sp_status *sp_add_model_folders(const sp_model *model, sp_arena *arena,
                                            sp_path_list *folders);
