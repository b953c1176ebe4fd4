// The arithmetic of float32.
#include "kernels/elementwise/real.h"

SP_REAL_ROWS(SP_DEFINE_ROW, f32, float, f)
SP_SELECT(f32_SELECT, float)

const sp_kernel_table SP_SIMD(sp_f32_arithmetic_kernels) = {
    {SP_REAL_ROWS(SP_LIST_ROW, f32, float, f) SP_LIST_ROW(f32, SELECT, )}};
