// Making common nodes in one call.
#pragma once

#include "edit/attrs.h"
#include "tensor/tensor.h"

// Gives the node these inputs, and sets each attribute that their types and number decide, such as
// T, Tidx and N. The op may have at most one list among its inputs.
void sp_vertex_connect(sp_vertex *vertex, const sp_outlet *inputs, int count);
// Adds and connects a node, and returns its first output.
sp_outlet sp_body_apply(sp_body *body, const char *name, const char *op, const sp_outlet *inputs,
                        int count);
// SP_APPLY(body, "sum", "AddV2", x, y)
#define SP_APPLY(body, name, op, ...)                                                              \
  sp_body_apply(body, name, op, (const sp_outlet[]){__VA_ARGS__},                                  \
                (int)(sizeof((const sp_outlet[]){__VA_ARGS__}) / sizeof(sp_outlet)))

// Resets the node to hand on these values: as a NoOp, an Identity or an IdentityN.
void sp_vertex_forward(sp_vertex *vertex, const sp_outlet *values, int count);

// Resets the node to a Const. It copies the tensor.
void sp_vertex_make_constant(sp_vertex *vertex, const sp_tensor *value);
// `data` is laid out as in a tensor, with sp_bytes for strings.
sp_outlet sp_body_array(sp_body *body, const char *name, Sp__DataType type, int rank,
                        const int64_t *dims, const void *data);
// A number, cast to `type`.
sp_outlet sp_body_scalar(sp_body *body, const char *name, Sp__DataType type, double value);
// An int32 vector.
sp_outlet sp_body_ints(sp_body *body, const char *name, const int64_t *values, int count);
// `value` itself if it has that type.
sp_outlet sp_body_cast(sp_body *body, const char *name, sp_outlet value, Sp__DataType type);

// The value of a Const, seen through identities; NULL for anything else, and for a large splat. It
// lives as long as the editor.
sp_tensor *sp_outlet_constant(sp_outlet outlet);
