// The driver of matrix products, for operands in the form that its kernels read. No size is 0.
#pragma once

#include "kernels/matmul.h"
#include "kernels/product/block.h"

SP_MUST_USE sp_status *sp_multiply_matrices(const sp_block_kernels *kernels,
                                            const sp_matmul *product, sp_pool *pool);

// Whether it would pack b, unless given all of b as sp_pack_whole leaves it.
bool sp_packs_matrix(const sp_block_kernels *kernels, const sp_matmul *product);
