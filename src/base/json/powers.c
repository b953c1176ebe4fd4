#include "base/json/powers.h"

// 10^k has the leading bits of 5^k. A number of this many words holds 5^324, and divided by 5^326
// still has more than 128 bits.
enum { WORDS = 15 };

static sp_json_wide table[SP_JSON_GREATEST_POWER - SP_JSON_LEAST_POWER + 1];

static void multiply_by_five(uint64_t *words) {
  sp_json_wide carry = 0;
  for (int i = 0; i < WORDS; i++) {
    carry += (sp_json_wide)words[i] * 5;
    words[i] = (uint64_t)carry;
    carry >>= 64;
  }
}

static void divide_by_five(uint64_t *words) {
  sp_json_wide rest = 0;
  for (int i = WORDS - 1; i >= 0; i--) {
    rest = rest << 64 | words[i];
    words[i] = (uint64_t)(rest / 5);
    rest %= 5;
  }
}

// The number must have at least three words.
static sp_json_wide leading_bits(const uint64_t *words) {
  int top = WORDS - 1;
  while (!words[top]) top--;
  int shift = __builtin_clzll(words[top]);
  sp_json_wide high = (sp_json_wide)words[top] << 64 | words[top - 1];
  return high << shift | (sp_json_wide)words[top - 2] >> (64 - shift);
}

__attribute__((constructor)) static void fill_table(void) {
  enum { LAST_EXACT = 55 }; // 5^55 < 2^128 < 5^56.
  uint64_t rising[WORDS] = {[2] = 1}, falling[WORDS] = {[WORDS - 1] = UINT64_C(1) << 63};
  for (int k = 0; k <= SP_JSON_GREATEST_POWER; k++) {
    table[k - SP_JSON_LEAST_POWER] = leading_bits(rising) + (k > LAST_EXACT);
    multiply_by_five(rising);
  }
  for (int k = -1; k >= SP_JSON_LEAST_POWER; k--) {
    divide_by_five(falling);
    table[k - SP_JSON_LEAST_POWER] = leading_bits(falling) + 1;
  }
}

const sp_json_wide *sp_json_powers_of_ten(void) { return table - SP_JSON_LEAST_POWER; }
