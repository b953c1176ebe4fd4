#include "graph/advice.h"

#include <string.h>

#include "base/numbers.h"

static const char EMBEDDING[] =
    "softpod has no TPUEmbedding engine; use TPUEmbeddingV0 or ordinary embedding variables";
static const char SPARSE_CORE[] = "softpod has no SparseCore; use ordinary embedding variables";
static const char DTENSOR[] = "softpod does not run DTensor programs; use TPUStrategy, with "
                              "experimental_spmd_xla_partitioning for model parallelism";
static const char LAUNCH[] = "TensorFlow's own TPU rewrite made it; export the graph from before "
                             "that rewrite, which has TPUReplicateMetadata";
static const char PYTHON[] = "it calls back into the Python process that built the graph, and that "
                             "code is not in the file; write it with TensorFlow ops instead";
static const char STABLEHLO[] =
    "it holds serialised StableHLO; export with jax2tf's native_serialization=False";

// The first row whose fragment is part of the name counts.
static const struct {
  const char *fragment, *advice;
} rows[] = {
    {"PyFunc", PYTHON},
    {"XlaCallModule", STABLEHLO},
    {"TPUEmbedding", EMBEDDING},
    {"DedupData", EMBEDDING},
    {"SparseCore", SPARSE_CORE},
    {"XlaSparseDense", SPARSE_CORE},
    {"Minibatch", SPARSE_CORE},
    {"CooTensor", SPARSE_CORE},
    {"GlobalIterId", SPARSE_CORE},
    {"DTensor", DTENSOR},
    {"CopyToMesh", DTENSOR},
    {"Relayout", DTENSOR},
    {"TPUCompile", LAUNCH},
    {"TPUExecute", LAUNCH},
    {"TPUReshardVariables", LAUNCH},
    {"TpuHandleToProtoKey", LAUNCH},
    {"PlaceholderProgramKey", LAUNCH},
};

const char *sp_advice_for_missing_op(const char *name) {
  for (int i = 0; i < SP_LENGTH(rows); i++)
    if (strstr(name, rows[i].fragment)) return rows[i].advice;
  return NULL;
}
