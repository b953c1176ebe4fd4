// Tensors from sp_tensor_lend, whose elements may change or vanish once the step is over.
#pragma once

#include "tensor/tensor.h"

// Whether it is one, or a view of one.
bool sp_tensor_is_lent(const sp_tensor *tensor);

// Makes the caller's references safe to keep, by replacing each lent tensor with a copy. NULLs are
// skipped. They are all still the caller's to release on failure.
SP_MUST_USE sp_status *sp_tensor_copy_lent(sp_tensor **tensors, int count);
