// Plain loops, which the compiler vectorises for the strides that are made constant here.
#include "kernels/product/recode_runs.h"

#include "kernels/product/vector.h"
#include "tensor/half.h"

SPECIALIZED uint32_t bf16_at(sp_dtype dtype, const void *data, int64_t index) {
  return dtype == SP_F32 ? sp_f32_to_bf16(((const float *)data)[index])
                         : ((const uint16_t *)data)[index];
}

SPECIALIZED void widen(sp_run run, sp_dtype dtype, int64_t stride) {
  uint32_t *restrict to = run.to;
  for (int64_t i = 0; i < run.count; i++)
    to[i] = dtype == SP_F16 ? sp_f32_bits(sp_f16_to_f32(((const uint16_t *)run.first)[i * stride]))
                            : bf16_at(dtype, run.first, i * stride) << 16;
}

SPECIALIZED void widen_any_stride(const sp_run *run, sp_dtype dtype) {
  if (run->stride == 1) widen(*run, dtype, 1);
  else widen(*run, dtype, run->stride);
}

static void to_floats(const sp_run *run) {
  if (run->dtype == SP_F32) widen_any_stride(run, SP_F32);
  else if (run->dtype == SP_BF16) widen_any_stride(run, SP_BF16);
  else widen_any_stride(run, SP_F16);
}

SPECIALIZED void pair(sp_run run, sp_dtype dtype, int64_t stride, const void *second) {
  uint32_t *restrict to = run.to;
  for (int64_t i = 0; i < run.count; i++)
    to[i] = bf16_at(dtype, run.first, i * stride) |
            (second ? bf16_at(dtype, second, i * stride) << 16 : 0);
}

SPECIALIZED void pair_any_stride(const sp_run *run, sp_dtype dtype) {
  const void *neighbour = (const char *)run->first + (dtype == SP_F32 ? 4 : 2);
  if (!run->second) pair(*run, dtype, run->stride, NULL);
  else if (run->stride == 1) pair(*run, dtype, 1, run->second);
  else if (run->stride == 2 && run->second == neighbour) pair(*run, dtype, 2, neighbour);
  else pair(*run, dtype, run->stride, run->second);
}

static void to_pairs(const sp_run *run) {
  if (run->dtype == SP_F32) pair_any_stride(run, SP_F32);
  else pair_any_stride(run, SP_BF16);
}

const sp_run_recoders SP_SIMD(sp_recoders) = {to_floats, to_pairs};
