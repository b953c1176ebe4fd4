// Moving bools and bfloat16 between memory and the 32-bit lanes of a vector.
#pragma once

#include "kernels/elementwise/vector.h"

typedef uint8_t sp_lane_bytes __attribute__((vector_size(SP_LANES)));
typedef uint16_t sp_lane_halves __attribute__((vector_size(2 * SP_LANES)));

// Compilers split the generic conversions of a 256-bit vector into many small steps.

SP_INLINE sp_mask sp_mask_load(const uint8_t *from) {
#if SP_LANES == 16
  return (sp_mask)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from)) > 0;
#elif SP_LANES == 8
  return (sp_mask)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from)) > 0;
#else
  return (sp_mask){from[0], from[1], from[2], from[3]} > 0;
#endif
}

// Each word must be below 2^16.
SP_INLINE sp_lane_halves sp_words_to_halves(sp_words x) {
#if SP_LANES == 8
  return (sp_lane_halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                                          _mm256_extracti128_si256((__m256i)x, 1));
#else
  return __builtin_convertvector(x, sp_lane_halves);
#endif
}

SP_INLINE void sp_mask_store(uint8_t *to, sp_mask mask) {
  sp_words ones = (sp_words)mask >> 31;
#if SP_LANES == 8
  __m128i halves = (__m128i)sp_words_to_halves(ones), bytes = _mm_packus_epi16(halves, halves);
#else
  sp_lane_bytes bytes = __builtin_convertvector(ones, sp_lane_bytes);
#endif
  memcpy(to, &bytes, SP_LANES);
}

SP_INLINE sp_floats sp_floats_load_bf16(const uint16_t *from) {
  sp_lane_halves halves;
  memcpy(&halves, from, sizeof halves);
#if SP_LANES == 16
  sp_words words = (sp_words)_mm512_cvtepu16_epi32((__m256i)halves);
#elif SP_LANES == 8
  sp_words words = (sp_words)_mm256_cvtepu16_epi32((__m128i)halves);
#else
  sp_words words = __builtin_convertvector(halves, sp_words);
#endif
  return (sp_floats)(words << 16);
}

// Each lane must hold a bfloat16 exactly.
SP_INLINE void sp_floats_store_bf16(uint16_t *to, sp_floats x) {
  sp_lane_halves halves = sp_words_to_halves((sp_words)x >> 16);
  memcpy(to, &halves, sizeof halves);
}

// As sp_f32_to_bf16 rounds.
SP_INLINE sp_floats sp_floats_round_to_bf16(sp_floats x) {
  sp_words bits = (sp_words)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
  sp_floats quiet = (sp_floats)(bits | 0x400000);
  return (sp_floats)((sp_words)sp_floats_select(sp_floats_is_nan(x), quiet, (sp_floats)rounded) &
                     0xffff0000);
}
