// What the parts of graph import share: attrs.c, nodes.c, function.c and library.c.
#pragma once

#include "import/library.h"

// A list of NodeDefs, indexed.
typedef struct sp_node_source {
  Sp__NodeDef *const *defs;
  int count;
  sp_map by_name;           // To the address of an entry of `defs`.
  sp_map last_in_cluster;   // The same, by cluster name.
  int *previous_in_cluster; // -1 for the first.
} sp_node_source;

struct sp_library {
  sp_arena *arena;
  const sp_map *ops;
  sp_graph_pass *pass;
  int producer; // The GraphDef's version.
  sp_node_source nodes;
  sp_map functions; // Name to FunctionDef.
  sp_map instances; // Name and attributes to what function.c keeps.
  sp_map tensors;   // A TensorProto's address to its tensor.
  int depth;        // Of the functions that are being imported now.
  int64_t defined_nodes;
  int64_t allowance; // What is left of it for this step; see sp_charge_import.
  bool tolerates_types;
};

typedef struct sp_importer sp_importer;

// Appends the ports that one input string stands for.
typedef sp_status *sp_port_resolver(sp_importer *importer, const char *text, sp_ports *out);

// The import of one graph.
struct sp_importer {
  sp_library *library;
  sp_arena *arena;
  sp_arena scratch;
  sp_graph *graph;
  const sp_node_source *source;
  const Sp__NameAttrList *bindings; // The values of a function's attributes, or NULL.
  sp_port_resolver *resolve;
  sp_map named_inputs; // Feeds or arguments, as `resolve` wants them.
  int height;          // The longest chain of calls found below this graph.

  struct sp_imported_node {
    sp_node *node;
    sp_node *stand_in; // The parameter that replaces a fed placeholder.
    bool reached;
  } * imported;           // By index in the source.
  SP_VECTOR(int) unwired; // Reached, but with no edges yet.
};

// ---- library.c ----

// For what a file asks for without spelling it out: tensors in a list whose length is a number, and
// the nodes of a function that is imported anew for each choice of attributes.
SP_MUST_USE sp_status *sp_charge_import(sp_library *library, int64_t tensors, int64_t nodes);

// ---- nodes.c ----

SP_MUST_USE sp_status *sp_index_nodes(Sp__NodeDef *const *defs, size_t count, sp_arena *arena,
                                      sp_node_source *out);
// Sets `graph` and `imported`.
SP_MUST_USE sp_status *sp_importer_begin(sp_importer *importer, const char *graph_name);
// -1 if there is none.
int sp_find_node(const sp_importer *importer, sp_bytes name);
// The node, with attributes and outputs. Only a reached node joins the graph for good.
SP_MUST_USE sp_status *sp_describe_node(sp_importer *importer, int index, sp_node **out);
SP_MUST_USE sp_status *sp_reach_node(sp_importer *importer, int index, sp_node **out);
SP_MUST_USE sp_status *sp_reach_named(sp_importer *importer, sp_bytes name, sp_node **out);
// Checks that the output exists.
SP_MUST_USE sp_status *sp_push_port(sp_importer *importer, sp_port port, sp_ports *out);
// Wires all that has been reached, and all that it reaches; then prunes and sorts.
SP_MUST_USE sp_status *sp_importer_finish(sp_importer *importer);

// A decimal index of at most nine digits, or -1.
int sp_parse_index(const char *text);

// ---- attrs.c ----

// The last entry of that name, or NULL. A placeholder is replaced by its binding.
const Sp__AttrValue *sp_lookup_attr(Sp__AttrEntry *const *entries, size_t count, sp_bytes name,
                                    const Sp__NameAttrList *bindings);
// The same, but a placeholder with no binding is an error, so that no default takes its place.
SP_MUST_USE sp_status *sp_resolve_attr(Sp__AttrEntry *const *entries, size_t count, sp_bytes name,
                                       const Sp__NameAttrList *bindings, const Sp__AttrValue **out);
// The attributes of the node's signature, and its string annotations.
SP_MUST_USE sp_status *sp_import_attrs(sp_importer *importer, const Sp__NodeDef *def,
                                       sp_node *node);
// Appends an attribute with `count` zeroed values. NULL without memory.
sp_attr *sp_add_attr(sp_arena *arena, sp_node *node, const char *name, sp_attr_kind kind,
                     size_t count);

// ---- function.c ----

// `reference` is as a node of `caller` gives it. The graph is the library's.
SP_MUST_USE sp_status *sp_import_function(sp_importer *caller, const Sp__NameAttrList *reference,
                                          sp_graph **out);
