// The partly known shapes of list elements, on the host and in clusters.
#pragma once

#include "lower/call.h"

// From a vector with -1 for unknown sizes, or the scalar -1. A shape that is not known when
// compiling counts as unknown.
sp_shape sp_partial_shape_input(const sp_call *call, int index);
sp_value sp_partial_shape_value(sp_builder *b, const sp_shape *shape, sp_dtype dtype);
// All that either says; an error if they contradict each other.
sp_shape sp_merge_shapes(sp_builder *b, const sp_shape *x, const sp_shape *y);
// The axes of `x` and then those of `y`.
sp_shape sp_concat_shapes(sp_builder *b, const sp_shape *x, const sp_shape *y);
// False, without an error, unless every size is known.
bool sp_complete_type(sp_builder *b, const sp_shape *shape, sp_dtype dtype, sp_type *out);

// The type of one row of `x`; an error if it is a scalar.
sp_type sp_row_type(sp_builder *b, sp_value x);
// An error unless a list of such elements may hold this one.
bool sp_require_element(sp_builder *b, sp_dtype dtype, const sp_shape *shape, const sp_type *type);
// An error unless the node's attribute of this name is `dtype`, the type of a list's elements.
bool sp_require_element_dtype(const sp_call *call, const char *attribute, sp_dtype dtype);
// An error unless `indices` is a vector with an entry for each row.
bool sp_require_index_per_row(sp_builder *b, sp_value indices, sp_value rows);
// An error unless `lengths` add up to the first size of `x`.
bool sp_require_piece_lengths(sp_builder *b, sp_value x, sp_ints lengths);
