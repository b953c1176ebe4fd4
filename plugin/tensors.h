// Tensors of every type, from TensorFlow to softpod and back.
#pragma once

#include "buffers.h"

// Takes over `tensor`. The caller releases the result. If `use` is given, the caller also ends
// *use, which is set even on failure; until then the same buffer gives the same result.
sp_tensor *tensor_from_tensorflow(TF_Tensor *tensor, loan **use, TF_Status *status);

// The caller deletes the result.
TF_Tensor *tensor_to_tensorflow(sp_tensor *tensor, TF_Status *status);

// Whether softpod holds it as an array of numbers.
bool is_numeric(sp_dtype dtype);
