// The float32 block kernels of one instruction set. Only *.simd.c files include this.
#pragma once

#include "kernels/isa.h"
#include "kernels/product/block.h"
#include "kernels/product/vector.h"

sp_block_kernel SP_SIMD(sp_f32_dot);
sp_block_kernel SP_SIMD(sp_f32_multiply_channels);
sp_block_kernel SP_SIMD(sp_f32_sum);
sp_block_kernel SP_SIMD(sp_f32_max);
sp_block_kernel SP_SIMD(sp_f32_route_to_max);
void SP_SIMD(sp_f32_pack)(const sp_packing *packing);
