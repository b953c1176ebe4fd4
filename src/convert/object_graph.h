// The graph of Python objects from which tf.saved_model.load rebuilds a TensorFlow 2 model.
#pragma once

#include "edit/editor.h"
#include "proto/object_graph.pb-c.h"

// A copy to change, or NULL if the meta graph has none.
Sp__SavedObjectGraph *sp_object_graph(sp_editor *editor);
// NULL removes it, and TensorFlow then loads the model by its signatures.
void sp_set_object_graph(sp_editor *editor, const Sp__SavedObjectGraph *objects);

// Drops the functions that neither the graph nor an object refers to.
void sp_drop_unused_functions(sp_editor *editor);
