// Lowerings for the ops that pass values on, call functions, loop and branch. On the host these ops
// have kernels instead, so their rows are in hostops/core.
#pragma once

#include "lower/call.h"

void sp_lower_identity(sp_builder *b, sp_call *call); // Any number of inputs, or none.
void sp_lower_const(sp_builder *b, sp_call *call);
void sp_lower_call(sp_builder *b, sp_call *call);
void sp_lower_while(sp_builder *b, sp_call *call);
void sp_lower_if(sp_builder *b, sp_call *call);
void sp_lower_case(sp_builder *b, sp_call *call);

// Inlines a function of the node's inputs from `first` on.
void sp_inline_call(sp_call *call, const sp_graph *function, int first, sp_item *results);
// The node whose value this one hands on through Identity ops; else itself.
const sp_node *sp_source_of(const sp_node *node);

// TensorFlow's truth: a scalar is true unless it is zero, anything else unless it is empty.
sp_value sp_truth_of(sp_builder *b, sp_value x);
