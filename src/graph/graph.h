// TensorFlow graphs after import: pruned, checked against the ops' signatures, and sorted.
#pragma once

#include "graph/op.h"
#include "tensor/tensor.h"

typedef struct sp_node sp_node;
typedef struct sp_graph sp_graph;

typedef enum sp_attr_kind {
  SP_ATTR_INT,
  SP_ATTR_FLOAT,
  SP_ATTR_BOOL,
  SP_ATTR_STRING,
  SP_ATTR_TYPE,
  SP_ATTR_SHAPE,
  SP_ATTR_TENSOR,
  SP_ATTR_FUNC,
} sp_attr_kind;

// `count` values of one kind; 1 unless it is a list.
typedef struct sp_attr {
  const char *name;
  sp_attr_kind kind;
  int count;
  union {
    void *values;
    int64_t *ints;
    float *floats;
    bool *bools;
    sp_bytes *strings; // Each is also terminated.
    sp_dtype *types;   // May hold numbers that softpod does not support.
    sp_shape *shapes;
    sp_tensor **tensors;
    sp_graph **funcs;
  };
} sp_attr;

// The rows of two nodes in outlined branches. One stands for a result that only the other branch
// computes, and that nothing will read. The other fails, because such a value is a graph's result.
#define SP_DEAD_OP "_DeadValue"
#define SP_DEAD_RESULT_OP "_DeadResult"

// One output of a node.
typedef struct sp_port {
  sp_node *node;
  int index;
} sp_port;

typedef SP_VECTOR(sp_node *) sp_nodes;
typedef SP_VECTOR(sp_port) sp_ports;

struct sp_node {
  const char *name, *op_name, *device;
  const sp_op *op; // NULL if softpod lacks it, and for a parameter.
  // NULL if TensorFlow lacks the op, or for a node of softpod's own.
  const struct sp_op_signature *signature;
  bool stateful, is_parameter;
  int id;       // Its index in its graph's nodes.
  int position; // Its place in the file, which orders nodes that no edge orders.

  sp_ports inputs;
  sp_nodes controls; // These must finish first.
  int output_count;
  sp_dtype *output_types;
  SP_VECTOR(sp_attr) attrs;

  const char *cluster_name;         // The TPU cluster that it belongs to, or NULL.
  const struct sp_cluster *cluster; // For the nodes that launch and compile a cluster.
};

// The body of a function, a cluster or a step. Once prepared, it never changes.
struct sp_graph {
  const char *name;    // The function's or cluster's; empty for a step.
  sp_nodes nodes;      // Each after its inputs and controls. Every one of them runs.
  sp_nodes parameters; // Also in `nodes`, with one output each.
  sp_ports results;
  sp_nodes targets;         // Kept for their effect.
  sp_nodes cluster_members; // Kept until the rewrite turns each cluster into one launch.

  bool is_outlined; // It was a TensorFlow 1 loop or branch, and lives only as long as its caller.
  int nesting;      // How deep such graphs nest inside it.
  int inlined_size; // Its nodes, with those of each function counted at every place that names it.

  struct sp_host_plan *host_plan; // Set once the graph is ready to run on the host.
};

static inline sp_dtype sp_port_type(sp_port port) { return port.node->output_types[port.index]; }

// The edges into a node are its inputs, and then its controls.
static inline int sp_edge_count(const sp_node *node) {
  return node->inputs.count + node->controls.count;
}
static inline sp_node *sp_source_of_edge(const sp_node *node, int edge) {
  return edge < node->inputs.count ? node->inputs.items[edge].node
                                   : node->controls.items[edge - node->inputs.count];
}

// Whether any of its inputs or outputs has a dtype in `set`.
bool sp_node_touches(const sp_node *node, unsigned set);

// Appends a node with no edges, and outputs of SP_NO_DTYPE. NULL without memory.
sp_node *sp_graph_add_node(sp_graph *graph, sp_arena *arena, const char *name, const char *op_name,
                           int output_count);
sp_node *sp_graph_add_parameter(sp_graph *graph, sp_arena *arena, const char *name, sp_dtype dtype);

// Functions that each call the next one twice make a tiny file stand for endless work.
enum { SP_MAX_INLINED_NODES = 1 << 24 };

// Drops the nodes that no result or target needs, and sorts the rest. INVALID_ARGUMENT names a node
// on a cycle, and RESOURCE_EXHAUSTED the one that passes SP_MAX_INLINED_NODES.
SP_MUST_USE sp_status *sp_graph_finish(sp_graph *graph);

// Consumes `status`, which may be NULL, and says which node it is about.
SP_MUST_USE sp_status *sp_at_node(sp_status *status, const sp_node *node);
SP_FAILURE SP_PRINTF(3, 4) sp_status *sp_node_error(const sp_node *node, sp_code code,
                                                    const char *format, ...);
bool sp_node_is(const sp_node *node, const char *op_name);
// `ops` are separated by spaces, and one that ends in * is a prefix.
bool sp_node_among(const sp_node *node, const char *ops);

// Every attribute in an op's signature is present with the right kind, and an enumerated string has
// one of its allowed values, so these cannot fail. Asking for any other is a bug.
const sp_attr *sp_attr_list(const sp_node *node, const char *name);
int64_t sp_attr_int(const sp_node *node, const char *name);
float sp_attr_float(const sp_node *node, const char *name);
bool sp_attr_bool(const sp_node *node, const char *name);
const char *sp_attr_string(const sp_node *node, const char *name);
sp_bytes sp_attr_bytes(const sp_node *node, const char *name);
bool sp_attr_is(const sp_node *node, const char *name, const char *value);
sp_dtype sp_attr_type(const sp_node *node, const char *name);
const sp_shape *sp_attr_shape(const sp_node *node, const char *name);
sp_tensor *sp_attr_tensor(const sp_node *node, const char *name);
const sp_graph *sp_attr_func(const sp_node *node, const char *name);

// NULL if the node has none. For an attribute that only some ops of a family have, and for string
// annotations such as "_XlaSharding".
const sp_attr *sp_find_attr(const sp_node *node, const char *name);

// A run of inputs or outputs.
typedef struct sp_range {
  int first, count;
} sp_range;

// Where an argument of the signature, such as "values", lies among the node's inputs or outputs.
// `first` is -1 if the op has no such argument.
sp_range sp_input_range(const sp_node *node, const char *argument);
sp_range sp_output_range(const sp_node *node, const char *argument);
