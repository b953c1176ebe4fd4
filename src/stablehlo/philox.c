// Philox4x32-10 in plain arithmetic, since rng_bit_generator's bits are up to the implementation.
#include "stablehlo/ops.h"

enum { ROUNDS = 10 };

static const uint32_t multipliers[2] = {0xd2511f53, 0xcd9e8d57};
static const uint32_t key_steps[2] = {0x9e3779b9, 0xbb67ae85};

typedef struct {
  sp_hlo low, high;
} words;

static words words_of(sp_hlo_writer *w, sp_hlo x) {
  sp_hlo high = sp_hlo_binary(w, "shift_right_logical", x, sp_hlo_full(w, &x.type, 32));
  high = sp_hlo_convert(w, high, SP_U32);
  return (words){sp_hlo_convert(w, x, SP_U32), high};
}

// Half of a round: a pair of words, from one word of the other pair and one of its own.
static words mix(sp_hlo_writer *w, sp_hlo other, uint32_t multiplier, sp_hlo own, sp_hlo key) {
  sp_hlo wide = sp_hlo_convert(w, other, SP_U64);
  words product =
      words_of(w, sp_hlo_binary(w, "multiply", wide, sp_hlo_full(w, &wide.type, multiplier)));
  sp_hlo keyed = sp_hlo_binary(w, "xor", own, sp_hlo_broadcast(w, key, &own.type, NULL));
  return (words){sp_hlo_binary(w, "xor", product.high, keyed), product.low};
}

static sp_hlo key_of_round(sp_hlo_writer *w, sp_hlo key, uint32_t step, uint32_t round) {
  return sp_hlo_binary(w, "add", key, sp_hlo_full(w, &key.type, (uint32_t)(round * step)));
}

// By selecting: under a concatenation, XLA's CPU backend would redo the rounds for each word.
static sp_hlo interleave(sp_hlo_writer *w, const sp_hlo columns[4], const sp_type *type) {
  const int as_column[SP_MAX_RANK] = {0};
  sp_hlo place = sp_hlo_iota(w, type, 1), blocks = sp_hlo_broadcast(w, columns[0], type, as_column);
  for (int i = 1; i < 4; i++) {
    sp_hlo is_its_place = sp_hlo_compare(w, "EQ", place, sp_hlo_full(w, type, i));
    blocks =
        sp_hlo_select(w, is_its_place, sp_hlo_broadcast(w, columns[i], type, as_column), blocks);
  }
  return blocks;
}

sp_hlo sp_hlo_philox(sp_hlo_writer *w, const sp_instr *instr, const sp_hlo *in) {
  sp_type counters = SP_TYPE(SP_U64, instr->type.dims[0]);
  sp_hlo first = sp_hlo_broadcast(w, sp_hlo_element(w, in[1], 0), &counters, NULL);
  sp_hlo low = sp_hlo_binary(w, "add", first, sp_hlo_iota(w, &counters, 0));
  sp_hlo carry = sp_hlo_convert(w, sp_hlo_compare(w, "LT", low, first), SP_U64);
  sp_hlo high = sp_hlo_broadcast(w, sp_hlo_element(w, in[1], 1), &counters, NULL);

  words key = words_of(w, in[0]), front = words_of(w, low);
  words back = words_of(w, sp_hlo_binary(w, "add", high, carry));
  for (uint32_t round = 0; round < ROUNDS; round++) {
    words new_front =
        mix(w, back.low, multipliers[1], front.high, key_of_round(w, key.low, key_steps[0], round));
    back = mix(w, front.low, multipliers[0], back.high,
               key_of_round(w, key.high, key_steps[1], round));
    front = new_front;
  }
  return interleave(w, (sp_hlo[]){front.low, front.high, back.low, back.high}, &instr->type);
}
