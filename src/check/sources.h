// The Python lines behind findings, for a SavedModel that was saved with save_debug_info.
#pragma once

#include "check/findings.h"
#include "import/model.h"

// Missing or damaged debug information is no error.
SP_MUST_USE sp_status *sp_find_sources(const sp_model *model, sp_findings *findings);
