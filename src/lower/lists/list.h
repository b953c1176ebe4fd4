// Lists in a cluster: a buffer and a length, whether they stand for a TensorList, a TensorArray or
// a Stack. After an error these return a blank item or the builder's harmless value, and accept
// them.
//
// As in XLA, an index that is only known at run time is clamped, not checked.
#pragma once

#include "lower/compound.h"

// `bound` is its capacity, or -1 for a list that grows as needed.
sp_item sp_new_list(sp_builder *b, sp_dtype dtype, const sp_shape *element_shape, int64_t length,
                    int64_t bound);
// The rows of `x`.
sp_item sp_list_of_rows(sp_builder *b, sp_value x);
// `x` cut along its first axis into pieces, which must be equally long.
sp_item sp_list_of_pieces(sp_builder *b, sp_value x, sp_ints lengths);

// As far as it is known.
sp_shape sp_element_shape_of(sp_item list);
// The list with zeros for rows if nothing has been written yet and `hint` completes their shape.
sp_item sp_shape_elements(sp_builder *b, sp_item list, const sp_shape *hint);
// All `capacity` rows of a list of tensors. An error if their shape is not known.
sp_value sp_rows_of(sp_builder *b, sp_item list);
// The first `count` rows, or with -1 those in use.
sp_value sp_stack_list(sp_builder *b, sp_item list, int64_t count);
// Joins the elements along their first axis. *lengths is the int64 vector of their first sizes.
sp_value sp_concat_list(sp_builder *b, sp_item list, sp_value *lengths);

sp_item sp_get_element(sp_builder *b, sp_item list, sp_value index);
sp_item sp_set_element(sp_builder *b, sp_item list, sp_value index, sp_item element);
sp_item sp_push_element(sp_builder *b, sp_item list, sp_item element);
sp_item sp_pop_element(sp_builder *b, sp_item list, sp_item *element);
sp_value sp_gather_elements(sp_builder *b, sp_item list, sp_value indices);
sp_item sp_scatter_elements(sp_builder *b, sp_item list, sp_function combine, sp_value indices,
                            sp_value rows);

// New elements are zeros.
sp_item sp_resize_list(sp_builder *b, sp_item list, sp_value length);
// Lengthens the list to hold these indices, if they and its length are known when compiling.
// Otherwise an index past its end fails the launch.
sp_item sp_extend_list(const sp_call *call, sp_item list, sp_value indices);

// These two take optionals as well. Adding zeros with one element set touches only that element.
sp_item sp_add_compounds(sp_builder *b, sp_item x, sp_item y);
sp_item sp_zeros_like_compound(sp_builder *b, sp_item x);
