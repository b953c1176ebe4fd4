// Philox streams: where they start, and their raw bits.
#pragma once

#include "lower/call.h"

// TensorFlow's CPU kernels set aside this many blocks for each number that they draw.
enum { SP_BLOCKS_PER_DRAW = 256 };

// TensorFlow's numbers for its generators.
enum { SP_ALGORITHM_PHILOX = 1, SP_ALGORITHM_THREEFRY, SP_ALGORITHM_AUTO };

// False, with an error, for a generator other than Philox.
bool sp_require_philox(sp_builder *b, int64_t algorithm);
// The same unless `x` is a vector of at least `least` words.
bool sp_require_words(sp_builder *b, sp_value x, int64_t least, const char *what);

// The stream of a stateless op, from an input that holds its two seeds.
sp_random_stream sp_seed_input(const sp_call *call, int index);
// The stream in three inputs: the key, the counter and the algorithm.
sp_random_stream sp_key_input(const sp_call *call, int first);
// The counter `blocks` blocks on. That is a uint64 scalar.
sp_value sp_skip_blocks(sp_builder *b, sp_value counter, sp_value blocks);

// The stream's first words, as any integer type. One of 64 bits takes two words, the low half
// first; a narrower one takes the low bits of one.
sp_value sp_random_bits(sp_builder *b, sp_random_stream stream, const sp_type *type);
// How many blocks that uses. It also holds for floats, which are made from bits of their own width.
int64_t sp_blocks_of_bits(const sp_type *type);
