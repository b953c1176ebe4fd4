// The host's draws that take one word after another until they have enough, which the IR cannot
// say. They follow TensorFlow's CPU kernels word for word, and need a constant stream.
#pragma once

#include "lower/call.h"

// Box-Muller's first number is raised to this, which keeps its logarithm finite.
#define SP_SMALLEST_UNIFORM 1e-7
// A truncated normal number lies within this many standard deviations.
#define SP_TRUNCATION 2.0

sp_value sp_sequential_normal(sp_builder *b, sp_random_stream stream, const sp_type *type,
                              bool truncated);
// An int64 vector with 0 to count - 1 in random order. It uses count - 1 words.
sp_value sp_sequential_permutation(sp_builder *b, sp_random_stream stream, int64_t count);
