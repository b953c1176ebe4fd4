// Values that a loop only adds to, such as the gradient of a recurrent layer's weights.
#pragma once

#include "fold/forms.h"

// Whether it is a loop's result that each trip adds to.
bool sp_is_accumulated(const sp_instr *result);

// Where only an all-reduce needs such a value, sums its terms over the replicas instead, so that
// the loop carries one value for all of them. That suits one device, where those sums send nothing.
SP_MUST_USE sp_status *sp_sum_inside_loops(sp_program *program, const sp_form *forms,
                                           bool *changed);
