// A tensor typed on the command line: 3, -1e-4, true, text, "text" or [[1, 2], [3, 4]].
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

// Gives bool, int64, float64 or string. `name` is for messages.
bool literal_parse(const char *name, const char *text, sp_tensor **out);
