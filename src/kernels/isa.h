// Choosing vector code at run time.
//
// A file named *.simd.c is compiled once for each instruction set. It names what it exports with
// SP_SIMD(name), which appends the set: name_portable, name_avx2, name_avx512.
#pragma once

#include "base/status.h"

typedef enum sp_isa { SP_ISA_PORTABLE, SP_ISA_AVX2, SP_ISA_AVX512, SP_ISA_COUNT } sp_isa;

// The best set that the CPU has, capped by the environment variable SOFTPOD_MAX_ISA ("portable",
// "avx2" or "avx512"), which is read once.
sp_isa sp_active_isa(void);
// INVALID_ARGUMENT if SOFTPOD_MAX_ISA holds anything else.
SP_MUST_USE sp_status *sp_check_isa_cap(void);
const char *sp_isa_name(sp_isa isa);

#define SP_SIMD_JOIN(name, suffix) name##_##suffix
#define SP_SIMD_EXPAND(name, suffix) SP_SIMD_JOIN(name, suffix)
#define SP_SIMD(name) SP_SIMD_EXPAND(name, SP_SIMD_SUFFIX)

#if defined(__x86_64__) && !defined(SP_PORTABLE_ONLY)
#define SP_HAS_AVX_VARIANTS
#endif

// SP_SIMD_DECLARE(const table, name) declares each variant; SP_SIMD_PICK(name) is the address of
// the active one.
#ifdef SP_HAS_AVX_VARIANTS
#define SP_SIMD_DECLARE(type, name) extern type name##_portable, name##_avx2, name##_avx512
#define SP_SIMD_PICK(name)                                                                         \
  (sp_active_isa() == SP_ISA_AVX512 ? &name##_avx512                                               \
   : sp_active_isa() == SP_ISA_AVX2 ? &name##_avx2                                                 \
                                    : &name##_portable)
#else
#define SP_SIMD_DECLARE(type, name) extern type name##_portable
#define SP_SIMD_PICK(name) (&name##_portable)
#endif
