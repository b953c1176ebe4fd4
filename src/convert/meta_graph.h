// Keeping a meta graph true to its graph.
#pragma once

#include "edit/editor.h"

// Adds the nodes that one side of a signature names.
SP_MUST_USE sp_status *sp_signature_vertices(sp_editor *editor,
                                             Sp__SignatureDef__TensorEntry *const *entries,
                                             size_t count, sp_vertices *out);
// NOT_FOUND lists the signatures that there are. Without a name: the only one, or serving_default.
SP_MUST_USE sp_status *sp_find_signature_def(const sp_editor *editor, const char *name,
                                             const Sp__SignatureDef **out);

// Drops the other signatures, and the nodes that neither this one nor loading needs.
SP_MUST_USE sp_status *sp_keep_signature(sp_editor *editor, const char *name);

// The node that a loader runs after restoring, or NULL.
sp_vertex *sp_init_vertex(const sp_editor *editor);
// Gives a graph from outside a SavedModel such a node for its tables, unless it has one.
void sp_add_table_init_op(sp_editor *editor);

// Sets the tag "serve", and drops what collections and the list of ops say of nodes that have gone.
void sp_mend_meta_graph(sp_editor *editor);
