// Reading and setting the attributes of a node that is being edited.
#pragma once

#include "edit/editor.h"

// NULL if the node does not have it, even if its op has a default.
const Sp__AttrValue *sp_vertex_attr(const sp_vertex *vertex, const char *name);

// These fall back on the op's default, and then on zero or an empty value.
int64_t sp_vertex_int(const sp_vertex *vertex, const char *name);
bool sp_vertex_bool(const sp_vertex *vertex, const char *name);
Sp__DataType sp_vertex_type(const sp_vertex *vertex, const char *name);
sp_bytes sp_vertex_bytes(const sp_vertex *vertex, const char *name);
// A terminated copy.
const char *sp_vertex_string(const sp_vertex *vertex, const char *name);
// Never NULL. Of the defaults, it knows lists of integers and types.
const Sp__AttrValue__ListValue *sp_vertex_list(const sp_vertex *vertex, const char *name);
// NULL if the attribute or the function is missing.
sp_body *sp_vertex_function(const sp_vertex *vertex, const char *name);

// `name` and `value` must outlive the editor. NULL removes the attribute.
void sp_vertex_set(sp_vertex *vertex, const char *name, const Sp__AttrValue *value);
// These copy their values, apart from shapes and tensors.
void sp_vertex_set_int(sp_vertex *vertex, const char *name, int64_t value);
void sp_vertex_set_bool(sp_vertex *vertex, const char *name, bool value);
void sp_vertex_set_type(sp_vertex *vertex, const char *name, Sp__DataType value);
void sp_vertex_set_string(sp_vertex *vertex, const char *name, const char *value);
// NULL is a shape of unknown rank.
void sp_vertex_set_shape(sp_vertex *vertex, const char *name, const Sp__TensorShapeProto *value);
void sp_vertex_set_tensor(sp_vertex *vertex, const char *name, const Sp__TensorProto *value);
void sp_vertex_set_function(sp_vertex *vertex, const char *name, const sp_body *value);
void sp_vertex_set_ints(sp_vertex *vertex, const char *name, const int64_t *values, int count);
// The types of these values, as for Tin or IdentityN's T.
void sp_vertex_set_types_of(sp_vertex *vertex, const char *name, const sp_outlet *values,
                            int count);
// Sets a new, empty list for the caller to fill. NULL on failure.
Sp__AttrValue__ListValue *sp_vertex_set_list(sp_vertex *vertex, const char *name);

// A size of -1 is unknown. NULL on failure.
Sp__TensorShapeProto *sp_editor_shape(sp_editor *editor, int rank, const int64_t *dims);
