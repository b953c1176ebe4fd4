// What a lowering sees of its node. Its caller adds the node's name to any error.
#pragma once

#include "graph/graph.h"
#include "ir/builder.h"

// A resource while a graph is lowered: a variable, or in a cluster also a TensorArray or Stack.
typedef struct sp_variable_slot {
  const char *name;
  sp_dtype dtype;
  sp_value value; // NULL until it is initialised.
  bool written;
  bool listed;                  // See sp_list_state.
  struct sp_host_value *handle; // In a cluster: the variable itself, for the host to use.
  bool used_by_host;
  // A TensorArray or Stack has these instead of a value.
  const struct sp_compound *lists;
  struct sp_list_resource *resource;
} sp_variable_slot;

// What travels along an edge.
typedef struct sp_item {
  sp_value value;                     // A tensor; in a cluster, NULL for the other kinds.
  sp_variable_slot *variable;         // A resource handle.
  sp_value *shards;                   // In a manual region: the cores' tensors. See sp_shard_count.
  struct sp_host_value *host;         // In a cluster: a value that is on the host. See outside.h.
  const struct sp_compound *compound; // In a cluster: a list or an optional.
  int part; // For a TensorArray's handle: 0, or which of its gradients it names.
} sp_item;

static inline bool sp_same_handle(const sp_item *x, const sp_item *y) {
  return x->variable == y->variable && x->part == y->part && x->host == y->host;
}

typedef struct sp_call {
  sp_builder *builder;
  const sp_node *node;
  const sp_item *inputs;
  sp_item *outputs;
  struct sp_scope *scope;         // The cluster; NULL on the host.
  sp_variable_slot *random_state; // A uint64 count of the Philox blocks used so far.
  bool per_core;                  // It computes on the tiles of a manual region.
  const sp_graph *graph;          // In a cluster: the one that holds the node.
  bool marked_outside;            // It is part of a call that is marked for outside compilation.
} sp_call;

// The host follows TensorFlow's CPU kernels and a cluster follows XLA, where the two differ. On the
// host every input is constant, so a lowering can check values with sp_require_constant.
static inline bool sp_on_host(const sp_call *call) { return !call->scope; }
static inline int sp_variant(const sp_call *call) { return call->node->op->variant; }
static inline int sp_input_count(const sp_call *call) { return call->node->inputs.count; }

// Its dtype is the one that the signature and attributes give; nothing else is checked.
sp_value sp_input(const sp_call *call, int index);
// An array of the builder's; NULL after an error.
sp_value *sp_inputs(const sp_call *call, int first, int count);
// Every output must be set, with the dtype that the signature gives.
void sp_set_output(sp_call *call, int index, sp_value value);
// For the outputs from `first` on that were not asked for, or only carry cuDNN's scratch space.
void sp_leave_outputs_empty(sp_call *call, int first);

// Inputs that must be known when compiling. After an error they give 0, an empty list or a scalar.
int64_t sp_int_input(const sp_call *call, int index); // One element, of any rank.
typedef struct sp_ints {
  int64_t count;
  const int64_t *at;
} sp_ints;
sp_ints sp_ints_input(const sp_call *call, int index); // All elements, of any rank.
// A checked vector of sizes.
sp_type sp_shape_input(const sp_call *call, int index, sp_dtype dtype);

// An axis from -rank to rank - 1, made non-negative; otherwise an error, and 0.
int sp_checked_axis(sp_builder *b, int64_t axis, int rank);
// Each is false after any error, and names `what` in its own. The dtype of `shape` is ignored.
bool sp_require_rank(sp_builder *b, sp_value x, int rank, const char *what);
bool sp_require_dims(sp_builder *b, sp_value x, const sp_type *shape, const char *what);

// The variable whose handle is input `index`.
sp_variable_slot *sp_variable_input(const sp_call *call, int index); // NULL after an error.
// FAILED_PRECONDITION if it is not initialised.
sp_value sp_read_variable(const sp_call *call, int index);
void sp_write_variable(const sp_call *call, int index, sp_value value);
// An update of a TensorFlow 1 reference hands input 0 on. Its resource form has no output.
static inline void sp_forward_reference(sp_call *call) {
  if (call->node->output_count) call->outputs[0] = call->inputs[0];
}

// The operands of sp_philox.
typedef struct sp_random_stream {
  sp_value key, counter;
} sp_random_stream;

// For a stateful op with `seed` and `seed2` attributes and SP_OP_RANDOM. On the host it is the
// stream of TensorFlow's kernel, which then skips `blocks` blocks. In a cluster each replica,
// launch and call has its own.
sp_random_stream sp_next_random_stream(const sp_call *call, int64_t blocks);
