// From the parsed tree to NodeDefs and FunctionDefs.
#pragma once

#include "graph/signature.h"
#include "import/mlir/syntax.h"

typedef struct mlir_node mlir_node;
typedef SP_VECTOR(mlir_node *) mlir_nodes;

struct mlir_node {
  Sp__NodeDef *def;         // NULL for a function's argument.
  SP_VECTOR(char *) inputs; // The def's own array.
  mlir_nodes sources;       // Of its data and its control edges.
  mlir_nodes handles;       // The sources that give it resources and references.
  sp_bytes cluster;         // Empty on the host.
  bool has_effect, gives_handle;
  mlir_node *for_cluster; // Of an island's token: what the island's own cluster waits for instead.
  const mlir_attr *constant; // The value of a Const that waits for nothing,
  mlir_value *latest_copy;   // and its last copy for another body or cluster.

  // For order.c.
  const mlir_nodes *sequence;
  struct mlir_unit *unit;
  mlir_node *alias;
  int64_t last_use;
};

typedef struct mlir_module {
  mlir_reader *reader;
  sp_map functions; // Name to op.
  sp_map called;    // The names that attributes refer to.
  SP_VECTOR(Sp__FunctionDef *) library;
  int serial; // Keeps made-up names apart.
} mlir_module;

// The values from outside that the regions of one op use. They become extra arguments.
typedef struct mlir_captures {
  mlir_values outer, inner;
  sp_map by_address; // Of the outer value, to the inner one.
} mlir_captures;

// The graph, or one function.
typedef struct mlir_body {
  mlir_module *module;
  bool is_graph;
  bool is_inside_cluster; // Its nodes then carry no cluster's name.
  bool has_frames;        // Of TF1 loops.
  mlir_captures *captures;
  mlir_nodes nodes, targets;
  sp_map names;
  sp_map resources; // A shared_name to the first node that has it.
} mlir_body;

// The attributes that the ops inside a tf_device op take from it.
enum { MLIR_INHERITED_COUNT = 5 };
extern const char *const sp_mlir_inherited_names[MLIR_INHERITED_COUNT];

// Where ops are being translated.
typedef struct mlir_place {
  mlir_reader *reader;
  mlir_body *body;
  mlir_nodes *sequence; // Collects the nodes whose program order counts; NULL between islands.
  mlir_nodes controls;  // Every new node waits for these.
  const mlir_attr *inherited[MLIR_INHERITED_COUNT];
} mlir_place;

// ---- nodes.c ----

// What stands for `value` in this body. The user is named in errors.
mlir_value *sp_mlir_use(const mlir_place *place, const mlir_op *user, mlir_value *value);
// Adds the node of a TensorFlow op, and binds the op's results. A NULL name is made up.
mlir_node *sp_mlir_add_node(const mlir_place *place, const mlir_op *op, const char *op_name,
                            const char *name);
// Adds a node that the text does not spell out, with one result and at most one operand.
mlir_value *sp_mlir_add_helper(const mlir_place *place, const mlir_op *origin, const char *op_name,
                               const char *name, mlir_value *operand, const mlir_type *type);
// Adds a NoOp that waits for `nodes`.
mlir_node *sp_mlir_join(const mlir_place *place, const mlir_op *origin, const char *name,
                        const mlir_nodes *nodes);
// Data edges first, then control edges.
void sp_mlir_add_operands(const mlir_place *place, const mlir_op *op, int first, mlir_node *node);
void sp_mlir_add_control(mlir_reader *r, mlir_node *node, mlir_node *source);
// A place in the same body, in that cluster or on the host, that imposes nothing else.
mlir_place sp_mlir_place_in(const mlir_place *place, sp_bytes cluster);
// Empty on the host.
sp_bytes sp_mlir_cluster_of(const mlir_place *place, const mlir_op *op);
// The op's own attribute, else the one that it inherits, else NULL.
const mlir_attr *sp_mlir_inherited(const mlir_place *place, const mlir_op *op, int index);

// ---- node_attrs.c ----

// Sets the def's attributes and device. `lengths` receives the length of each output argument.
typedef SP_VECTOR(int) mlir_lengths;
void sp_mlir_set_attrs(const mlir_place *place, const mlir_op *op, const sp_op_signature *signature,
                       Sp__NodeDef *def, mlir_lengths *lengths);

// ---- attr_values.c ----

// `spec` is what the op declares, or NULL. NULL if a GraphDef cannot hold the attribute.
Sp__AttrValue *sp_mlir_attr_value(mlir_module *module, const mlir_attr *attr,
                                  const sp_attr_spec *spec);

// ---- translate.c ----

// Translates a function's or a branch's ops, in program order, and returns its terminator.
const mlir_op *sp_mlir_translate_body(mlir_body *body, const mlir_op *parent,
                                      const mlir_region *region, const char *terminator);

// ---- functions.c ----

char *sp_mlir_function_name(mlir_reader *r, const char *symbol);
void sp_mlir_add_function(mlir_module *module, const mlir_op *function);
// tf.IfRegion, tf.CaseRegion and tf.WhileRegion: a copy of the op whose regions are functions.
mlir_op *sp_mlir_outline(const mlir_place *place, const mlir_op *op);
Sp__NodeDef **sp_mlir_node_defs(const mlir_body *body);

// ---- order.c ----

// Adds the control edges that keep side effects in program order. Appends to `last` the nodes that
// finish only when all of them have happened.
void sp_mlir_order_effects(mlir_reader *r, const mlir_nodes *sequence, mlir_nodes *last);
