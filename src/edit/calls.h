// The functions that nodes refer to: finding, calling and inlining them.
#pragma once

#include "edit/editor.h"

// The function of a plain call: a PartitionedCall, a StatefulPartitionedCall, or an op that is a
// function's name. Otherwise NULL.
sp_body *sp_vertex_callee(const sp_vertex *vertex);
// Every function that the node's op or attributes name.
sp_bodies sp_vertex_functions(const sp_vertex *vertex);

// Resets the node to a StatefulPartitionedCall, or without state a PartitionedCall.
void sp_vertex_make_call(sp_vertex *vertex, const sp_body *function, const sp_outlet *arguments,
                         int count);

// Refuses a body whose functions recurse, nest too deeply or would make too many nodes. Ask this
// before inlining or copying all of them.
SP_MUST_USE sp_status *sp_check_expansion(const sp_body *body);

// Copies a function's nodes into the body of a plain call, as "CALL/NODE". They all
// wait for the call's control inputs. The call becomes an identity of the results, which waits for
// the control results. The copies are the last of the body's vertices.
void sp_vertex_inline(sp_vertex *call);
// Inlines all the plain calls, and those that they bring.
void sp_body_inline_calls(sp_body *body);
