// The checkpoint of a converted model.
#pragma once

#include "edit/editor.h"
#include "io/bundle.h"
#include "softpod/tools.h"

// Writes the tensors of `source` that the graph restores, in the types that it restores them as.
// NOT_FOUND or INVALID_ARGUMENT names one that is missing or of another type.
SP_MUST_USE sp_status *sp_write_converted_checkpoint(sp_editor *editor, const sp_bundle *source,
                                                     const sp_convert_options *options,
                                                     const char *prefix);
