// Copying a box of elements between two strided layouts.
#pragma once

#include "base/pool.h"
#include "tensor/type.h"

// Strides are in elements. The source's may be 0 or negative. Elements of any dtype move as bytes.
void sp_copy_strided(const sp_type *box, void *to, const int64_t *to_strides, const void *from,
                     const int64_t *from_strides, sp_pool *pool);
