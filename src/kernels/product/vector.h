// Vectors of floats, as wide as the instruction set that a *.simd.c file is compiled for.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// A tile of SP_TILE_ROWS rows and TILE_VECTORS vectors fills most of the registers.
#if defined(__AVX512F__)
enum { LANES = 16, TILE_VECTORS = 4 };
#elif defined(__AVX2__)
enum { LANES = 8, TILE_VECTORS = 2 };
#elif defined(__aarch64__)
enum { LANES = 4, TILE_VECTORS = 4 };
#else
enum { LANES = 4, TILE_VECTORS = 2 };
#endif
enum { PANEL = LANES * TILE_VECTORS, LINE = SP_CACHE_LINE / sizeof(float) };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef float quad __attribute__((vector_size(4 * sizeof(float))));
// What comparing vectors gives: all ones in the lanes where it holds.
typedef int32_t vector_bits __attribute__((vector_size(sizeof(vector))));

// For functions whose constant arguments must unroll their loops, so that arrays become registers.
// Instrumented code would gain little from that, and take minutes to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(SP_EMULATES_AVX512)
#define SPECIALIZED static inline
#define UNROLLED
#elif defined(__clang__) // Given a count, it would unroll before inlining, and keep a loop.
#define IS_SPECIALIZED
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define IS_SPECIALIZED
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

// Hides how a pointer was derived. GCC would otherwise redo part of that arithmetic at each step.
SPECIALIZED const float *opaque(const float *pointer) {
  __asm__("" : "+r"(pointer));
  return pointer;
}

SPECIALIZED vector load(const float *from) {
  vector v;
  memcpy(&v, from, sizeof v);
  return v;
}

SPECIALIZED void store(float *to, vector v) { memcpy(to, &v, sizeof v); }

// Into the second cache. The address need not be valid.
SPECIALIZED void prefetch(const float *from) { __builtin_prefetch(from, 0, 2); }

// Subtracting zero, unlike adding it, changes no value.
SPECIALIZED vector splat(float value) { return value - (vector){0}; }

// Explicit, because a compiler that fused only some tiles would make results depend on the tiling.
SPECIALIZED vector multiply_add(vector x, vector y, vector sum) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(x, y, sum);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(x, y, sum);
#elif defined(__aarch64__)
  return vfmaq_f32(sum, x, y);
#else
  return x * y + sum;
#endif
}

// A `prefix` selects the first 1 to LANES lanes. Memory under the others is not touched, and they
// load as zero.
#if defined(__AVX512F__)

typedef __mmask16 prefix;
SPECIALIZED prefix prefix_of(int64_t count) { return (prefix)((1u << count) - 1); }
SPECIALIZED vector load_prefix(const float *from, prefix p) {
  return _mm512_maskz_loadu_ps(p, from);
}
SPECIALIZED void store_prefix(float *to, vector v, prefix p) { _mm512_mask_storeu_ps(to, p, v); }

#elif defined(__AVX2__)

typedef __m256i prefix;
SPECIALIZED prefix prefix_of(int64_t count) {
  return (prefix)((vector_bits){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}
SPECIALIZED vector load_prefix(const float *from, prefix p) { return _mm256_maskload_ps(from, p); }
SPECIALIZED void store_prefix(float *to, vector v, prefix p) { _mm256_maskstore_ps(to, p, v); }

#else

typedef int64_t prefix;
SPECIALIZED prefix prefix_of(int64_t count) { return count; }
SPECIALIZED vector load_prefix(const float *from, prefix p) {
  if (p == LANES) return load(from);
  vector v = {from[0]};
  UNROLLED for (int i = 1; i < LANES - 1; i++) v[i] = i < p ? from[i] : 0;
  return v;
}
SPECIALIZED void store_prefix(float *to, vector v, prefix p) {
  UNROLLED for (int i = 0; i < LANES; i++) {
    if (i < p) to[i] = v[i];
  }
}

#endif

// The whole vector, unless `partial`.
SPECIALIZED vector load_some(const float *from, bool partial, prefix p) {
  return partial ? load_prefix(from, p) : load(from);
}

SPECIALIZED void store_some(float *to, vector v, bool partial, prefix p) {
  if (partial) store_prefix(to, v, p);
  else store(to, v);
}
