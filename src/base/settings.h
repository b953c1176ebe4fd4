// How a session compiles its clusters.
#pragma once

#include <stdbool.h>

// Rows are (NAME, name, what it does). Each can be switched off, to measure it or to rule it out.
#define SP_OPTIMISATIONS(X)                                                                        \
  X(PARTITION, "partition", "gives each core of an SPMD cluster only its own tiles' work")         \
  X(MERGE, "merge", "computes equal values once")                                                  \
  X(PRUNE, "prune", "drops the values that nothing needs")                                         \
  X(EXCHANGE, "exchange", "sends replicas the rows of a sparse gradient, not the whole table")     \
  X(SPARSE, "sparse", "updates only the rows of a table that its gradient touches")                \
  X(PATCH, "patch", "writes a variable's changed rows in place when nothing else holds it")        \
  X(STACK, "stack", "makes the products that a loop sums one product after it")                    \
  X(LISTS, "lists", "does not clear a list that a loop overwrites")                                \
  X(LOCKSTEP, "lockstep", "runs the replicas as one program, which shares their weights' work")    \
  X(DISTRIBUTE, "distribute", "moves an all-reduce up through sums to the products in them")       \
  X(BUCKET, "bucket", "sends small, independent sums between hosts as one message")                \
  X(OVERLAP, "overlap", "goes on computing while a collective crosses between hosts")              \
  X(FUSE, "fuse", "joins elementwise instructions and reductions into loops")                      \
  X(WINDOW, "window", "moves padding into convolutions, and a ReLU's gradient past pooling")       \
  X(RECOMPUTE, "recompute", "computes cheap values again instead of storing them")                 \
  X(OVERWRITE, "overwrite", "lets a loop store its result over an input that it reads last")       \
  X(BAND, "band", "takes a few rows at a time through consecutive loops and pooling")              \
  X(GROUP, "group", "calls a dataset's function on many elements at once")                         \
  X(EPILOGUE, "epilogue", "folds transposes, bias, residual, ReLU and SGD into products")          \
  X(PREPARE, "prepare", "packs weights once for as long as they stay the same")                    \
  X(SPREAD, "spread", "broadcasts a small loop's constants when it is compiled")                   \
  X(REPLAY, "replay", "lowers a host op that only moves data once, not at every step")             \
  X(ZEROS, "zeros", "skips the zeros that a ReLU leaves in the operand of a product")              \
  X(WINOGRAD, "winograd", "computes 3x3 convolutions with fewer multiplications")

enum {
#define X(NAME, name, text) SP_INDEX_OF_##NAME,
  SP_OPTIMISATIONS(X)
#undef X
      SP_OPTIMISATION_COUNT
};

typedef enum sp_optimisation {
#define X(NAME, name, text) SP_OPT_##NAME = 1 << SP_INDEX_OF_##NAME,
  SP_OPTIMISATIONS(X)
#undef X
} sp_optimisation;

// A zeroed struct holds the defaults.
typedef struct sp_settings {
  unsigned disabled; // A set of sp_optimisation.
  // Products and convolutions round their float32 operands to bfloat16, as a TPU's do.
  bool tpu_precision;
  bool reports_partitions; // Keep what the partitioner decided, to explain it.
  // Replicas run alone and sum in their group's order, so no bit depends on the hosts.
  bool fixed_sum_order;
  // Among those that have shared its system. Each has its own numbers for unseeded random ops.
  unsigned session_number;
} sp_settings;

static inline bool sp_optimises(sp_settings settings, sp_optimisation optimisation) {
  return !(settings.disabled & optimisation);
}
