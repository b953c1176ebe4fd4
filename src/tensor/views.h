// Tensors that share another's elements; sp_tensor_view makes them.
#pragma once

#include "tensor/tensor.h"

// Whether it is a view that keeps more elements alive than it shows.
bool sp_tensor_is_part(const sp_tensor *tensor);
// The tensor that it is a view of, or else itself. Borrowed.
sp_tensor *sp_tensor_whole(sp_tensor *tensor);
