// What goes with the pass sp_convert_to_float32.
#pragma once

#include "edit/editor.h"

// Whether any node computes in it.
bool sp_uses_bfloat16(const sp_editor *editor);
// Gives the layers in a keras_metadata.pb the policy float32, in place.
void sp_widen_keras_metadata(char *data, size_t size);
