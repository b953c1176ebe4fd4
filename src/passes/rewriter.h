// One walk over a program, in order, that lets a rule replace each instruction.
#pragma once

#include "ir/builder.h"

// Sees an instruction after its operands and its blocks have been rewritten. What it emits goes
// ahead of the instruction. Returns the value that takes its place, or NULL to keep it.
typedef sp_value sp_rewrite_rule(sp_builder *b, sp_instr *instr, void *context);

// The builder folds nothing, and the rule is not shown what it has emitted.
SP_MUST_USE sp_status *sp_rewrite_program(sp_program *program, sp_rewrite_rule *rule,
                                          void *context);

// Whether every element is one real constant, *number.
bool sp_is_filled_with(sp_value x, double *number);
bool sp_is_all_zeros(sp_value x);
