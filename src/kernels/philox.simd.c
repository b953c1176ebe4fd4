#include "kernels/philox.h"

enum { ROUNDS = 10 };

static const uint32_t multipliers[2] = {0xd2511f53, 0xcd9e8d57};
static const uint32_t key_steps[2] = {0x9e3779b9, 0xbb67ae85};

// With the rounds unrolled, the compiler gives each vector lane a block.
static void generate(const void *context, int64_t first, int64_t end) {
  const sp_philox_stream stream = *(const sp_philox_stream *)context;
  for (int64_t i = first; i < end; i++) {
    uint64_t low = stream.counter_low + (uint64_t)i;
    uint64_t high = stream.counter_high + (low < stream.counter_low);
    uint32_t a = (uint32_t)low, b = (uint32_t)(low >> 32);
    uint32_t c = (uint32_t)high, d = (uint32_t)(high >> 32);
#pragma GCC unroll 10
    for (uint32_t round = 0; round < ROUNDS; round++) {
      uint64_t from_a = (uint64_t)a * multipliers[0], from_c = (uint64_t)c * multipliers[1];
      a = (uint32_t)(from_c >> 32) ^ b ^ ((uint32_t)stream.key + round * key_steps[0]);
      b = (uint32_t)from_c;
      c = (uint32_t)(from_a >> 32) ^ d ^ ((uint32_t)(stream.key >> 32) + round * key_steps[1]);
      d = (uint32_t)from_a;
    }
    stream.out[4 * i] = a;
    stream.out[4 * i + 1] = b;
    stream.out[4 * i + 2] = c;
    stream.out[4 * i + 3] = d;
  }
}

const sp_philox_kernel SP_SIMD(sp_philox_blocks) = generate;
