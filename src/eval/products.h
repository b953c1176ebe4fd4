// What the kernels call a product, a convolution or a pooling. No pointers are set.
#pragma once

#include "ir/ir.h"
#include "kernels/conv.h"
#include "kernels/matmul.h"

// For dense operands.
sp_matmul sp_matmul_of(const sp_instr *dot);
sp_convolution sp_convolution_of(const sp_instr *instr);
sp_sliding sp_sliding_of(const sp_instr *instr);
