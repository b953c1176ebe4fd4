// What is known when compiling about one element of an integer tensor. The bounds of x[0, i:i+2]
// are not constant, yet the slice has a static shape, and this is how a lowering finds it.
#pragma once

#include "ir/builder.h"

// scale * source[index] + offset, wrapping. A constant has no source.
typedef struct sp_affine {
  sp_value source;
  int64_t index;
  uint64_t scale, offset;
} sp_affine;

// Element `index`, in row-major order, of the integer tensor `x`. It pins no argument.
sp_affine sp_trace_element(sp_builder *b, sp_value x, int64_t index);

// Whether to - from is the same in every run. If so, *distance is that number.
bool sp_fixed_distance(sp_affine from, sp_affine to, int64_t *distance);
