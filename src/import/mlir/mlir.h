// Reads tf-dialect MLIR text as the GraphDef that it stands for.
#pragma once

#include "import/model.h"

// Whether plain text starts as MLIR does, and not as a protocol buffer.
bool sp_is_mlir_text(sp_bytes text);

// Sets the model's graph and its one signature; nothing refers to `text` afterwards. Errors give
// a line and a column. DATA_LOSS: the text is malformed. UNIMPLEMENTED: a graph cannot express it.
SP_MUST_USE sp_status *sp_import_mlir(sp_model *model, sp_bytes text);

// One of the unrelated modules that lines of "// -----" separate. It points into the file's text.
typedef struct sp_mlir_part {
  sp_bytes text; // Whole lines.
  int first_line, last_line;
  bool has_main;
} sp_mlir_part;

typedef SP_VECTOR(sp_mlir_part) sp_mlir_parts;

// Gives at least one part, and none that holds only comments.
SP_MUST_USE sp_status *sp_split_mlir(sp_bytes text, sp_arena *arena, sp_mlir_parts *out);
// The one that sp_import_mlir reads: the first that has a main, else the first.
int sp_default_mlir_part(const sp_mlir_parts *parts);
SP_MUST_USE sp_status *sp_import_mlir_part(sp_model *model, const sp_mlir_part *part);
