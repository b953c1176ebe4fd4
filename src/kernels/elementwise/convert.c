// Conversions that involve no float32.
#include "kernels/elementwise/convert.h"

#define DEFINE_FROM(...) SP_TARGET_TYPES(SP_DEFINE_CONVERSION, __VA_ARGS__)
#define LIST_FROM(...) SP_TARGET_TYPES(SP_LIST_CONVERSION, __VA_ARGS__)

SP_SOURCE_TYPES(DEFINE_FROM)
const sp_conversion_table sp_other_conversions = {{SP_SOURCE_TYPES(LIST_FROM)}};
