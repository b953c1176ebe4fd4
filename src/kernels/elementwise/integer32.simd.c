// 32-bit integers and bools: labels, random bits and masks.
#include "kernels/elementwise/integer.h"

SP_DEFINE_INTEGER_KERNELS(SP_SIMD(sp_i32_kernels), SP_SIGNED_ROWS, i32, int32_t, uint32_t);
SP_DEFINE_INTEGER_KERNELS(SP_SIMD(sp_u32_kernels), SP_UNSIGNED_ROWS, u32, uint32_t, uint32_t);

// Any byte but 0 is true.
#define BOOL_ROWS(X, tag, T, U)                                                                    \
  X(tag, NOT, UNARY, T, T, !x)                                                                     \
  X(tag, AND, BINARY, T, T, (x != 0) & (y != 0))                                                   \
  X(tag, OR, BINARY, T, T, (x | y) != 0)                                                           \
  X(tag, XOR, BINARY, T, T, !x != !y)                                                              \
  X(tag, EQ, BINARY, T, T, !x == !y)                                                               \
  X(tag, NE, BINARY, T, T, !x != !y)

SP_DEFINE_INTEGER_KERNELS(SP_SIMD(sp_bool_kernels), BOOL_ROWS, logical, uint8_t, uint8_t);
