// Lowerings for lists, optionals, TensorArrays and Stacks in a cluster. On the host these are
// objects, so their rows are in hostops/lists and data.
#pragma once

#include "lower/call.h"

typedef void sp_lowering(sp_builder *b, sp_call *call);

sp_lowering sp_lower_empty_list, sp_lower_list_reserve, sp_lower_list_from_tensor,
    sp_lower_list_split, sp_lower_list_scatter, sp_lower_list_scatter_into, sp_lower_list_length,
    sp_lower_list_element_shape, sp_lower_list_get, sp_lower_list_set, sp_lower_list_push,
    sp_lower_list_push_batch, sp_lower_list_pop, sp_lower_list_gather, sp_lower_list_stack,
    sp_lower_list_concat, sp_lower_list_resize, sp_lower_concat_lists;

sp_lowering sp_lower_add_variants, sp_lower_zeros_like_variant;

sp_lowering sp_lower_make_optional, sp_lower_optional_has_value, sp_lower_optional_get_value;

sp_lowering sp_lower_new_array, sp_lower_array_gradient, sp_lower_array_size, sp_lower_array_read,
    sp_lower_array_write, sp_lower_array_gather, sp_lower_array_scatter, sp_lower_array_concat,
    sp_lower_array_split, sp_lower_new_stack, sp_lower_stack_push, sp_lower_stack_pop,
    sp_lower_close;

// What TensorListConcat and TensorListConcatV2 are told of the elements, but for their first size.
sp_shape sp_concat_element_shape(const sp_call *call);
