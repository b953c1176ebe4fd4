// Turning a graph's variables into constants.
#pragma once

#include "edit/editor.h"
#include "tensor/tensor.h"

// Gives a value for each of these nodes, which make variables. With `after_init`, the model's init
// op sets some of them. The caller releases the values, even on failure.
typedef sp_status *sp_variable_reader(void *context, sp_vertices variables, bool after_init,
                                      sp_tensor **values);

// Keeps only what `outputs` and `init`, which may be NULL, need; `inputs` stay too. Calls are
// inlined, and loops and branches take values where they took handles. A variable that only `init`
// reads stays one. FAILED_PRECONDITION names a node that changes any other, or a mutable table.
SP_MUST_USE sp_status *sp_freeze(sp_editor *editor, sp_vertices inputs, sp_vertices outputs,
                                 sp_vertex *init, sp_variable_reader *read, void *context);

// Drops the control edges that order nothing, and the identities that are not among `named`.
void sp_simplify_frozen(sp_body *body, sp_vertices named);
