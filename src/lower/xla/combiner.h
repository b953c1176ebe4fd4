// The scalar functions that XLA's ops take, such as reducers and comparators.
//
// Such a function is lowered once, on scalars, into a block that is no part of the program. Its
// instructions are then repeated on whole tensors, so any elementwise function will do. This needs
// a cluster, so an op that takes one is SP_OP_CLUSTER_ONLY.
#pragma once

#include "lower/call.h"

typedef struct sp_combiner {
  sp_block block;
  int first_id, id_count; // Of the instructions that were made for it.
} sp_combiner;

// The function in the node's attribute `name`. Parameter i has the dtype of like[i], and result i
// must too, unless the function is a `predicate`, which gives one bool. NULL after an error;
// UNIMPLEMENTED if it is not elementwise.
const sp_combiner *sp_trace_combiner(const sp_call *call, const char *name, const sp_value *like,
                                     int count, bool predicate);

// The arguments broadcast against each other. `results` may overlap them.
void sp_apply_combiner(sp_builder *b, const sp_combiner *combiner, const sp_value *arguments,
                       sp_value *results);
// For a function of two arguments.
sp_value sp_combine(sp_builder *b, const sp_combiner *combiner, sp_value x, sp_value y);

// Whether it is just one of the IR's reducing functions, and if so which.
bool sp_is_plain_reducer(const sp_combiner *combiner, sp_function *out);

// sp_scatter with any combiner, for points[count, n].
sp_value sp_scatter_combining(sp_builder *b, const sp_combiner *combiner, sp_value x,
                              sp_value points, sp_value updates);
