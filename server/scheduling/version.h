// Finding and preparing the plans of a version.
#pragma once

#include "scheduling/state.h"

// A plan that fetches at least the outputs at these rising indices. This does no slow work.
SP_MUST_USE sp_status *sv_find_plan(sv_version *version, const sp_signature *signature,
                                    const size_t *outputs, size_t count, sv_plan **out);
// Makes the plan's step, unless it has one. That may be slow.
SP_MUST_USE sp_status *sv_prepare_plan(sv_plan *plan);

// Brings the model's count of compilations up to date.
void sv_count_compilations(sv_version *version);
