#include "io/crc32c.h"

#include <pthread.h>

#include "proto/wire.h"

#if defined(__x86_64__)
#include <nmmintrin.h>

#define HARDWARE __attribute__((target("sse4.2")))
static bool has_hardware(void) { return __builtin_cpu_supports("sse4.2"); }
HARDWARE static uint32_t add_word(uint32_t state, uint64_t word) {
  return (uint32_t)_mm_crc32_u64(state, word);
}
HARDWARE static uint32_t add_byte(uint32_t state, uint8_t byte) {
  return _mm_crc32_u8(state, byte);
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

// Compilers disagree on how to enable the intrinsics for one function.
#define HARDWARE
static bool has_hardware(void) { return getauxval(AT_HWCAP) & HWCAP_CRC32; }
static uint32_t add_word(uint32_t state, uint64_t word) {
  __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
  return state;
}
static uint32_t add_byte(uint32_t state, uint8_t byte) {
  __asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1" : "+r"(state) : "r"(byte));
  return state;
}
#endif

#ifdef HARDWARE
// An instruction takes three cycles, but one can start in each, so three runs go side by side.
enum { RUN_BYTES = 256 };

// skips[k][b] is what a state with byte k equal to b becomes after a run of zeros.
static uint32_t skips[4][256];

HARDWARE static void fill_skips(void) {
  for (int k = 0; k < 4; k++)
    for (uint32_t byte = 0; byte < 256; byte++) {
      uint32_t state = byte << 8 * k;
      for (int i = 0; i < RUN_BYTES; i += 8) state = add_word(state, 0);
      skips[k][byte] = state;
    }
}

static uint32_t skip_run(uint32_t state) {
  return skips[0][state & 0xff] ^ skips[1][state >> 8 & 0xff] ^ skips[2][state >> 16 & 0xff] ^
         skips[3][state >> 24];
}

HARDWARE static uint32_t add_three_runs(uint32_t state, const uint8_t *first) {
  const uint8_t *second = first + RUN_BYTES, *third = second + RUN_BYTES;
  uint32_t a = 0, b = 0, c = 0;
  for (int i = 0; i < RUN_BYTES; i += 8) {
    a = add_word(a, sp_load_u64(first + i));
    b = add_word(b, sp_load_u64(second + i));
    c = add_word(c, sp_load_u64(third + i));
  }
  return skip_run(skip_run(skip_run(state) ^ a) ^ b) ^ c;
}

HARDWARE static uint32_t crc32c_hardware(uint32_t crc, const uint8_t *bytes, size_t size) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const size_t block = 3 * (size_t)RUN_BYTES;
  if (size >= block) pthread_once(&once, fill_skips);
  uint32_t state = ~crc;
  for (; size >= block; bytes += block, size -= block) state = add_three_runs(state, bytes);
  for (; size >= 8; bytes += 8, size -= 8) state = add_word(state, sp_load_u64(bytes));
  for (; size; size--) state = add_byte(state, *bytes++);
  return ~state;
}
#endif

uint32_t sp_crc32c(uint32_t crc, const void *data, size_t size) {
#ifdef HARDWARE
  if (has_hardware()) return crc32c_hardware(crc, data, size);
#endif
  return sp_crc32c_portable(crc, data, size);
}

// tables[k][b] is the effect of byte b followed by k zero bytes.
static uint32_t tables[8][256];

static void fill_tables(void) {
  const uint32_t reflected_polynomial = 0x82f63b78;
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t state = byte;
    for (int k = 0; k < 8; k++) {
      for (int bit = 0; bit < 8; bit++) state = state >> 1 ^ (state & 1 ? reflected_polynomial : 0);
      tables[k][byte] = state;
    }
  }
}

uint32_t sp_crc32c_portable(uint32_t crc, const void *data, size_t size) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_tables);
  const uint8_t *bytes = data;
  uint32_t state = ~crc;
  for (; size >= 8; bytes += 8, size -= 8) {
    uint64_t word = sp_load_u64(bytes) ^ state;
    state = 0;
    for (int k = 0; k < 8; k++) state ^= tables[7 - k][word >> 8 * k & 0xff];
  }
  for (; size; size--) state = state >> 8 ^ tables[0][(state ^ *bytes++) & 0xff];
  return ~state;
}
