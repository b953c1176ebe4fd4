// The ops that XLA compiles for a TPU, and on what terms.
#pragma once

#include "graph/graph.h"

enum { SP_MOST_TYPE_LIMITS = 6 };

typedef struct sp_tpu_kernel {
  const char *op;
  const char *constants; // The inputs that must be known when compiling, separated by spaces.
  // The type attributes that allow less than the TPU has. Bit i stands for type number i.
  struct sp_type_limit {
    const char *attr;
    uint64_t types;
  } limits[SP_MOST_TYPE_LIMITS];
} sp_tpu_kernel;

// NULL if it has none.
const sp_tpu_kernel *sp_find_tpu_kernel(const char *op);
// Resources and variants count, since the compiler takes them apart.
bool sp_tpu_has_type(sp_dtype dtype);
bool sp_limit_allows(const struct sp_type_limit *limit, sp_dtype dtype);
// Also for the types that softpod cannot hold.
const char *sp_any_dtype_name(sp_dtype dtype);
