// The rules about how TPU clusters are put together: their marks, metadata, boundaries, shardings
// and collectives. They need no types or shapes, so they also hold for graphs with unknown ops.
#pragma once

#include "check/findings.h"
#include "edit/editor.h"

// Adds every fault in the graph and in all its functions, which it does not change. It fails only
// for lack of memory.
SP_MUST_USE sp_status *sp_find_structural_faults(sp_editor *editor, sp_findings *findings);
// The same for a model that is not being edited.
SP_MUST_USE sp_status *sp_check_model_structure(const sp_model *model, sp_findings *findings);
