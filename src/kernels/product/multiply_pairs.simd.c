// The microkernel for pairs of bfloat16, each of which has the place of one float.
#include "kernels/product/vector.h"

#if defined(__AVX512F__) || (defined(__x86_64__) && !defined(__AVX2__))

typedef uint32_t pairs __attribute__((vector_size(sizeof(vector))));

SPECIALIZED vector spread(const float *element) {
  uint32_t pair;
  memcpy(&pair, element, sizeof pair);
  return (vector)(pair + (pairs){0});
}

SPECIALIZED vector add_products(vector left, vector right, vector sums) {
#if defined(__AVX512F__) && !defined(SP_EMULATES_AVX512)
  // As assembly, because the rest of the file must not be compiled for AVX-512 BF16.
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
  return sums;
#else
  sums += (vector)((pairs)left >> 16 << 16) * (vector)((pairs)right >> 16 << 16);
  return sums + (vector)((pairs)left << 16) * (vector)((pairs)right << 16);
#endif
}

#include "kernels/product/microkernel.h"

const sp_block_kernels SP_SIMD(sp_pair_block_kernels) = {
    .element_size = sizeof(float),
    .panel = PANEL,
    .lanes = LANES,
    .matrix_depth = SP_MOST_MATRIX_DEPTH,
    .packed_bytes = PACKED_BYTES,
    .multiply = multiply,
    .sum = SP_SIMD(sp_f32_sum),
    .pack = SP_SIMD(sp_f32_pack),
};

#endif
