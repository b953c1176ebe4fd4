// How the lanes hold each value of a folded program.
#pragma once

#include "ir/ir.h"

// An instruction's form is usually the last of its operands' in this order.
typedef enum sp_form {
  SP_SHARED,   // One value, the same on every replica.
  SP_STACKED,  // One value, which holds the elements of lane 0, then those of lane 1, and so on.
  SP_SEPARATE, // One value for each lane.
} sp_form;

// Fills `forms`, which goes by id and is zeroed. Sets *can_fold unless the replicas may take
// different paths around a host call or a collective.
SP_MUST_USE sp_status *sp_choose_forms(const sp_program *program, const bool *shared_parameters,
                                       sp_form *forms, bool *can_fold);

// Whether replicas may take different paths through a while or case.
bool sp_diverges(const sp_form *forms, const sp_instr *control);
// The form of the value that a while or case yields at `index`, if it does not diverge.
sp_form sp_yielded_form(const sp_form *forms, const sp_instr *control, int index);

// Whether it multiplies rows by a weight that is the same for all lanes.
static inline bool sp_has_shared_weight(const sp_form *forms, const sp_instr *instr) {
  sp_opcode op = instr->op;
  return (op == SP_OP_DOT || op == SP_OP_CONV || op == SP_OP_CONV_INPUT_GRAD) &&
         !instr->attrs.transpose_a && forms[instr->operands[1]->id] == SP_SHARED;
}

// Makes SP_SEPARATE the stacked parameters that are each replica's own weights, if any is large.
// Stacking would copy them at every step, and keep their updates from working in place.
SP_MUST_USE sp_status *sp_separate_weights(const sp_program *program, sp_form *forms);
