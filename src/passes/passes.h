// Transformations and analyses of verified programs. A pass that fails leaves a program that can
// only be freed.
#pragma once

#include "base/settings.h"
#include "ir/ir.h"

// The pipeline that every cluster goes through before an engine sees it.
SP_MUST_USE sp_status *sp_optimise(sp_program *program, sp_settings settings);

// Merges instructions that compute the same value, and stops carrying what a loop never changes.
SP_MUST_USE sp_status *sp_merge_equal_values(sp_program *program);

// Removes instructions, carried values and branch results that nothing needs. The program's
// parameters stay. So do host calls with an effect, and collectives, because other replicas may be
// running another program.
SP_MUST_USE sp_status *sp_remove_dead_values(sp_program *program);

// Sets varying[id] for each value that may differ between replicas, given the parameters that are
// the same on all of them. Returns whether replicas may take different paths through the program,
// in which case `varying` says nothing.
bool sp_find_varying(const sp_program *program, const bool *shared_parameters, bool *varying);
