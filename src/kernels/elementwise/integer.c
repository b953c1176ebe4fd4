// The integers that are too rare in large tensors to compile for each instruction set.
#include "kernels/elementwise/integer.h"

SP_DEFINE_INTEGER_KERNELS(sp_i8_kernels, SP_SIGNED_ROWS, i8, int8_t, uint8_t);
SP_DEFINE_INTEGER_KERNELS(sp_i16_kernels, SP_SIGNED_ROWS, i16, int16_t, uint16_t);
SP_DEFINE_INTEGER_KERNELS(sp_i64_kernels, SP_SIGNED_ROWS, i64, int64_t, uint64_t);
SP_DEFINE_INTEGER_KERNELS(sp_u8_kernels, SP_UNSIGNED_ROWS, u8, uint8_t, uint8_t);
SP_DEFINE_INTEGER_KERNELS(sp_u16_kernels, SP_UNSIGNED_ROWS, u16, uint16_t, uint16_t);
SP_DEFINE_INTEGER_KERNELS(sp_u64_kernels, SP_UNSIGNED_ROWS, u64, uint64_t, uint64_t);
