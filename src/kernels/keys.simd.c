#include "kernels/keys.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))

// The bits of element i, as a signed integer of `size` bytes.
INLINE int64_t signed_bits(int size, const void *x, int64_t i) {
  if (size == 1) return ((const int8_t *)x)[i];
  if (size == 2) return ((const int16_t *)x)[i];
  if (size == 4) {
    int32_t bits;
    memcpy(&bits, (const char *)x + 4 * i, sizeof bits);
    return bits;
  }
  int64_t bits;
  memcpy(&bits, (const char *)x + 8 * i, sizeof bits);
  return bits;
}

// `infinity` is the bits of a float's infinity, and 0 for an integer.
INLINE void make_keys_of(int size, bool is_unsigned, int64_t infinity, bool searching,
                         const void *x, int64_t count, bool reverse, int64_t *restrict keys) {
  int64_t below_sign = INT64_MAX >> (64 - 8 * size);
  int64_t flip = (reverse ? -1 : 0) ^ (is_unsigned ? ~below_sign : 0);
  for (int64_t i = 0; i < count; i++) {
    int64_t bits = signed_bits(size, x, i), magnitude = bits & below_sign;
    if (!infinity) keys[i] = bits ^ flip;
    else if (!searching) keys[i] = (bits < 0 ? ~magnitude : magnitude) ^ flip;
    else keys[i] = magnitude > infinity ? INT64_MAX : (bits < 0 ? -magnitude : magnitude) ^ flip;
  }
}

INLINE void make_keys(bool searching, sp_dtype dtype, const void *x, int64_t count, bool reverse,
                      int64_t *keys) {
#define KEYS(size, is_unsigned, infinity)                                                          \
  make_keys_of(size, is_unsigned, infinity, searching, x, count, reverse, keys)
  switch (dtype) {
  case SP_F16: KEYS(2, false, 0x7c00); break;
  case SP_BF16: KEYS(2, false, 0x7f80); break;
  case SP_F32: KEYS(4, false, 0x7f800000); break;
  case SP_F64: KEYS(8, false, 0x7ff0000000000000); break;
  case SP_I8:
  case SP_U8: KEYS(1, dtype == SP_U8, 0); break;
  case SP_I16:
  case SP_U16: KEYS(2, dtype == SP_U16, 0); break;
  case SP_I32:
  case SP_U32: KEYS(4, dtype == SP_U32, 0); break;
  default: KEYS(8, dtype == SP_U64, 0);
  }
#undef KEYS
}

static void sorting_keys(sp_dtype dtype, const void *x, int64_t count, bool reverse,
                         int64_t *keys) {
  make_keys(false, dtype, x, count, reverse, keys);
}

static void searching_keys(sp_dtype dtype, const void *x, int64_t count, bool reverse,
                           int64_t *keys) {
  make_keys(true, dtype, x, count, reverse, keys);
}

static int64_t largest(const int64_t *keys, int64_t count) {
  int64_t best = INT64_MIN;
  for (int64_t i = 0; i < count; i++) best = keys[i] > best ? keys[i] : best;
  return best;
}

static void keep_larger(const int64_t *restrict keys, int64_t count, int64_t position,
                        int64_t *restrict best, int64_t *restrict where) {
  for (int64_t i = 0; i < count; i++) {
    int64_t key = keys[i], old = best[i], larger = -(int64_t)(key > old);
    where[i] = (position & larger) | (where[i] & ~larger);
    best[i] = key > old ? key : old;
  }
}

const sp_key_kernels SP_SIMD(sp_keys) = {sorting_keys, searching_keys, largest, keep_larger};
