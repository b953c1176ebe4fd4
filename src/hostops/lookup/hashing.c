// StringToHashBucketFast. Trained embeddings depend on its buckets, so the hash must be exactly
// FarmHash's Fingerprint64. That library is C++, and would bring its runtime with it.
#include "hostops/lookup/hashing.h"

#include <string.h>

#include "hostops/lookup/tables.h"
#include "runtime/host.h"

static const uint64_t K0 = 0xc3a5c85c97cb3127, K1 = 0xb492b66fbe98f273, K2 = 0x9ae16a3b2f90404f;

enum { BLOCK = 64 };

static uint64_t load(const uint8_t *bytes, size_t size) {
  uint64_t word = 0;
  memcpy(&word, bytes, size);
  return word;
}

static uint64_t word_at(const uint8_t *bytes) { return load(bytes, sizeof(uint64_t)); }
static uint64_t turn(uint64_t x, int bits) { return x >> bits | x << (64 - bits); }
static uint64_t fold(uint64_t x) { return x ^ x >> 47; }

static uint64_t mix(uint64_t u, uint64_t v, uint64_t factor) {
  return fold((v ^ fold((u ^ v) * factor)) * factor) * factor;
}

static uint64_t hash_up_to_16(const uint8_t *s, size_t size) {
  uint64_t factor = K2 + 2 * size;
  if (size >= 8) {
    uint64_t head = word_at(s) + K2, tail = word_at(s + size - 8);
    return mix(turn(tail, 37) * factor + head, (turn(head, 25) + tail) * factor, factor);
  }
  if (size >= 4) return mix(size + (load(s, 4) << 3), load(s + size - 4, 4), factor);
  if (!size) return K2;
  return fold((s[0] + 256U * s[size / 2]) * K2 ^ (size + 4U * s[size - 1]) * K0) * K2;
}

static uint64_t hash_up_to_64(const uint8_t *s, size_t size) {
  const uint8_t *end = s + size;
  uint64_t factor = K2 + 2 * size, a = word_at(s) * (size <= 32 ? K1 : K2), b = word_at(s + 8);
  uint64_t c = word_at(end - 8) * factor;
  uint64_t ends = turn(a + b, 43) + turn(c, 30) + word_at(end - 16) * K2;
  uint64_t hash = mix(ends, a + turn(b + K2, 18) + c, factor);
  if (size <= 32) return hash;
  uint64_t e = word_at(s + 16) * factor, f = word_at(s + 24),
           g = (ends + word_at(end - 32)) * factor;
  return mix(turn(e + f, 43) + turn(g, 30) + (hash + word_at(end - 24)) * factor,
             e + turn(f + a, 18) + g, factor);
}

typedef struct {
  uint64_t x, y, z, v[2], w[2];
} hash_state;

static void absorb_half(const uint8_t *s, uint64_t a, uint64_t b, uint64_t out[2]) {
  uint64_t first = a + word_at(s), three = first + word_at(s + 8) + word_at(s + 16),
           last = word_at(s + 24);
  out[0] = three + last;
  out[1] = turn(b + first + last, 21) + turn(three, 44) + first;
}

static void absorb(hash_state *h, const uint8_t *s, uint64_t factor, uint64_t weight) {
  uint64_t x = turn(h->x + h->y + h->v[0] + word_at(s + 8), 37) * factor ^ h->w[1] * weight;
  h->y = turn(h->y + h->v[1] + word_at(s + 48), 42) * factor + h->v[0] * weight + word_at(s + 40);
  h->x = turn(h->z + h->w[0], 33) * factor;
  h->z = x;
  absorb_half(s, h->v[1] * factor, x + h->w[0], h->v);
  absorb_half(s + BLOCK / 2, h->x + h->w[1], h->y + word_at(s + 16), h->w);
}

static uint64_t hash_long(const uint8_t *s, size_t size) {
  const uint64_t seed = 81, y = seed * K1 + 113;
  hash_state h = {seed * K2 + word_at(s), y, fold(y * K2 + 113) * K2};
  for (size_t block = 0; block < (size - 1) / BLOCK; block++) absorb(&h, s + block * BLOCK, K1, 1);
  uint64_t factor = K1 + 2 * (h.z & 0xff);
  h.w[0] += (size - 1) % BLOCK;
  h.v[0] += h.w[0];
  h.w[0] += h.v[0];
  absorb(&h, s + size - BLOCK, factor, 9);
  return mix(mix(h.v[0], h.w[0], factor) + fold(h.y) * K0 + h.z, mix(h.v[1], h.w[1], factor) + h.x,
             factor);
}

uint64_t sp_fingerprint(sp_bytes text) {
  const uint8_t *s = (const uint8_t *)text.data;
  if (text.size <= 16) return hash_up_to_16(s, text.size);
  return text.size <= BLOCK ? hash_up_to_64(s, text.size) : hash_long(s, text.size);
}

static sp_status *string_to_bucket(sp_host_call *call) {
  int64_t buckets = sp_attr_int(call->node, "num_buckets");
  if (buckets < 1) return sp_error(SP_INVALID_ARGUMENT, "num_buckets must be positive");
  sp_type type = call->inputs[0]->type;
  type.dtype = SP_I64;
  SP_TRY(sp_tensor_create(&type, &call->outputs[0]));
  for (int64_t i = 0; i < sp_type_elements(&type); i++)
    ((uint64_t *)call->outputs[0]->data)[i] =
        sp_fingerprint(((const sp_bytes *)call->inputs[0]->data)[i]) % (uint64_t)buckets;
  return NULL;
}

const sp_op sp_hashing_ops[] = {
    {"StringToHashBucketFast", .run = string_to_bucket},
    {0},
};
