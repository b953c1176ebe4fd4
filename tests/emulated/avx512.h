// Lets the AVX-512 variants of the *.simd.c files run on a CPU with only AVX2; see simd.cmake.
//
// It is included before each of them. The compiler already lowers generic vectors of 64 bytes, so
// only the intrinsics need stand-ins. This tests the variants' widths, tiles and tails, but not the
// instructions that a compiler would choose for them.
#pragma once

#include <immintrin.h>
#include <math.h>
#include <sleef.h>
#include <stdint.h>
#include <string.h>

#define SP_EMULATES_AVX512
#define __AVX512F__ 1

// ---- What AVX2 does to each half ----

typedef union {
  __m512 whole;
  __m256 half[2];
} sp_halves;

#define SP_HALF(x, i) ((sp_halves){x}).half[i]
#define SP_JOINED(low, high) ((sp_halves){.half = {low, high}}).whole

#define SP_BY_HALVES_1(name, half)                                                                 \
  static inline __m512 name(__m512 x) {                                                            \
    return SP_JOINED(half(SP_HALF(x, 0)), half(SP_HALF(x, 1)));                                    \
  }
#define SP_BY_HALVES_2(name, half)                                                                 \
  static inline __m512 name(__m512 x, __m512 y) {                                                  \
    return SP_JOINED(half(SP_HALF(x, 0), SP_HALF(y, 0)), half(SP_HALF(x, 1), SP_HALF(y, 1)));      \
  }
#define SP_SLEEF(arity, name)                                                                      \
  SP_BY_HALVES_##arity(Sleef_##name##f16_u10avx512f, Sleef_##name##f8_u10avx2)

SP_SLEEF(1, expm1)
SP_SLEEF(1, log)
SP_SLEEF(1, log1p)
SP_SLEEF(1, finz_sin)
SP_SLEEF(1, finz_cos)
SP_SLEEF(1, finz_tan)
SP_SLEEF(1, asin)
SP_SLEEF(1, acos)
SP_SLEEF(1, atan)
SP_SLEEF(1, sinh)
SP_SLEEF(1, cosh)
SP_SLEEF(1, asinh)
SP_SLEEF(1, acosh)
SP_SLEEF(1, atanh)
SP_SLEEF(2, atan2)

#define _mm512_sqrt_ps sp_sqrt_ps
#define _mm512_min_ps sp_min_ps
#define _mm512_max_ps sp_max_ps
SP_BY_HALVES_1(sp_sqrt_ps, _mm256_sqrt_ps)
SP_BY_HALVES_2(sp_min_ps, _mm256_min_ps)
SP_BY_HALVES_2(sp_max_ps, _mm256_max_ps)

#undef _mm512_roundscale_ps
#define _mm512_roundscale_ps(x, mode)                                                              \
  SP_JOINED(_mm256_round_ps(SP_HALF(x, 0), mode), _mm256_round_ps(SP_HALF(x, 1), mode))

#define _mm512_fmadd_ps sp_fmadd_ps
static inline __m512 sp_fmadd_ps(__m512 x, __m512 y, __m512 z) {
  return SP_JOINED(_mm256_fmadd_ps(SP_HALF(x, 0), SP_HALF(y, 0), SP_HALF(z, 0)),
                   _mm256_fmadd_ps(SP_HALF(x, 1), SP_HALF(y, 1), SP_HALF(z, 1)));
}

// ---- Lane by lane ----

#define _mm512_maskz_loadu_ps sp_maskz_loadu_ps
static inline __m512 sp_maskz_loadu_ps(__mmask16 mask, const float *from) {
  float lanes[16];
  for (int i = 0; i < 16; i++) lanes[i] = mask >> i & 1 ? from[i] : 0;
  __m512 x;
  memcpy(&x, lanes, sizeof x);
  return x;
}

#define _mm512_mask_storeu_ps sp_mask_storeu_ps
static inline void sp_mask_storeu_ps(float *to, __mmask16 mask, __m512 x) {
  for (int i = 0; i < 16; i++)
    if (mask >> i & 1) to[i] = x[i];
}

#define _mm512_movepi32_mask sp_movepi32_mask
static inline __mmask16 sp_movepi32_mask(__m512i x) {
  return (__mmask16)(_mm256_movemask_ps(SP_HALF((__m512)x, 0)) |
                     _mm256_movemask_ps(SP_HALF((__m512)x, 1)) << 8);
}

#define _mm512_set1_epi64(x) ((long long)(x) + (__m512i){0})
#define _mm512_mul_epu32(x, y) ((__m512i)(((__v8du)(x)&UINT32_MAX) * ((__v8du)(y)&UINT32_MAX)))
#define _mm512_cvtepu8_epi32(x) ((__m512i) __builtin_convertvector((__v16qu)(x), __v16su))
#define _mm512_cvtepu16_epi32(x) ((__m512i) __builtin_convertvector((__v16hu)(x), __v16su))
