// Shapes, axes and checked inputs, as the array ops need them. Like the builder's own functions,
// these record an error and return something harmless.
#pragma once

#include <inttypes.h>

#include "base/numbers.h"
#include "lower/call.h"

// ---- Building a shape. Each keeps `shape` valid, so that its sizes can be multiplied. ----

void sp_insert_dim(sp_builder *b, sp_type *shape, int axis, int64_t size);
void sp_append_dim(sp_builder *b, sp_type *shape, int64_t size);
// Appends from->dims[first] up to, but not including, from->dims[end].
void sp_append_dims(sp_builder *b, sp_type *shape, const sp_type *from, int first, int end);
void sp_set_dim(sp_builder *b, sp_type *shape, int axis, int64_t size);

// ---- Reshaping ----

sp_value sp_insert_axis(sp_builder *b, sp_value x, int axis);
// The axis has size 1.
sp_value sp_remove_axis(sp_builder *b, sp_value x, int axis);
// Joins the first `count` axes into one.
sp_value sp_merge_leading_axes(sp_builder *b, sp_value x, int count);
sp_value sp_move_axis(sp_builder *b, sp_value x, int from, int to);
// Repeats a vector, which lies along `axis`, over the other axes of `shape`.
sp_value sp_spread_along(sp_builder *b, sp_value vector, const sp_type *shape, int axis);

// ---- Constants ----

// Zeros, or empty strings.
sp_value sp_blank(sp_builder *b, const sp_type *type);
// 0, 1, ..., count - 1.
sp_value sp_count_up(sp_builder *b, sp_dtype dtype, int64_t count);
// An integer scalar of the dtype of `like`.
sp_value sp_int_like(sp_builder *b, sp_value like, int64_t value);

// ---- Checks. Each is false after any error, and names `what` in its own. ----

bool sp_require_min_rank(sp_builder *b, sp_value x, int rank, const char *what);
bool sp_require_integers(sp_builder *b, sp_dtype dtype, const char *what);
// Whether `dtype` is an integer type that can hold every number from 0 to `largest`.
bool sp_require_room(sp_builder *b, sp_dtype dtype, int64_t largest, const char *what);

// ---- Inputs ----

// An input of one element, as a scalar.
sp_value sp_one_element_input(const sp_call *call, int index, const char *what);
// A constant integer input with exactly these sizes; NULL after an error.
const int64_t *sp_sized_ints_input(const sp_call *call, int index, const sp_type *shape,
                                   const char *what);
// The same for a vector.
const int64_t *sp_int_list_input(const sp_call *call, int index, int count, const char *what);
