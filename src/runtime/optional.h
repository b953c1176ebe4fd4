// Optionals: variants that hold one element or none.
#pragma once

#include "tensor/tensor.h"

typedef struct sp_optional {
  sp_object object;
  int width; // 0 if it has no value.
  sp_tensor *components[];
} sp_optional;

extern const sp_object_class sp_optional_class;

// A variant scalar with references of its own to the components.
SP_MUST_USE sp_status *sp_optional_of(sp_tensor *const *components, int width, sp_tensor **out);

enum { SP_MAX_OBJECT_DEPTH = 256 };

// Raises *depth above that of each object in the tensor, or fails at the limit.
SP_MUST_USE sp_status *sp_deepen(const sp_tensor *tensor, int *depth);
