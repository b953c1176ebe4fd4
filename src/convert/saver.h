// The nodes and collections through which TensorFlow finds, restores and initialises variables.
#pragma once

#include "convert/passes.h"
#include "io/bundle.h"

bool sp_vertex_makes_mutable_table(const sp_vertex *vertex);
// A new node that gives a variable's value.
sp_outlet sp_add_variable_read(sp_vertex *variable);

// For a graph without one: a saver of the variables that the checkpoint holds under their names.
SP_MUST_USE sp_status *sp_add_saver(sp_conversion *conversion, const sp_bundle *checkpoint);

// Makes the collections of variables fit the nodes that are left. Without an object graph, a graph
// that has a saver but no such collection gets one.
void sp_mend_variable_collections(sp_editor *editor);
