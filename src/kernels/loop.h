// Fused loops: elementwise arithmetic and reductions over one index space, interpreted a
// cache-sized tile at a time, so that intermediate values never reach memory.
#pragma once

#include "base/arena.h"
#include "base/pool.h"
#include "tensor/arithmetic.h"

// One axis more than a tensor has, for the replicas.
enum { SP_LOOP_MAX_RANK = SP_MAX_RANK + 1, SP_LOOP_MAX_VALUES = 192 };

typedef enum { SP_LOOP_LOAD, SP_LOOP_CONVERT, SP_LOOP_APPLY } sp_loop_kind;

typedef struct sp_loop_value {
  sp_loop_kind kind;
  sp_dtype dtype; // Of the result.
  sp_function function;
  int operands[3]; // Earlier values.
  // The n-th load reads inputs[n] under these strides, in elements; they may be 0 or negative.
  int64_t strides[SP_LOOP_MAX_RANK];
} sp_loop_value;

// Written densely. With SP_FN_REPLACE it has every axis; with a function that reduces, all but the
// loop's reduced axes. A value may have several outputs.
typedef struct sp_loop_output {
  int value;
  sp_function combine;
} sp_loop_output;

// Values are computed in order. It is fastest for each to use the one before it, loads aside, and
// for a comparison to come just before its select. 16-bit floats are reduced in float32.
typedef struct sp_loop_spec {
  int rank;
  int64_t dims[SP_LOOP_MAX_RANK]; // Any may be 0 or 1.
  unsigned reduced_axes;          // Bit i for axis i.
  int value_count, output_count;  // Each at most SP_LOOP_MAX_VALUES.
  const sp_loop_value *values;
  const sp_loop_output *outputs;
} sp_loop_spec;

typedef struct sp_loop sp_loop;

// The loop lives in `arena` and does not refer to the spec. Fails only without memory.
SP_MUST_USE sp_status *sp_loop_plan(const sp_loop_spec *spec, sp_arena *arena, const sp_loop **out);

// Outputs overlap no input, with one exception: a stored value may overwrite a dense load of its
// type if that load is no output and no later value uses it. Tiles and the order of sums depend on
// the spec alone, never on the pool, which may be NULL. Several threads may run one loop at once.
// Fails only without memory.
SP_MUST_USE sp_status *sp_loop_run(const sp_loop *loop, const void *const *inputs,
                                   void *const *outputs, sp_pool *pool);
