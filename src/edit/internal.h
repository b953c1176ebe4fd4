// What the files of src/edit share.
#pragma once

#include "edit/attrs.h"
#include "edit/meta.h"
#include "graph/signature.h"
#include "proto/decode.h"

// Each takes its name as it is.
sp_vertex *sp_body_add_exactly(sp_body *body, const char *name, const char *op);
void sp_body_add_result_exactly(sp_body *function, sp_body_result result);
// `name`, or if a result has that, a variant of it.
const char *sp_body_fresh_result_name(sp_body *function, const char *name);

// How many tensors an argument of the node's op stands for.
int sp_vertex_argument_length(const sp_vertex *vertex, const sp_argument_spec *argument);

// Fills an empty editor from its model.
void sp_editor_read(sp_editor *editor);
void sp_editor_read_meta(sp_editor *editor);
