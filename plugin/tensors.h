// Tensors of every type, from TensorFlow to softpod and back.
#pragma once

#include "buffers.h"

// Takes over `tensor`. The caller releases the result.
sp_tensor *tensor_from_tensorflow(TF_Tensor *tensor, TF_Status *status);
// The same, for the inputs of a launch. The caller also ends *use, which is set even on failure.
// Until then the same buffer gives the same result, unless it is a small argument.
sp_tensor *argument_from_tensorflow(TF_Tensor *tensor, loan **use, TF_Status *status);
sp_tensor *value_from_tensorflow(TF_Tensor *tensor, loan **use, TF_Status *status);

// The caller deletes the result.
TF_Tensor *tensor_to_tensorflow(sp_tensor *tensor, TF_Status *status);

// Whether softpod holds it as an array of numbers.
bool is_numeric(sp_dtype dtype);
