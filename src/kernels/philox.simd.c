#include "kernels/philox.h"

#include <string.h>

// Each lane works on one block. It holds a word in its low half, and anything in its high half.
// Compilers do not find the instruction that multiplies those halves, so it is named here.
#if defined(__AVX512F__)
#include <immintrin.h>
typedef uint64_t lanes __attribute__((vector_size(64)));
static inline lanes times(lanes x, uint32_t y) {
  return (lanes)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi64(y));
}
#elif defined(__AVX2__)
#include <immintrin.h>
typedef uint64_t lanes __attribute__((vector_size(32)));
static inline lanes times(lanes x, uint32_t y) {
  return (lanes)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi64x(y));
}
#else
typedef uint64_t lanes __attribute__((vector_size(8)));
static inline lanes times(lanes x, uint32_t y) { return (x & UINT32_MAX) * y; }
#endif

// A round waits for the one before it, so several vectors take turns.
enum {
  ROUNDS = 10,
  LANES = sizeof(lanes) / sizeof(uint64_t),
  VECTORS = 2,
  GROUP = VECTORS * LANES
};

static const uint32_t multipliers[2] = {0xd2511f53, 0xcd9e8d57};
static const uint32_t key_steps[2] = {0x9e3779b9, 0xbb67ae85};

typedef struct {
  lanes a, b, c, d;
} blocks;

static inline blocks counters(const sp_philox_stream *stream, int64_t first) {
  lanes low = {0};
  for (int lane = 0; lane < LANES; lane++) low[lane] = (uint64_t)lane;
  low += stream->counter_low + (uint64_t)first;
  lanes high = stream->counter_high - (lanes)(low < stream->counter_low); // True is -1.
  return (blocks){low, low >> 32, high, high >> 32};
}

static inline blocks mix(blocks x, uint64_t key, uint32_t round) {
  lanes from_a = times(x.a, multipliers[0]), from_c = times(x.c, multipliers[1]);
  return (blocks){(from_c >> 32) ^ x.b ^ ((uint32_t)key + round * key_steps[0]), from_c,
                  (from_a >> 32) ^ x.d ^ ((uint32_t)(key >> 32) + round * key_steps[1]), from_a};
}

static inline void generate_group(const sp_philox_stream *stream, int64_t first,
                                  uint64_t out[GROUP][2]) {
  blocks x[VECTORS];
  for (int64_t v = 0; v < VECTORS; v++) x[v] = counters(stream, first + v * LANES);
#pragma GCC unroll 10
  for (uint32_t round = 0; round < ROUNDS; round++)
    for (int v = 0; v < VECTORS; v++) x[v] = mix(x[v], stream->key, round);
  for (int v = 0; v < VECTORS; v++) {
    lanes low = (x[v].a & UINT32_MAX) | x[v].b << 32, high = (x[v].c & UINT32_MAX) | x[v].d << 32;
    for (int lane = 0; lane < LANES; lane++) {
      out[v * LANES + lane][0] = low[lane];
      out[v * LANES + lane][1] = high[lane];
    }
  }
}

void SP_SIMD(sp_philox_blocks)(const void *context, int64_t first, int64_t end) {
  const sp_philox_stream stream = *(const sp_philox_stream *)context;
  for (; first < end; first += GROUP) {
    uint64_t group[GROUP][2];
    generate_group(&stream, first, group);
    if (end - first >= GROUP) memcpy(stream.out + 4 * first, group, sizeof group);
    else memcpy(stream.out + 4 * first, group, (size_t)(end - first) * sizeof *group);
  }
}
