// What the stages of a cut share. cut.c runs them in the order in which they are declared here.
#pragma once

#include "cut/cut.h"
#include "edit/build.h"
#include "edit/meta.h"

// An input's placeholder, or an output's identity.
typedef struct sp_cut_end {
  const char *key;
  sp_vertex *vertex;
  sp_shape shape;
} sp_cut_end;

typedef SP_VECTOR(sp_cut_end) sp_cut_ends;

typedef struct sp_cutter {
  sp_editor *editor;
  sp_body *graph;
  const sp_cut_options *options;
  const sp_op *const *const *ops;
  sp_cut_ends inputs, outputs;
  const char *init_op;
} sp_cutter;

// ---- flatten.c ----

// Marks the placeholder that stands for a value which a While carries between iterations.
#define SP_CARRIED_ATTR "_carried"

// Inlines every call, and puts one copy of each While's body and If's branches beside it, so that
// any tensor of the program has a name in the graph.
SP_MUST_USE sp_status *sp_cut_flatten(sp_editor *editor);

// ---- dropout.c and statistics.c ----

// Each returns how many it changed.
int sp_remove_dropout(sp_body *body);
int sp_use_moving_averages(sp_body *graph);
// Whether the node, itself, behaves as in training.
bool sp_draws_random_numbers(const sp_vertex *vertex);
bool sp_takes_batch_statistics(const sp_vertex *vertex);

// ---- extract.c ----

// Frees all that the outputs need from the loops and clusters around it. *needed gets the tensors
// that bring data in and are not yet inputs.
SP_MUST_USE sp_status *sp_cut_extract(sp_cutter *c, sp_outlets *needed);
bool sp_is_carried(const sp_vertex *vertex);
// Fills in each key that is NULL, with one that is new among these and the inputs'.
void sp_cut_choose_keys(const sp_cutter *c, sp_outlets tensors, const char **keys);

// ---- features.c ----

// The tf.Example feature that a component of an infeed or an iterator was parsed from, or NULL.
const char *sp_feature_name(sp_outlet data);
// The first component of an infeed that has this name, or no vertex.
sp_outlet sp_find_feature(const sp_body *graph, const char *name);

// ---- loops.c ----

// Stops each While that the outputs need from computing what they do not.
void sp_cut_trim_loops(const sp_cutter *c);

// ---- batch.c ----

// Makes the pass serve any batch size if it can, says how, and gives the ends their final shapes.
SP_MUST_USE sp_status *sp_cut_free_batch(sp_cutter *c);

// ---- package.c ----

// Drops all else, and describes what is left in a new meta graph.
SP_MUST_USE sp_status *sp_cut_package(sp_cutter *c);

// ---- common.c ----

// The editor's stand-in if the node has no such input, so that patterns need not count them.
sp_outlet sp_input_of(const sp_vertex *vertex, int index);
// Whether it gives each core of a replica the same tensor, and not a tile.
bool sp_is_whole_on_each_core(const sp_vertex *v);
// Looks back through whatever only hands a value on: identities, and the edges of frames, branches
// and clusters.
sp_outlet sp_origin(sp_outlet outlet);
// The variable that the tensor is a handle to or a read of, or NULL.
sp_vertex *sp_variable_behind(sp_outlet outlet);
// The roots and all that they need, in no particular order.
sp_vertices sp_cone(sp_body *body, sp_vertex *const *roots, int count);
sp_vertices sp_cut_cone(const sp_cutter *c); // Of the outputs.
// What the file says of a tensor's shape, here or further back.
sp_shape sp_recorded_shape(sp_outlet outlet);
// False unless `list` is a constant with a string at `index`.
bool sp_outlet_string(sp_outlet list, int index, sp_bytes *out);
// Such as "int32[8,128]".
const char *sp_cut_type_text(sp_outlet outlet, const sp_shape *shape);
// A key may be any text, which a node's name may not.
const char *sp_cut_node_name(sp_editor *editor, const char *key);
Sp__TensorShapeProto *sp_end_shape(const sp_cut_end *end);
void sp_add_signature(sp_editor *editor, const char *name, sp_cut_ends inputs, sp_cut_ends outputs);
SP_PRINTF(3, 4) void sp_cut_note(const sp_cutter *c, bool is_warning, const char *format, ...);
