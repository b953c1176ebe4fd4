// One element of a tensor as text.
#pragma once

#include <stdbool.h>

#include "cli/common/text.h"
#include "softpod/softpod.h"

// Of a longer string, only the start and the size are shown.
enum { SHOWN_STRING_BYTES = 200 };

typedef struct {
  char text[SHOWN_STRING_BYTES * ESCAPED_MAX_BYTES + 64];
} element_text;

// How floats are written. The floats of one array share a style, so that they line up.
typedef struct {
  int max_digits;
  bool scientific;
  int digits;   // Significant ones, in scientific notation.
  int decimals; // In fixed notation.
} float_style;

// Enough to tell any two float64 values apart.
enum { ALL_DIGITS = 17 };

// Widens `style`, which starts with only max_digits set, to suit this element too.
void element_fit_style(const sp_tensor *tensor, int64_t index, float_style *style);
element_text element_format(const sp_tensor *tensor, int64_t index, const float_style *style);

// The first element, in the fewest digits that identify it, up to `max_digits`.
element_text element_format_scalar(const sp_tensor *tensor, int max_digits);
