// Ending a `case` without copying buffers through it.
#pragma once

#include "ir/builder.h"

// Emits the case and returns a value for each that its branches yield; NULL after an error. Values
// with ids below `first_id` were made before the branches.
//
// Where each branch yields one outer buffer, as it is or with one slice updated, only the slice
// leaves the branch. The update follows the case, where it can be done in place.
sp_value *sp_finish_case(sp_builder *b, sp_value index, sp_block *branches, int count,
                         int first_id);
