// Plain loops for the element types that have no vector code.
#include "kernels/product/block.h"

#include <assert.h>
#include <math.h>

#include "base/numbers.h"
#include "kernels/isa.h"

SP_SIMD_DECLARE(const sp_block_kernels, sp_f32_block_kernels);
SP_SIMD_DECLARE(const sp_block_kernels, sp_pair_block_kernels);

enum { PANEL = 16, PACKED_BYTES = 256 << 10 };

// Defines a kernel that folds `update` over the steps. The update is for column `first + i`, and
// may use the `value` so far, the step's `a`, and STEP_B.
#define DEFINE_FOLD(name, type, identity, update)                                                  \
  static void name(const sp_block *block) {                                                        \
    typedef type element;                                                                          \
    for (const sp_offsets *row = block->rows; row < block->rows + block->row_count; row++) {       \
      for (int64_t first = 0; first < block->columns; first += PANEL) {                            \
        int64_t width = sp_min_i64(PANEL, block->columns - first);                                 \
        element values[PANEL];                                                                     \
        for (int i = 0; i < PANEL; i++) values[i] = (identity);                                    \
        for (int64_t s = 0; s < block->step_count; s++) {                                          \
          const element *a = (const element *)block->a + row->a + block->steps[s].a;               \
          for (int64_t i = 0; i < width; i++) {                                                    \
            element value = values[i];                                                             \
            values[i] = (element)(update);                                                         \
          }                                                                                        \
        }                                                                                          \
        element *c = (element *)block->c + row->other + first;                                     \
        for (int64_t i = 0; i < width; i++)                                                        \
          c[i] = block->accumulate ? (element)(c[i] + values[i]) : values[i];                      \
      }                                                                                            \
    }                                                                                              \
  }
#define STEP_B(offset) ((const element *)block->b)[block->steps[s].other + (offset)]

// `wide` is a type that `type` may be multiplied in: small integers would be promoted to int.
#define DEFINE_ARITHMETIC(suffix, type, wide)                                                      \
  DEFINE_FOLD(multiply_##suffix, type, 0,                                                          \
              value + (wide)a[0] * STEP_B(first / PANEL * block->panel_stride + i))                \
  DEFINE_FOLD(multiply_channels_##suffix, type, 0, value + (wide)a[first + i] * STEP_B(first + i)) \
  DEFINE_FOLD(sum_##suffix, type, 0, value + a[first + i])                                         \
  static void pack_##suffix(const sp_packing *p) {                                                 \
    typedef type element;                                                                          \
    for (int64_t j = 0; j < p->columns; j++) {                                                     \
      const element *from = (const element *)p->from + j * p->column_stride;                       \
      element *to = (element *)p->to + j / p->width * p->panel_stride + j % p->width;              \
      for (int64_t k = 0; k < p->depth; k++) to[k * p->width] = from[k * p->depth_stride];         \
    }                                                                                              \
  }

// `wrapping` has the bits of `type`, and sums that cannot overflow.
#define DEFINE_ORDER(suffix, type, wrapping, lowest, beats)                                        \
  DEFINE_FOLD(max_##suffix, type, lowest, beats(a[first + i], value) ? a[first + i] : value)       \
  static void route_to_max_##suffix(const sp_block *block) {                                       \
    if (!block->step_count) return;                                                                \
    for (const sp_offsets *row = block->rows; row < block->rows + block->row_count; row++) {       \
      for (int64_t j = 0; j < block->columns; j++) {                                               \
        const type *a = (const type *)block->a + row->a + j;                                       \
        int64_t best = block->steps[0].a;                                                          \
        for (int64_t s = 1; s < block->step_count; s++)                                            \
          if (beats(a[block->steps[s].a], a[best])) best = block->steps[s].a;                      \
        if (!block->accumulate)                                                                    \
          for (int64_t s = 0; s < block->step_count; s++)                                          \
            ((wrapping *)block->c)[row->a + j + block->steps[s].a] = 0;                            \
        ((wrapping *)block->c)[row->a + j + best] += ((const wrapping *)block->b)[row->other + j]; \
      }                                                                                            \
    }                                                                                              \
  }
#define INTEGER_BEATS(x, y) ((x) > (y))
#define FLOAT_BEATS(x, y) (!isnan(y) && !((x) <= (y)))

DEFINE_ARITHMETIC(u8, uint8_t, uint32_t)
DEFINE_ARITHMETIC(u16, uint16_t, uint32_t)
DEFINE_ARITHMETIC(u32, uint32_t, uint32_t)
DEFINE_ARITHMETIC(u64, uint64_t, uint64_t)
DEFINE_ARITHMETIC(f64, double, double)
DEFINE_ARITHMETIC(c64, float _Complex, float _Complex)

DEFINE_ORDER(i8, int8_t, uint8_t, INT8_MIN, INTEGER_BEATS)
DEFINE_ORDER(i16, int16_t, uint16_t, INT16_MIN, INTEGER_BEATS)
DEFINE_ORDER(i32, int32_t, uint32_t, INT32_MIN, INTEGER_BEATS)
DEFINE_ORDER(i64, int64_t, uint64_t, INT64_MIN, INTEGER_BEATS)
DEFINE_ORDER(u8, uint8_t, uint8_t, 0, INTEGER_BEATS)
DEFINE_ORDER(u16, uint16_t, uint16_t, 0, INTEGER_BEATS)
DEFINE_ORDER(u32, uint32_t, uint32_t, 0, INTEGER_BEATS)
DEFINE_ORDER(u64, uint64_t, uint64_t, 0, INTEGER_BEATS)
DEFINE_ORDER(f64, double, double, -INFINITY, FLOAT_BEATS)

#define ARITHMETIC(suffix, size)                                                                   \
  .element_size = (size), .panel = PANEL, .matrix_depth = SP_MOST_MATRIX_DEPTH / 4,                \
  .packed_bytes = PACKED_BYTES, .multiply = multiply_##suffix,                                     \
  .multiply_channels = multiply_channels_##suffix, .sum = sum_##suffix, .pack = pack_##suffix
#define ORDER(suffix) .max = max_##suffix, .route_to_max = route_to_max_##suffix

// Signed integers wrap as unsigned ones do.
static const sp_block_kernels plain_kernels[SP_DTYPE_LIMIT] = {
    [SP_I8] = {ARITHMETIC(u8, 1), ORDER(i8)},    [SP_U8] = {ARITHMETIC(u8, 1), ORDER(u8)},
    [SP_I16] = {ARITHMETIC(u16, 2), ORDER(i16)}, [SP_U16] = {ARITHMETIC(u16, 2), ORDER(u16)},
    [SP_I32] = {ARITHMETIC(u32, 4), ORDER(i32)}, [SP_U32] = {ARITHMETIC(u32, 4), ORDER(u32)},
    [SP_I64] = {ARITHMETIC(u64, 8), ORDER(i64)}, [SP_U64] = {ARITHMETIC(u64, 8), ORDER(u64)},
    [SP_F64] = {ARITHMETIC(f64, 8), ORDER(f64)}, [SP_C64] = {ARITHMETIC(c64, 8)},
};

const sp_block_kernels *sp_block_kernels_for(sp_dtype dtype) {
  if (dtype == SP_F32) return SP_SIMD_PICK(sp_f32_block_kernels);
  assert(plain_kernels[dtype].multiply);
  return &plain_kernels[dtype];
}

const sp_block_kernels *sp_pair_kernels(void) {
#ifdef SP_HAS_AVX_VARIANTS
  if (sp_active_isa() == SP_ISA_AVX512 && __builtin_cpu_supports("avx512bf16"))
    return &sp_pair_block_kernels_avx512;
  // The oldest set emulates that instruction, so that pairs are tested on every x86 CPU.
  if (sp_active_isa() == SP_ISA_PORTABLE) return &sp_pair_block_kernels_portable;
#endif
  return NULL;
}
