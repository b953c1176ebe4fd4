// TensorFlow's ops that mean the same, as lists for sp_node_among and sp_vertex_among.
#pragma once

#include "base/words.h"

#define SP_VARIABLE_OPS "VarHandleOp VariableV2 Variable"
#define SP_PLACEHOLDER_OPS "Placeholder PlaceholderV2"
// The back edge of a TensorFlow 1 loop leaves one of these.
#define SP_NEXT_ITERATION_OPS "NextIteration RefNextIteration"

// The shared_name of a resource that shares with no other.
#define SP_ANONYMOUS_NAME "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

static inline bool sp_makes_variable(const char *op_name) {
  return sp_is_among((sp_bytes){op_name, strlen(op_name)}, SP_VARIABLE_OPS);
}
