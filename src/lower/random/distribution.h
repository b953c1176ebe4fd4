// From random bits to numbers. The host gives the numbers of TensorFlow's CPU kernels, and a
// cluster those of XLA's Philox generator. Each function takes a type that passed sp_type_check.
#pragma once

#include "lower/random/stream.h"

typedef enum sp_distribution {
  SP_DRAW_BITS,    // Any integer of the type.
  SP_DRAW_BETWEEN, // An integer from the node's `minval` input up to, but not including, `maxval`.
  SP_DRAW_UNIFORM, // A float from 0 up to, but not including, 1.
  SP_DRAW_NORMAL,
  SP_DRAW_TRUNCATED_NORMAL, // Within two standard deviations.
} sp_distribution;

sp_value sp_draw(const sp_call *call, sp_distribution distribution, sp_random_stream stream,
                 const sp_type *type);
// How many blocks a stateful op must skip after that draw.
int64_t sp_blocks_to_draw(const sp_call *call, sp_distribution distribution, const sp_type *type);

// The quantile `u` of a standard normal distribution that is cut off at `low` and `high`.
sp_value sp_truncated_quantile(sp_builder *b, sp_value u, sp_value low, sp_value high);
