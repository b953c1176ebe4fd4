// Moving an all-reduce up to the products that its operand is a linear function of.
//
// The gradient of a weight that is used twice, regularised, scaled or packed with others is such a
// function. Each product then absorbs its own all-reduce, and the rest is done once, not per lane.
#pragma once

#include "ir/ir.h"

// Whether the engine can sum this value over the replicas as it computes it.
typedef bool sp_absorbs_sum(const sp_instr *instr, const bool *varying);

// For a program whose replicas run in lockstep, given `varying` by id. If it adds instructions,
// `varying` must be worked out again.
SP_MUST_USE sp_status *sp_distribute_all_reduces(sp_program *program, const bool *varying,
                                                 sp_absorbs_sum *absorbs);
