// Which axes of an instruction's tensors are cut together, like the letters of an einsum. Both
// propagation and partitioning follow from this one description.
#pragma once

#include "spmd/cuts.h"

// Factors count from 1. An axis whose factor is 0 must be whole.
enum { SP_FACTOR_LIMIT = 2 * SP_MAX_RANK + 1, SP_DESCRIBED_TENSORS = 4 };

// Tensor 0 is the result, and tensor 1 + i is operand i.
typedef struct sp_factors {
  int count;
  uint8_t of[SP_DESCRIBED_TENSORS][SP_MAX_RANK]; // Further operands are like the last.
  int64_t units[SP_FACTOR_LIMIT];                // If nonzero, a cut's parts must divide it.
  uint32_t summed;     // The factors that the result lacks. Cutting one leaves partial results,
  sp_function combine; // which this combines.
} sp_factors;

sp_factors sp_factors_of(const sp_instr *instr);

static inline const uint8_t *sp_factors_by_axis(const sp_factors *factors, int tensor) {
  return factors->of[tensor < SP_DESCRIBED_TENSORS ? tensor : SP_DESCRIBED_TENSORS - 1];
}

static inline const sp_instr *sp_tensor_of(const sp_instr *instr, int tensor) {
  return tensor ? instr->operands[tensor - 1] : instr;
}

static inline bool sp_factor_admits(const sp_factors *factors, int factor, const sp_cut *cut) {
  return factor && factors->units[factor] % sp_parts(cut) == 0;
}

// The function for which zero is the identity.
static inline sp_function sp_sum_of(sp_dtype dtype) {
  return dtype == SP_BOOL ? SP_FN_OR : SP_FN_ADD;
}

static inline int64_t sp_gcd(int64_t a, int64_t b) {
  for (int64_t rest; b; a = b, b = rest) rest = a % b;
  return a;
}
