// Results as text on standard output.
#pragma once

#include "softpod/softpod.h"

// A scalar is the line "name value". An array is "name type[shape]" and then its elements, laid
// out and elided as NumPy does it.
void print_tensor(const char *name, const sp_tensor *tensor);
