#include "kernels/isa.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

static const char *const names[SP_ISA_COUNT] = {"portable", "avx2", "avx512"};
static pthread_once_t chosen_once = PTHREAD_ONCE_INIT;
static sp_isa chosen;

static sp_isa best_available(void) {
#ifdef SP_HAS_AVX_VARIANTS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return SP_ISA_PORTABLE;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
    return SP_ISA_AVX512;
  return SP_ISA_AVX2;
#else
  return SP_ISA_PORTABLE;
#endif
}

// SP_ISA_COUNT if the variable names no set.
static sp_isa read_cap(void) {
  const char *cap = getenv("SOFTPOD_MAX_ISA");
  if (!cap || !*cap) return SP_ISA_AVX512;
  sp_isa isa = SP_ISA_PORTABLE;
  while (isa < SP_ISA_COUNT && strcasecmp(cap, names[isa]) != 0) isa++;
  return isa;
}

static void choose(void) {
  sp_isa best = best_available(), cap = read_cap();
  chosen = cap < best ? cap : best;
}

sp_isa sp_active_isa(void) {
  pthread_once(&chosen_once, choose);
  return chosen;
}

sp_status *sp_check_isa_cap(void) {
  if (read_cap() < SP_ISA_COUNT) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "SOFTPOD_MAX_ISA must be portable, avx2 or avx512");
}

const char *sp_isa_name(sp_isa isa) { return names[isa]; }
