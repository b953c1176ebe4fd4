// The widest vector of float32 in the instruction set that a *.simd.c file is compiled for.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define SP_LANES 16
#define SP_X86(name) _mm512_##name
#elif defined(__AVX2__)
#include <immintrin.h>
#define SP_LANES 8
#define SP_X86(name) _mm256_##name
#elif defined(__x86_64__)
#include <emmintrin.h>
#define SP_LANES 4
#define SP_X86(name) _mm_##name
#else
#include <arm_neon.h>
#define SP_LANES 4
#endif

#define SP_INLINE static inline __attribute__((always_inline))

typedef float sp_floats __attribute__((vector_size(4 * SP_LANES)));
// What a comparison gives: all ones in a lane where it holds.
typedef int32_t sp_mask __attribute__((vector_size(4 * SP_LANES)));
typedef uint32_t sp_words __attribute__((vector_size(4 * SP_LANES)));

SP_INLINE sp_floats sp_floats_load(const float *from) {
  sp_floats x;
  memcpy(&x, from, sizeof x);
  return x;
}

SP_INLINE void sp_floats_store(float *to, sp_floats x) { memcpy(to, &x, sizeof x); }

SP_INLINE sp_floats sp_floats_splat(float x) { return x - (sp_floats){0}; }

SP_INLINE sp_floats sp_floats_abs(sp_floats x) { return (sp_floats)((sp_words)x & INT32_MAX); }

// Rounds twice where the instruction set cannot fuse.
SP_INLINE sp_floats sp_floats_fma(sp_floats x, sp_floats y, sp_floats z) {
#if defined(__FMA__)
  return SP_X86(fmadd_ps)(x, y, z);
#elif defined(SP_X86)
  return x * y + z;
#else
  return vfmaq_f32(z, x, y);
#endif
}

SP_INLINE sp_floats sp_floats_select(sp_mask mask, sp_floats yes, sp_floats no) {
#if SP_LANES == 8
  return _mm256_blendv_ps(no, yes, (sp_floats)mask);
#else
  return (sp_floats)((mask & (sp_mask)yes) | (~mask & (sp_mask)no));
#endif
}

SP_INLINE bool sp_mask_any(sp_mask mask) {
#if SP_LANES == 16
  return _mm512_movepi32_mask((__m512i)mask);
#elif defined(SP_X86)
  return SP_X86(movemask_ps)((sp_floats)mask);
#else
  return vmaxvq_u32((uint32x4_t)mask);
#endif
}

SP_INLINE bool sp_mask_all(sp_mask mask) {
#if SP_LANES == 16
  return _mm512_movepi32_mask((__m512i)mask) == 0xffff;
#elif defined(SP_X86)
  return SP_X86(movemask_ps)((sp_floats)mask) == (1 << SP_LANES) - 1;
#else
  return vminvq_u32((uint32x4_t)mask);
#endif
}

// x < y ? x : y and x > y ? x : y, so y if either is NaN.
#ifdef SP_X86
SP_INLINE sp_floats sp_floats_lesser(sp_floats x, sp_floats y) { return SP_X86(min_ps)(x, y); }
SP_INLINE sp_floats sp_floats_greater(sp_floats x, sp_floats y) { return SP_X86(max_ps)(x, y); }
SP_INLINE sp_floats sp_floats_sqrt(sp_floats x) { return SP_X86(sqrt_ps)(x); }
#else
SP_INLINE sp_floats sp_floats_lesser(sp_floats x, sp_floats y) {
  return sp_floats_select(x < y, x, y);
}
SP_INLINE sp_floats sp_floats_greater(sp_floats x, sp_floats y) {
  return sp_floats_select(x > y, x, y);
}
SP_INLINE sp_floats sp_floats_sqrt(sp_floats x) { return vsqrtq_f32(x); }
#endif

SP_INLINE sp_mask sp_floats_is_nan(sp_floats x) {
  return x != x; // NOLINT(misc-redundant-expression)
}

// SP_FN_MIN and SP_FN_MAX.
SP_INLINE sp_floats sp_floats_min(sp_floats x, sp_floats y) {
  return sp_floats_select(sp_floats_is_nan(x), x, sp_floats_lesser(x, y));
}
SP_INLINE sp_floats sp_floats_max(sp_floats x, sp_floats y) {
  return sp_floats_select(sp_floats_is_nan(x), x, sp_floats_greater(x, y));
}
