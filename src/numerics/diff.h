// softpod diff: computing each step a second way, and finding where the two part.
//
// There is one session, so the host's effects, random numbers and input happen once. Each launch
// and each pure host node runs again the second way, and a tensor whose value then differs gets a
// twin that holds it. Later work gives the second way the twins, so that it follows its own course.
#pragma once

#include "base/text.h"
#include "numerics/elements.h"
#include "runtime/launch/program_cache.h"

// Gives the runtime its monitor, which takes over the way's engine, even on failure. `names`
// describe the two ways, and are copied.
SP_MUST_USE sp_status *sp_start_comparison(sp_runtime *runtime, sp_way second,
                                           sp_tolerance tolerance, const char *const names[2]);

// Appends what has been found. FAILED_PRECONDITION if no comparison was started.
SP_MUST_USE sp_status *sp_report_comparison(sp_runtime *runtime, bool *parted, sp_text *text,
                                            sp_text *json);
