// Strings. A selected string refers to the same bytes as its operand.
#include <string.h>

#include "kernels/elementwise/span.h"

static bool equal(sp_bytes x, sp_bytes y) {
  return x.size == y.size && (!x.size || !memcmp(x.data, y.data, x.size));
}

SP_BINARY(string_eq, sp_bytes, uint8_t, equal(x, y))
SP_BINARY(string_ne, sp_bytes, uint8_t, !equal(x, y))
SP_SELECT(string_select, sp_bytes)

const sp_kernel_table sp_string_kernels = {
    {[SP_FN_EQ] = string_eq, [SP_FN_NE] = string_ne, [SP_FN_SELECT] = string_select}};
