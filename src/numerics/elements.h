// Looking at the numbers in a dense buffer of a plain type.
#pragma once

#include "base/text.h"
#include "tensor/tensor.h"

typedef enum { SP_NAN, SP_INFINITY, SP_ODDITIES } sp_oddity;

// Reads at the speed of memory. False for anything but floats and complex numbers.
bool sp_has_oddity(const sp_type *type, const void *data, sp_oddity oddity);
bool sp_all_finite(const sp_type *type, const void *data);
bool sp_is_nan_at(sp_dtype dtype, const void *data, int64_t index);

static inline bool sp_tensor_has(const sp_tensor *tensor, sp_oddity oddity) {
  return tensor && sp_has_oddity(&tensor->type, tensor->data, oddity);
}

typedef struct sp_census {
  int64_t counts[SP_ODDITIES], first_nan;
  double least, most; // Of the finite elements, and of both parts of complex ones.
} sp_census;

sp_census sp_take_census(const sp_type *type, const void *data);
// For instance "float32[2,3], from -1 to 2.5, 1 infinity".
void sp_describe_census(const sp_type *type, const sp_census *census, sp_text *out);
// For instance "[1,2]".
void sp_describe_index(const sp_type *type, int64_t index, sp_text *out);

typedef struct sp_tolerance {
  double relative, absolute;
} sp_tolerance;

// How two values of one type differ. Equal NaNs and infinities agree, and integers must be equal.
typedef struct sp_gap {
  int64_t differing, parted; // Elements that are not equal, and those beyond the tolerance.
  double largest;            // Of |a - b|.
  double relative;           // The norm of a - b, over the larger of their norms.
  int64_t worst;             // The element that is furthest beyond its tolerance, or nearest to it.
  double error;              // There.
  char values[2][48];        // There.
} sp_gap;

sp_gap sp_measure_gap(const sp_type *type, const void *a, const void *b, sp_tolerance tolerance);
