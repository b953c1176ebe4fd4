// A model's graph and functions in a form that can be changed, and then written out again with all
// that softpod does not understand intact. Edges are pointers, so names matter only at the ends.
//
// As with the IR's builder, the editor keeps its first error, and functions that make something
// then return a harmless stand-in, never NULL. So a pass checks once, with sp_editor_check.
#pragma once

#include "base/map.h"
#include "import/model.h"
#include "proto/saved_model.pb-c.h"

typedef struct sp_editor sp_editor;
typedef struct sp_body sp_body;
typedef struct sp_vertex sp_vertex;

// The op of a function's argument, whose type is its attribute T.
#define SP_ARGUMENT_OP "_Arg"
// The op of a node that an input names but the file lacks.
#define SP_MISSING_OP "_Missing"

// One output of a node.
typedef struct sp_outlet {
  sp_vertex *vertex;
  int index;
} sp_outlet;

typedef SP_VECTOR(sp_vertex *) sp_vertices;
typedef SP_VECTOR(sp_outlet) sp_outlets;
typedef SP_VECTOR(sp_body *) sp_bodies;

// A node. Anything but `name`, `body` and `id` may be assigned; strings must outlive the editor.
struct sp_vertex {
  const char *name, *op, *device;
  sp_outlets inputs;
  sp_vertices controls;
  SP_VECTOR(Sp__AttrEntry *) attrs; // The entries are shared, so replace them, never change them.

  sp_body *body;
  int id;       // Its index in its body's vertices, which only sp_body_sweep changes.
  bool removed; // sp_body_sweep drops it, with the control edges from it.

  const Sp__NodeDef *origin;            // For its unknown fields; NULL for a new node.
  const Sp__OpDef__ArgDef *declaration; // Likewise for an argument.
  sp_outlets replacements;              // By output; see sp_outlet_replace.
  SP_VECTOR(const char *) spellings;    // Such as "y:0": the outputs in use, if the op is unknown.
};

typedef struct sp_body_result {
  const char *name;
  sp_outlet value;
  const Sp__OpDef__ArgDef *declaration; // NULL for a new result.
} sp_body_result;

// The graph, or a function.
struct sp_body {
  sp_editor *editor;
  const char *name;     // NULL for the graph.
  sp_vertices vertices; // In no particular order, and the graph's may have cycles.
  sp_map by_name;
  bool has_switches; // A Switch or an Enter has been added, so a node's place in a frame matters.

  // Only a function has these.
  sp_vertices arguments; // Also in `vertices`.
  SP_VECTOR(sp_body_result) results;
  sp_map result_names;
  sp_vertices control_results; // They run whenever the function does.
  sp_vertex header;            // No node: its attributes are the function's.
  const Sp__FunctionDef *origin;
};

struct sp_editor {
  sp_arena arena; // Holds everything that the model does not.
  sp_status *status;
  const sp_model *model;
  Sp__MetaGraphDef *meta; // A private copy, free to be changed. Its graph_def is NULL.
  sp_body *graph;
  sp_bodies functions;
  sp_map functions_by_name;

  sp_map suffixes;  // For fresh names.
  sp_body stand_in; // With its header, what is returned after a failure.
};

// `model` must outlive the editor, and is never changed. Unknown ops and missing nodes are no
// error. A function with attributes becomes one plain function for each way in which it is called.
SP_MUST_USE sp_status *sp_editor_open(const sp_model *model, sp_editor **out);
void sp_editor_free(sp_editor *editor);

// The messages for the present state, which live as long as the editor.
SP_MUST_USE sp_status *sp_editor_write(sp_editor *editor, Sp__MetaGraphDef **out);
// A model of the present state, which loads the original's variables and assets. It needs neither
// the editor nor the original afterwards.
SP_MUST_USE sp_status *sp_editor_to_model(sp_editor *editor, sp_model **out);

// ---- Errors and memory ----

// A copy of the first error, or NULL.
SP_MUST_USE sp_status *sp_editor_check(const sp_editor *editor);
// Consumes `status`, which may be NULL. True if the editor is still free of errors.
bool sp_editor_note(sp_editor *editor, sp_status *status);
// "node 'NAME' (OP) in function 'NAME': MESSAGE".
SP_FAILURE SP_PRINTF(3, 4) sp_status *sp_vertex_error(const sp_vertex *vertex, sp_code code,
                                                      const char *format, ...);

// Zeroed. This one does return NULL, having noted the error.
void *sp_editor_alloc(sp_editor *editor, size_t count, size_t size);
#define SP_EDIT_NEW(editor, type, count)                                                           \
  ((type *)sp_editor_alloc(editor, (size_t)(count), sizeof(type)))
// Appends to any vector, or notes the error.
#define SP_EDIT_PUSH(editor, vector, ...)                                                          \
  ((void)(SP_PUSH(&(editor)->arena, vector, __VA_ARGS__) ||                                        \
          sp_editor_note(editor, sp_out_of_memory())))
// "" after a failure.
SP_PRINTF(2, 3) const char *sp_editor_format(sp_editor *editor, const char *format, ...);

// ---- Bodies ----

// NULL if there is none.
sp_body *sp_editor_function(const sp_editor *editor, const char *name);
// Here and below, a name that is taken gets a suffix.
sp_body *sp_editor_add_function(sp_editor *editor, const char *name);
sp_body *sp_editor_clone_function(const sp_body *function, const char *name);
// The graph is body 0, and the functions follow. NULL past the end.
sp_body *sp_editor_body(const sp_editor *editor, int index);

sp_outlet sp_body_add_argument(sp_body *function, const char *name, Sp__DataType type);
void sp_body_add_result(sp_body *function, const char *name, sp_outlet value);

// NULL if there is none, or it has been removed.
sp_vertex *sp_body_find(const sp_body *body, const char *name);
// For "node", "node:1" or "^node", whose index is -1. `vertex` is NULL if there is no such node.
sp_outlet sp_body_find_tensor(const sp_body *body, const char *name);

// ---- Nodes ----

sp_vertex *sp_body_add(sp_body *body, const char *name, const char *op);
// The same op, device and attributes, with no edges. `original` may be of any body.
sp_vertex *sp_body_add_copy(sp_body *body, const char *name, const sp_vertex *original);
void sp_vertex_add_input(sp_vertex *vertex, sp_outlet input);
// Duplicates are dropped on writing.
void sp_vertex_add_control(sp_vertex *vertex, sp_vertex *control);
// Changes the op, and drops inputs and attributes. The name, control inputs and users stay, which
// makes this the way to replace a node that a signature or a collection may name.
void sp_vertex_reset(sp_vertex *vertex, const char *op);
// The old name becomes free.
void sp_vertex_rename(sp_vertex *vertex, const char *name);
bool sp_vertex_is(const sp_vertex *vertex, const char *op);
// `ops` are separated by spaces, and one that ends in * is a prefix.
bool sp_vertex_among(const sp_vertex *vertex, const char *ops);

// -1 if the op is unknown.
int sp_vertex_output_count(const sp_vertex *vertex);
// Never a reference type. DT_INVALID if the op is unknown, or has no such output.
Sp__DataType sp_outlet_type(sp_outlet outlet);
// The type that the node's op and attributes ask for, which is DT_INVALID if they do not say.
Sp__DataType sp_vertex_input_type(const sp_vertex *vertex, int index);
// What `_output_shapes`, a constant's value or a placeholder's `shape` says, or NULL.
const Sp__TensorShapeProto *sp_outlet_shape(sp_outlet outlet);
// "node:1".
const char *sp_outlet_name(sp_outlet outlet);
// Looks back through Identity and IdentityN.
sp_outlet sp_outlet_source(sp_outlet outlet);
// Whether the op, or any that it calls, has state. True if the op is unknown.
bool sp_vertex_is_stateful(const sp_vertex *vertex);

// ---- Rewiring and pruning ----

// At the next sweep, every user of `old` gets `new`, except for new's own node.
void sp_outlet_replace(sp_outlet old, sp_outlet new);
// Applies replacements and drops removed nodes, in one pass over the body. It is an error if a
// removed node's output is still in use.
void sp_body_sweep(sp_body *body);
// Sweeps, and drops what neither `roots` nor a function's arguments and results need.
void sp_body_prune(sp_body *body, sp_vertex *const *roots, int root_count);
// Drops the functions that the graph cannot reach, other than those in `roots` and their callees.
void sp_editor_prune_functions(sp_editor *editor, sp_body *const *roots, int root_count);
// Each node after its inputs and controls, but for the back edges from NextIteration.
sp_vertices sp_body_sorted(sp_body *body);
// For each node, by id, the nodes that have an edge from it, once for each edge. NULL on failure.
sp_vertices *sp_body_users(sp_body *body);
