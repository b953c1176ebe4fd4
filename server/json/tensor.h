// Reads nested lists straight into the elements of a tensor.
#pragma once

#include "base/text.h"
#include "server/json/cursor.h"
#include "tensor/type.h"

// Appends the elements of the value at the cursor to `elements`, and sets the rank and dimensions
// of `type`, whose dtype is given. Strings point into the body and the arena.
SP_MUST_USE sp_status *sv_json_take_elements(sv_json_cursor *c, sp_type *type, sp_text *elements);

// The tensor may take over the memory of `elements`. The caller frees them in any case.
SP_MUST_USE sp_status *sv_json_make_tensor(const sp_type *type, sp_text *elements, sp_tensor **out);

// TensorFlow's name, such as "float".
const char *sv_json_dtype_name(sp_dtype dtype);
