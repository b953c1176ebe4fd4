// The values that tests/data/make_fixtures.py has TensorFlow write.
#pragma once

#include "tensor/tensor.h"

// "", "a\0b", and 200 bytes of 0xff.
enum { SAMPLE_STRING_COUNT = 3 };
sp_bytes sample_string(int64_t index);

// The tensor is [2,3] of that type, and each element is that of the sample tensor: the one at the
// same index, or the one at `only_index` if that is not negative.
void assert_is_sample(const sp_tensor *tensor, sp_dtype dtype, int only_index);
