// All the programs in a model's file, for looking at: each meta graph of a SavedModel and each
// module of an MLIR file. One that cannot be read does not hide the others.
//
// Nothing here needs weights or checks an op. An MLIR module's entry function, main or else the
// first public one, becomes its graph, with a Placeholder for each argument, resources included.
// Its nodes are named "lineN/Op", and an elided constant has the op SP_ELIDED_OP.
#pragma once

#include "import/format.h"
#include "import/model.h"
#include "proto/saved_model.pb-c.h"

#define SP_ELIDED_OP "ConstWithElidedValue"

typedef struct sp_part {
  const sp_model *model;        // NULL if it cannot be read,
  const sp_status *problem;     // and then why not, with the file's own line and column for MLIR.
  const Sp__MetaGraphDef *meta; // NULL for a GraphDef or MLIR.
  const char *tags;             // Comma-separated; empty if there are none.
  int first_line, last_line;    // Of an MLIR module, else 0.
  bool is_default;              // sp_model_load reads this one when it is given no tags.
} sp_part;

typedef struct sp_contents {
  const char *path; // The file itself, where a folder was given.
  sp_format format;
  sp_part *parts;
  int part_count; // At least 1.
} sp_contents;

// Everything lives in `arena`. Given tags, only their meta graph is a part. `options` may be NULL.
SP_MUST_USE sp_status *sp_read_contents(const char *path, const sp_model_options *options,
                                        sp_arena *arena, sp_contents *out);

// The TPU cluster that a node is marked for, by _tpu_replicate or _replication_info; else empty.
sp_bytes sp_cluster_of_def(const Sp__NodeDef *def);
