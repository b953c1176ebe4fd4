// The float32 microkernel's main loop for AVX2, four steps at a time.
//
// A step in C takes 25 instructions, of which 12 multiply, and this takes 21. That counts when
// another thread shares the core. It is assembly because GCC, with 15 of 16 registers in use,
// spills an unrolled loop.
#pragma once

#include "kernels/product/block.h"
#include "kernels/product/vector.h"

// clang-format off
#define ZERO_ROW(row, left, right)                                                                 \
  "vxorps %" #left ", %" #left ", %" #left "\n"                                                    \
  "vxorps %" #right ", %" #right ", %" #right "\n"
#define ADD_TO_ROW(row, left, right)                                                               \
  ".if " #row " < %c[rows]\n"                                                                      \
  "vbroadcastss \\i * %c[a_bytes](%[a" #row "], %[k], 4), %%ymm15\n"                               \
  "vfmadd231ps %%ymm13, %%ymm15, %" #left "\n"                                                     \
  "vfmadd231ps %%ymm14, %%ymm15, %" #right "\n"                                                    \
  ".endif\n"
#define EACH_ROW(X) X(0, 0, 1) X(1, 2, 3) X(2, 4, 5) X(3, 6, 7) X(4, 8, 9) X(5, 10, 11)

// Sets all twelve `sums`, of which those of the first `rows` rows mean something. `step` must be a
// positive multiple of four steps before `end`. `rows` and `a_stride` are constants. With each
// four it prefetches *ahead, and then moves that by `advance`.
SPECIALIZED void sum_fours(vector *sums, int rows, int a_stride, const float *const *a,
                           const float *b, const sp_offsets *step, const sp_offsets *end,
                           uintptr_t *ahead, uintptr_t advance) {
  int64_t k, j;
  __asm__(EACH_ROW(ZERO_ROW)
          ".p2align 4\n"
          "1:\n"
          "mov (%[step]), %[k]\n"
          "mov 8(%[step]), %[j]\n"
          "prefetcht1 (%[ahead])\n"
          ".irp i, 0, 1, 2, 3\n"
          "vmovups \\i * 64(%[b], %[j], 4), %%ymm13\n"
          "vmovups \\i * 64 + 32(%[b], %[j], 4), %%ymm14\n"
          EACH_ROW(ADD_TO_ROW)
          ".endr\n"
          "add %[advance], %[ahead]\n"
          "add $64, %[step]\n"
          "cmp %[end], %[step]\n"
          "jne 1b"
          : "=x"(sums[0]), "=x"(sums[1]), "=x"(sums[2]), "=x"(sums[3]), "=x"(sums[4]),
            "=x"(sums[5]), "=x"(sums[6]), "=x"(sums[7]), "=x"(sums[8]), "=x"(sums[9]),
            "=x"(sums[10]), "=x"(sums[11]), [step] "+&r"(step), [ahead] "+&r"(*ahead),
            [k] "=&r"(k), [j] "=&r"(j)
          : [a0] "r"(a[0]), [a1] "r"(a[1 % rows]), [a2] "r"(a[2 % rows]), [a3] "r"(a[3 % rows]),
            [a4] "r"(a[4 % rows]), [a5] "r"(a[5 % rows]), [b] "r"(b), [end] "rm"(end),
            [advance] "rm"(advance), [rows] "i"(rows), [a_bytes] "i"(a_stride * 4)
          : "xmm13", "xmm14", "xmm15", "cc", "memory");
}
// clang-format on

#undef ZERO_ROW
#undef ADD_TO_ROW
#undef EACH_ROW
