// Finding one element of a tensor.
#pragma once

#include "tensor/tensor.h"

static inline void *sp_element_address(const sp_tensor *tensor, int64_t index) {
  return (char *)tensor->data + (size_t)index * sp_dtype_size(tensor->type.dtype);
}

// The element of `part` that broadcasting pairs with element `index` of `whole`.
static inline int64_t sp_broadcast_index(const sp_type *whole, const sp_type *part, int64_t index) {
  int64_t found = 0, stride = 1;
  for (int back = 1; back <= part->rank; back++) {
    int64_t size = whole->dims[whole->rank - back], own = part->dims[part->rank - back];
    if (own > 1) found += index % size * stride;
    index /= size;
    stride *= own;
  }
  return found;
}
