// Philox4x32-10 as elementwise arithmetic, because the instruction takes only one key and counter.
#include "fold/folding.h"

enum { ROUNDS = 10 };

static sp_value low_half(sp_builder *b, sp_value x) { return sp_convert(b, x, SP_U32); }

static sp_value high_half(sp_builder *b, sp_value x) {
  return low_half(b, sp_binary(b, SP_FN_SHR, x, sp_int_scalar(b, SP_U64, 32)));
}

static sp_value wide_product(sp_builder *b, sp_value word, int64_t multiplier) {
  return sp_mul(b, sp_convert(b, word, SP_U64), sp_int_scalar(b, SP_U64, multiplier));
}

static sp_value mixed(sp_builder *b, sp_value product, sp_value word, sp_value key) {
  return sp_binary(b, SP_FN_XOR, sp_binary(b, SP_FN_XOR, high_half(b, product), word), key);
}

sp_value sp_stack_philox(const sp_folding *f, const sp_instr *instr) {
  sp_builder *b = f->b;
  int64_t blocks = instr->type.dims[0];
  sp_value key = sp_reshape(b, sp_by_lane(f, instr->operands[0]), &SP_TYPE(0, f->lanes, 1));
  sp_value counter = sp_by_lane(f, instr->operands[1]), first = sp_slice_axis(b, counter, 1, 0, 1);
  sp_value low = sp_add(b, first, sp_iota(b, &SP_TYPE(SP_U64, f->lanes, blocks), 1));
  sp_value carry = sp_convert(b, sp_less(b, low, first), SP_U64);
  sp_value high = sp_add(b, sp_slice_axis(b, counter, 1, 1, 1), carry);

  sp_value words[] = {low_half(b, low), high_half(b, low), low_half(b, high), high_half(b, high)};
  sp_value keys[] = {low_half(b, key), high_half(b, key)};
  for (int round = 0; round < ROUNDS; round++) {
    sp_value from_first = wide_product(b, words[0], 0xd2511f53);
    sp_value from_third = wide_product(b, words[2], 0xcd9e8d57);
    words[0] = mixed(b, from_third, words[1], keys[0]);
    words[1] = low_half(b, from_third);
    words[2] = mixed(b, from_first, words[3], keys[1]);
    words[3] = low_half(b, from_first);
    keys[0] = sp_add(b, keys[0], sp_int_scalar(b, SP_U32, 0x9e3779b9));
    keys[1] = sp_add(b, keys[1], sp_int_scalar(b, SP_U32, 0xbb67ae85));
  }
  for (int i = 0; i < 4; i++) words[i] = sp_reshape(b, words[i], &SP_TYPE(0, f->lanes * blocks, 1));
  return sp_concat(b, words, 4, 1);
}
