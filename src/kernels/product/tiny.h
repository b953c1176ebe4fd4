// Products that would take longer to plan than to compute.
#pragma once

#include "kernels/matmul.h"

// Does a product that is not empty, and returns true, if it is one small block as it lies.
bool sp_multiply_if_tiny(const sp_matmul *product);
