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

// Replaces the all-reduce of rows scattered into zeros by one scatter of all the replicas' rows.
// That changes the collectives, so every replica must run this program.
SP_MUST_USE sp_status *sp_exchange_sparse_rows(sp_program *program);

// Where a sparse gradient changes a table in a way that leaves rows with a zero gradient alone,
// computes only the others. Untouched rows keep their values even if 0 * inf or 0 / 0 would spoil
// them.
SP_MUST_USE sp_status *sp_update_touched_rows(sp_program *program);

// In loops of a constant number of trips, makes a sum of products one product after the loop, and
// the counters' last values constants.
SP_MUST_USE sp_status *sp_stack_accumulated_products(sp_program *program);

// Folds zero padding into a convolution, and cropping into its gradient. Gates the gradient of max
// pooling by a ReLU while it is still small. If it changes anything, it leaves dead values.
SP_MUST_USE sp_status *sp_simplify_windows(sp_program *program, bool *changed);

// Gives the late users of a large, cheap elementwise value a copy of its instructions, so that the
// value need not wait in memory. Merging equal values would undo it.
SP_MUST_USE sp_status *sp_recompute_cheap_values(sp_program *program);

// Whether a piece of the result's leading axis usually needs just a piece of each operand's.
bool sp_keeps_rows(const sp_instr *instr);

// Sets varying[id] for each value that may differ between replicas, given the parameters that are
// the same on all of them. Returns whether replicas may take different paths through the program,
// in which case `varying` says nothing.
bool sp_find_varying(const sp_program *program, const bool *shared_parameters, bool *varying);
