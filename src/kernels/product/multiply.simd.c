// The microkernel for float32.
#include "kernels/product/vector.h"

// Sanitizers cannot see into assembly.
#if defined(__AVX2__) && !defined(__AVX512F__) && defined(IS_SPECIALIZED) && defined(__OPTIMIZE__)
#include "kernels/product/fours_avx2.h"
#define HAS_FOURS
#endif

SPECIALIZED vector spread(const float *element) { return splat(*element); }

SPECIALIZED vector add_products(vector left, vector right, vector sums) {
  return multiply_add(left, right, sums);
}

#include "kernels/product/microkernel.h"

const sp_block_kernels SP_SIMD(sp_f32_block_kernels) = {
    .element_size = sizeof(float),
    .panel = PANEL,
    .lanes = LANES,
    .matrix_depth = SP_MOST_MATRIX_DEPTH,
    .packed_bytes = PACKED_BYTES,
    .multiply = multiply,
    .dot = SP_SIMD(sp_f32_dot),
    .multiply_channels = SP_SIMD(sp_f32_multiply_channels),
    .sum = SP_SIMD(sp_f32_sum),
    .max = SP_SIMD(sp_f32_max),
    .route_to_max = SP_SIMD(sp_f32_route_to_max),
    .pack = SP_SIMD(sp_f32_pack),
};
