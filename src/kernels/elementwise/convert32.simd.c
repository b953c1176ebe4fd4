// Conversions from and to float32.
#include "kernels/elementwise/convert.h"

#define DEFINE_TO_F32(...) SP_DEFINE_CONVERSION(__VA_ARGS__, F32, float, REAL)
#define LIST_TO_F32(...) SP_LIST_CONVERSION(__VA_ARGS__, F32, float, REAL)
#define CONVERSIONS(FROM_F32, TO_F32)                                                              \
  SP_TARGET_TYPES(FROM_F32, F32, float, REAL)                                                      \
  SP_SOURCE_TYPES(TO_F32)                                                                          \
  TO_F32(F32, float, REAL)

CONVERSIONS(SP_DEFINE_CONVERSION, DEFINE_TO_F32)
const sp_conversion_table SP_SIMD(sp_f32_conversions) = {
    {CONVERSIONS(SP_LIST_CONVERSION, LIST_TO_F32)}};
