// Linear algebra and Fourier transforms, as loops and products in the IR.
#pragma once

#include "graph/op.h"

extern const sp_op sp_solver_ops[], sp_decomposition_ops[], sp_tridiagonal_ops[], sp_fourier_ops[];
extern const sp_op *const sp_linalg_tables[];
