// Findings in the public form, as text and as JSON.
#pragma once

#include "check/findings.h"

// Takes over the findings' arena, whatever happens.
SP_MUST_USE sp_status *sp_make_check_report(sp_findings *findings, sp_check_report **out);
