// How a thread rounds, and whether it flushes subnormal numbers to zero, as TensorFlow's do.
#pragma once

#include <stdint.h>

typedef uint64_t sp_float_mode;

#if defined(__x86_64__)

static inline sp_float_mode sp_get_float_mode(void) {
  enum { EXCEPTIONS_SEEN = 0x3f };
  return __builtin_ia32_stmxcsr() & ~(unsigned)EXCEPTIONS_SEEN;
}

static inline void sp_set_float_mode(sp_float_mode mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }

#else

static inline sp_float_mode sp_get_float_mode(void) {
  sp_float_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void sp_set_float_mode(sp_float_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#endif
