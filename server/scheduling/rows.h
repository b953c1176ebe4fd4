// Joining and cutting tensors along their first dimension. The caller releases each *out.
#pragma once

#include "tensor/tensor.h"

// The parts have one dtype, and one rank of at least 1. With `may_pad`, each grows to the largest
// size in its other dimensions, with copies of its own first element, which it must have.
// Otherwise those dimensions must agree.
SP_MUST_USE sp_status *sv_join_rows(sp_tensor *const *parts, size_t count, bool may_pad,
                                    sp_tensor **out);

// `count` rows from `first` on, and then copies of the first of them until there are `padded`.
SP_MUST_USE sp_status *sv_take_rows(sp_tensor *whole, int64_t first, int64_t count, int64_t padded,
                                    sp_tensor **out);
