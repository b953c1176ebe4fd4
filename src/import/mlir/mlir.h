// Reads tf-dialect MLIR text as the GraphDef that it stands for.
#pragma once

#include "import/model.h"

// Whether plain text starts as MLIR does, and not as a protocol buffer.
bool sp_is_mlir_text(sp_bytes text);

// Sets the model's graph and its one signature; nothing refers to `text` afterwards. Errors give
// a line and a column. DATA_LOSS: the text is malformed. UNIMPLEMENTED: a graph cannot express it.
SP_MUST_USE sp_status *sp_import_mlir(sp_model *model, sp_bytes text);
