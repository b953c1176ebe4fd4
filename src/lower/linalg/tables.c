#include "lower/linalg/tables.h"

const sp_op *const sp_linalg_tables[] = {sp_solver_ops, sp_decomposition_ops, sp_tridiagonal_ops,
                                         sp_fourier_ops, NULL};
