#include "lower/random/stream.h"

#include "lower/array/dims.h"

bool sp_require_philox(sp_builder *b, int64_t algorithm) {
  if (algorithm == SP_ALGORITHM_THREEFRY)
    sp_fail(b, SP_UNIMPLEMENTED, "softpod has no ThreeFry generator; ask for alg='philox'");
  return sp_require(b, algorithm == SP_ALGORITHM_PHILOX || algorithm == SP_ALGORITHM_AUTO,
                    "there is no random number algorithm %" PRId64, algorithm);
}

bool sp_require_words(sp_builder *b, sp_value x, int64_t least, const char *what) {
  return sp_require_rank(b, x, 1, what) &&
         sp_require(b, x->type.dims[0] >= least,
                    "%s needs %" PRId64 " elements for Philox, but has %" PRId64, what, least,
                    x->type.dims[0]);
}

// One block under a fixed key scrambles the seeds into a key and the high half of a counter.
sp_random_stream sp_seed_input(const sp_call *call, int index) {
  sp_builder *b = call->builder;
  sp_type pair = SP_TYPE(SP_U64, 2);
  sp_value seeds = sp_input(call, index);
  sp_require_integers(b, seeds->type.dtype, "the seed");
  sp_require_dims(b, seeds, &pair, "the seed");
  if (!sp_on_host(call)) seeds = sp_convert(b, seeds, SP_U32); // XLA reads 32 bits of each.

  sp_random_stream scrambler = {sp_int_scalar(b, SP_U64, 0x02461e293ec8f720),
                                sp_convert(b, seeds, SP_U64)};
  sp_value mixed = sp_random_bits(b, scrambler, &pair);
  return (sp_random_stream){sp_remove_axis(b, sp_slice_axis(b, mixed, 0, 0, 1), 0),
                            sp_mul(b, mixed, sp_count_up(b, SP_U64, 2))};
}

sp_random_stream sp_key_input(const sp_call *call, int first) {
  sp_builder *b = call->builder;
  sp_value counter = sp_input(call, first + 1);
  sp_require_philox(b, sp_int_input(call, first + 2));
  sp_require_words(b, counter, 2, "the counter");
  return (sp_random_stream){sp_one_element_input(call, first, "the key"),
                            sp_slice_axis(b, counter, 0, 0, 2)};
}

sp_value sp_skip_blocks(sp_builder *b, sp_value counter, sp_value blocks) {
  sp_value low = sp_add(b, sp_slice_axis(b, counter, 0, 0, 1), blocks);
  sp_value carry = sp_convert(b, sp_less(b, low, blocks), SP_U64);
  sp_value halves[] = {low, sp_add(b, sp_slice_axis(b, counter, 0, 1, 1), carry)};
  return sp_concat(b, halves, SP_LENGTH(halves), 0);
}

static int64_t elements_per_block(sp_dtype dtype) { return sp_dtype_size(dtype) == 8 ? 2 : 4; }

int64_t sp_blocks_of_bits(const sp_type *type) {
  return sp_ceil_div(sp_type_elements(type), elements_per_block(type->dtype));
}

sp_value sp_random_bits(sp_builder *b, sp_random_stream stream, const sp_type *type) {
  int64_t blocks = sp_blocks_of_bits(type), per_block = elements_per_block(type->dtype);
  sp_value words = sp_philox(b, stream.key, stream.counter, blocks);
  words = per_block == 4 ? sp_reshape(b, words, &SP_TYPE(SP_U32, 4 * blocks))
                         : sp_bitcast(b, words, &SP_TYPE(SP_U64, 2 * blocks));
  words = sp_slice_axis(b, words, 0, 0, sp_type_elements(type));
  return sp_convert(b, sp_reshape(b, words, type), type->dtype);
}
