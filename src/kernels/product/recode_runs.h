// Recoding one run of elements.
#pragma once

#include "kernels/isa.h"
#include "tensor/type.h"

typedef struct sp_run {
  sp_dtype dtype;
  const void *first;
  const void *second; // For pairs: the partner of each, at the same stride. NULL stands for zeros.
  int64_t stride, count;
  uint32_t *to;
} sp_run;

typedef struct sp_run_recoders {
  void (*to_floats)(const sp_run *run);
  void (*to_pairs)(const sp_run *run);
} sp_run_recoders;

SP_SIMD_DECLARE(const sp_run_recoders, sp_recoders);
